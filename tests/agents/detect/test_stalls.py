"""Hangs of jobs that show no steps."""

import pytest

from heeler.events.job_failures import CollectiveCount
from heeler.sim.demo.formats import dcgm_page
from heeler.sources.reading import Context, Reading
from tests.support.log_builder import MINUTE, LogBuilder, OwnerDriver, at, nodes

WORKS, SPINS, IDLES, READS = (100, 650, 40), (100, 130, 0), (0, 110, 0), (100, 130, 25)


class Counted(LogBuilder):
    def __init__(self, count, communicator):
        self.fact = CollectiveCount(node="n01", communicator=communicator, count=count)

    def readings(self):
        reading = Reading("ras", Context(at(0)), source="ras")
        reading.observe(self.fact)
        return [reading]


def running():
    return OwnerDriver().hear(LogBuilder().job("7", nodes(1, 4), ""), 0)


def counted(counts, communicator=lambda minute: "a"):
    driver = running()
    for minute, count in enumerate(counts, 1):
        driver.hear(Counted(count, communicator(minute)), minute * MINUTE)
    return driver.wait(len(counts) * MINUTE + 30).incidents


def scraped(minutes):
    """Each minute has each node's utilisation, watts and memory traffic."""
    driver = running()
    for minute, states in enumerate(minutes, 1):
        logs = LogBuilder()
        for node, state in zip(nodes(1, 4), states, strict=True):
            fields = zip(("GPU_UTIL", "POWER_USAGE", "MEM_COPY_UTIL"), state, strict=True)
            page = dcgm_page(at(minute * MINUTE), node, {name: [value] * 8 for name, value in fields})
            logs.add(f"nodes/{node}/dcgm.prom", page)
        driver.hear(logs, minute * MINUTE)
    return driver.wait(len(minutes) * MINUTE + 30).incidents


def gist(incidents):
    return [(one.cause.kind, one.cause.component.id, one.status, one.decision.nodes) for one in incidents]


def test_counts_that_stand_still_are_a_hang_until_they_move():
    still = [10, 20, *[30] * 12]
    assert gist(counted(still)) == [("job_hung", "7", "open", ())]
    assert gist(counted([*still, 31])) == [("job_hung", "7", "resolved", ())]


@pytest.mark.parametrize(
    "counts", [[4] * 30, [minute // 8 for minute in range(40)]], ids=["start-up", "long steps"]
)
def test_counts_that_have_never_moved_or_that_move_seldom_are_no_hang(counts):
    assert counted(counts) == []


def test_a_new_run_starts_up_as_the_first_did():
    assert counted([10, 20, *[4] * 20], lambda minute: "a" if minute < 3 else "b") == []


@pytest.mark.parametrize("last", [SPINS, IDLES])
def test_gpus_that_spin_on_all_of_a_jobs_nodes_but_one_are_one_hang(last):
    hung = [[WORKS] * 4, *[[SPINS, SPINS, SPINS, last]] * 12]
    assert gist(scraped(hung)) == [("job_hung", "7", "open", ())]
    assert gist(scraped([*hung, [WORKS] * 4])) == [("job_hung", "7", "resolved", ())]


@pytest.mark.parametrize(
    "minutes",
    [
        [[SPINS, SPINS, WORKS, WORKS]] * 15,
        [[READS] * 4] * 15,
        [*[[SPINS] * 4] * 8, [WORKS] * 4] * 3,
    ],
    ids=["half of its nodes", "light work", "pauses"],
)
def test_other_low_power_is_no_hang(minutes):
    assert scraped([[WORKS] * 4, *minutes]) == []
