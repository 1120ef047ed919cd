"""The commands, which wire the rest together."""
