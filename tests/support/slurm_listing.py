"""Slurm's listing of a drained node."""

import json

from tests.support.log_builder import LogBuilder


def slurm(reasons, logs=None):
    listed = [
        {"name": node, "state": ["IDLE", "DRAIN"] if reason else ["IDLE"], "reason": reason, "gres": "gpu:8"}
        for node, reason in reasons.items()
    ]
    return (logs or LogBuilder()).add("nodes.json", json.dumps({"meta": {}, "nodes": listed}))
