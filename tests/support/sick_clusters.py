"""Faults on a fake cluster that many tests of plans begin with."""

from heeler.events.facts import Hints
from heeler.sim.demo import formats
from tests.support.fake_cluster import DISRUPTIVE, FakeCluster
from tests.support.log_builder import LogBuilder, nodes

MAIN = ("contain", "move_job", "save_evidence", "ticket", "release", *DISRUPTIVE)
SMALL = nodes(1, 4)
ROW_REMAP_PENDING, ROW_REMAP_FAILED = 63, 64
HUNGRY = Hints(kind="training", checkpoint_every="60m", restart="5m", pcie_share=0.6)


def off_the_bus(**settings):
    return FakeCluster(**settings).job("900", SMALL).xid("n03")


def narrow(width=8):
    return LogBuilder().add("nodes/n03/lspci.txt", formats.lspci({formats.upstream_port(2): width}))
