"""Signals in, findings out.

`dispatch` gives each signal to its rule in `rules`. The rules report to `findings`, which deduplicates
repeats and emits only what has changed. Detect keeps state for one subject (a node, a job or a switch) at
a time and needs no topology, so it scales out by subject.
"""
