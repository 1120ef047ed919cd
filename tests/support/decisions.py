"""Read a decision's choice and assumptions, and make a hot node to decide on."""

from tests.support.log_builder import MINUTE, LogBuilder
from tests.support.site import Site


def assumed(incident, words):
    (line,) = (line for line in incident.decision.assumptions if words in line)
    return line


def choice(incident):
    return incident.decision.when, incident.decision.remedy


def hot(cluster, minutes, on=True):
    for _ in range(minutes):
        cluster.see(Site().heat(LogBuilder(), [("n01", 0)] * on, cluster.now, ["n01"])).run(MINUTE)
    return cluster
