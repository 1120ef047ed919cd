"""Step times for an audit trail."""

import json

from tests.support.log_builder import MINUTE, LogBuilder, at


def steps(cluster, job, seconds, until):
    """A step's report every five minutes."""
    while cluster.now < until:
        report = {"type": "step", "time": at(cluster.now).isoformat(), "job": job, "step": int(cluster.now)}
        cluster.see(LogBuilder().add("steps.jsonl", json.dumps({**report, "seconds": seconds}))).run(
            5 * MINUTE
        )
    return cluster
