"""How a command or a collector reaches a running service or its broker."""
