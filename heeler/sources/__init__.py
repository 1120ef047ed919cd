"""Readers: bytes in, signals out, one format to a file."""
