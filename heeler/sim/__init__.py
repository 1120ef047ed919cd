"""A made-up fleet that keeps its own accounts: for the demo, and to try Heeler beside other policies."""
