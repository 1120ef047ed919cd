"""A fake cluster whose plan waits for approval."""

from tests.support.log_builder import MINUTE
from tests.support.sick_clusters import off_the_bus

LOW_LIMITS = {"threshold_usd": 1}


def asking(**settings):
    cluster = off_the_bus(**{"approval": LOW_LIMITS, **settings}).run(MINUTE)
    assert cluster.incident.action_state == "awaiting_approval"
    return cluster
