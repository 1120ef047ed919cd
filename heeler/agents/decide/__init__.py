"""Diagnoses in, priced plans out.

`planner` makes one plan for each group of incidents that share a node. It gathers the inputs for
`policies.pricing`, takes the cheapest allowed option, and asks `approval` whether that option may run.
Plans take from the `budget` and the `spares` in the order in which their incidents opened.
"""
