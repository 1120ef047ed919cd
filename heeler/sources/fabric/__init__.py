"""Readers for InfiniBand cabling, port states and port counters."""
