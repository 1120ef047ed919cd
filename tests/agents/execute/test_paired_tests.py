import pytest

from heeler.events.effects import Effect
from tests.support.fake_cluster import FakeCluster
from tests.support.job_output import ECC, raised, timed_out
from tests.support.log_builder import HOUR, MINUTE, LogBuilder, nodes


def failed(size=8, output=timed_out(range(64)), ends=True, **settings):  # noqa: B008
    cluster = FakeCluster(**settings).job("7", nodes(1, size)).see(LogBuilder().add("jobs/7/out", output))
    cluster.run(MINUTE)
    return (cluster.end("7") if ends else cluster).run(HOUR)


def asked(cluster):
    return [list(task.nodes) for task in cluster.tasks if task.kind == "test_pairs"]


def test_a_failure_with_no_culprit_has_its_idle_nodes_tested_once_and_the_price_is_told():
    cluster = failed()
    assert (asked(cluster), cluster.cordoned) == ([nodes(1, 8)], {})
    request = next(one for one in cluster.said(Effect) if one.kind == "test_pairs")
    assert "costs $13" in request.detail
    assert "expected to cost $35" in request.detail
    assert [spend.usd for spend in cluster.state.spending.values() if spend.usd > 12] != []


def test_two_suspects_are_given_two_partners():
    assert asked(failed(2, timed_out(range(16)))) == [nodes(1, 4)]


@pytest.mark.parametrize(
    "how",
    [
        {"ends": False},
        {"output": raised(3, ECC) + timed_out(range(4, 64))},
        {"mode": "approve"},
        {"mode": "observe"},
        {"paired_tests": {"takes": "10m"}},
        {"approval": {"usd_per_hour": 30}},
    ],
    ids=str,
)
def test_nothing_is_tested_that_is_busy_explained_unasked_or_not_worth_it(how):
    assert asked(failed(**how)) == []


def test_a_node_that_has_opted_out_is_left_out():
    assert asked(failed(marks={"n03": ("ignore",)})) == [[node for node in nodes(1, 8) if node != "n03"]]
