"""Findings in, one diagnosis for each cause out.

`enrich` adds each finding's component, jobs and recovery. `pipeline` then runs the rules in `rules` in
order, and groups the findings by cause. `diagnosis` says what each group needs and what it has stopped.
"""
