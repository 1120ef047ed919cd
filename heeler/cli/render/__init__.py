"""Output for a terminal, a file or another program."""
