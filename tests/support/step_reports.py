"""A job's step times."""

import json
from random import Random

from tests.support.log_builder import MINUTE, LogBuilder, at, nodes


def steps(slowed, count=60, on=None, noise=0.003, logs=None, every=MINUTE, end=0, **fields):
    """`slowed` gives the factor by which a node is slow in a step. The job waits for its last node."""
    random, on = Random(1), on or nodes(1, 8)
    logs = logs or LogBuilder().job("7", on).nodes(["spare"])
    for step in range(count):
        times = {node: 50 * slowed(step, node) * random.gauss(1, noise) for node in on}
        report = {
            "type": "step",
            "job": "7",
            "step": step,
            "time": at(end + (step - count) * every).isoformat(),
        }
        logs.add(
            "reports",
            json.dumps({**report, "seconds": max(times.values()) + 2, "nodes": times, **fields}) + "\n",
        )
    return logs


def from_step(onset, factor, *names):
    return lambda step, node: factor if step >= onset and (node in names or not names) else 1
