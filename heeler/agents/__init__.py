"""The pipeline's stages, as state machines. None does I/O or reads a clock.

`detect` turns signals into findings, one subject at a time. Each cluster's `owner` takes the findings from
its inbox and, at each tick, runs `correlate`, `decide`, `execute` and `publish` in that order. `state` has
what the owner stores, and `history` has what past faults and remedies say of the next ones.
"""
