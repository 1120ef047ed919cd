"""What the tables of heeler.toml share. Each table is defined beside the code that uses it."""
