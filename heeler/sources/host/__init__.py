"""Readers for a host's kernel log, PCI tree and guests."""
