"""The live sources that a collector can follow, one to a file."""
