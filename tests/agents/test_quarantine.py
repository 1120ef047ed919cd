"""What the owner fails on is set aside, and the rest goes on."""

import pytest

from heeler.agents import fleet_facts
from heeler.agents.decide import planner
from heeler.events.audit import AuditRecord
from heeler.events.facts import Node
from heeler.policies.policy import load_policy
from heeler.policies.pricing.inputs import PricingInputs
from heeler.policies.pricing.options import options
from heeler.streams.audit.replay import replay
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import HOUR, MINUTE


class Fragile(FakeCluster):
    may_fail = True


@pytest.fixture
def fails_on_n03(monkeypatch):
    plan = planner._plan

    def broken(brief, *rest):
        if "n03" in brief.nodes:
            raise IndexError("a secret")
        return plan(brief, *rest)

    monkeypatch.setattr(planner, "_plan", broken)


def own(cluster):
    (incident,) = [one for one in cluster.incidents if one.cause.kind == "quarantine"]
    return incident


@pytest.mark.parametrize("restart_each_record", [False, True])
def test_one_incident_is_quarantined_and_the_others_are_dealt_with(fails_on_n03, restart_each_record):
    cluster = (
        Fragile(size=40, restart_each_record=restart_each_record)
        .xid("n01")
        .xid("n03", 48)
        .run(HOUR)
        .xid("n07")
        .run(HOUR)
    )
    assert cluster.done("reboot", "reset_gpu") == [("reboot", "n01"), ("reboot", "n07")]
    assert (own(cluster).action_state, own(cluster).blast_radius.nodes) == ("stuck", ("n03",))
    assert "IndexError in heeler.agents.decide.planner" in own(cluster).action_detail
    trail = cluster.said(AuditRecord)
    assert [one.record["type"] for one in trail if one.direction == "in"].count("quarantine") == 1
    assert "a secret" not in "".join(one.model_dump_json() for one in trail)


def test_the_trail_replays_exactly_once_the_bug_is_gone(fails_on_n03, monkeypatch):
    cluster = Fragile().xid("n01").xid("n03", 48).run(HOUR)
    monkeypatch.undo()
    assert replay(cluster.said(AuditRecord)).differing == 0


def test_a_retry_takes_it_up_again(fails_on_n03, monkeypatch):
    cluster = Fragile().xid("n03").run(MINUTE)
    monkeypatch.undo()
    assert cluster.hand_back(own(cluster).id, done=False).accepted
    assert (cluster.run(HOUR).done("reboot"), own(cluster).status) == ([("reboot", "n03")], "resolved")


def test_one_bad_fact_costs_none_of_the_others_in_its_listing(monkeypatch):
    keep = fleet_facts._keep

    def broken(dated, *rest):
        if isinstance(dated.fact, Node) and dated.fact.name == "n05":
            raise KeyError
        return keep(dated, *rest)

    monkeypatch.setattr(fleet_facts, "_keep", broken)
    cluster = Fragile()
    assert (len(cluster.owner.fleet.machines), own(cluster).cause.title) == (19, "Heeler skipped a record")


@pytest.mark.parametrize("effect", ["risk", "unsafe", "dead"])
@pytest.mark.parametrize(
    "flags", [{"under_cap": True}, {"cohort": True, "lemon": True}, {"application": True}]
)
def test_some_option_is_always_allowed(effect, flags):
    assert options(PricingInputs(effect, "repair", 1, 8, **flags), load_policy())[0].allowed
