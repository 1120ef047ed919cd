"""Finding incidents, and telling their story."""

from contextlib import closing
from pathlib import Path

import pytest

from heeler.events.incidents import Incident
from heeler.views.database import INCIDENTS, Views
from heeler.views.incident_index import Filter
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import HOUR, MINUTE, nodes


@pytest.fixture
def views():
    with closing(Views(Path("views.sqlite"))) as views:
        yield views


def fold(views, cluster):
    """Twice over, as after a redelivery."""
    records = [record.model_dump_json() for record in cluster.said(Incident)] * 2
    views.fold(INCIDENTS, enumerate(records), len(records))


def culprits(found):
    return [Incident.model_validate_json(value).cause.component.node for value in found.values]


@pytest.fixture
def three(views):
    """n01 has been mended, with n05 in its place. n03 and n10 wait for an answer."""
    cluster = (
        FakeCluster(mode="approve").job("900", nodes(1, 2)).job("901", nodes(3, 4)).xid("n01").run(MINUTE)
    )
    cluster.answer()
    fold(views, cluster.run(HOUR).xid("n03", 48).run(MINUTE).xid("n10", 48, gpu=1).xid("n10", 79).run(MINUTE))
    return views.register


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (Filter(), {"n01", "n03", "n10"}),
        (Filter(status="resolved"), {"n01"}),
        (Filter(asking=True), {"n03", "n10"}),
        (Filter(node="n05"), {"n01"}),
        (Filter(words="MEMORY 901"), {"n03"}),
        (Filter(words="%"), set()),
        (Filter(words="' OR 1=1 --"), set()),
        (Filter(origin="facility"), set()),
    ],
)
def test_a_filter_finds_what_it_names(three, wanted, expected):
    assert set(culprits(three.find(wanted, None, 10))) == expected


@pytest.mark.parametrize("newest", [False, True])
def test_pages_join_up_in_either_order(three, newest):
    whole, paged, start = three.find(Filter(), None, 100).values, [], None
    for _ in whole:
        values, start = three.find(Filter(), start, 1, newest)
        paged += values
    assert (paged, start) == (whole[:: -1 if newest else 1], None)


def test_incidents_that_share_a_plan_are_asked_and_priced_once(three):
    assert three.totals() == (3, 2, 0, (16 + 8) * 3)
    assert [one.usd_per_hour for one in three.dearest(2)] == [16 * 3, 8 * 3]


def test_a_timeline_tells_each_turn_once(views):
    cluster = FakeCluster(mode="approve").job("900", nodes(1, 2)).xid("n01").run(MINUTE)
    cluster.answer(by="ana")
    fold(views, cluster.run(HOUR))
    told = [moment.text for moment in views.timeline.of(cluster.incident.id, 0, 100) if moment.kind != "step"]
    assert [text.partition(" n01")[0] for text in told] == [
        "Xid 79 on",
        "Traced to",
        "Planned",
        "Asked for approval",
        "Approved by ana",
        "Cleared to run",
        "Resolved",
    ]


def test_two_plans_that_stop_one_job_lose_it_once(views):
    fold(
        views,
        FakeCluster(mode="approve").job("900", nodes(1, 4)).xid("n01").run(HOUR).xid("n03", 48).run(MINUTE),
    )
    totals = views.register.totals()
    assert (totals.asking, totals.usd_per_hour) == (2, 32 * 3)
