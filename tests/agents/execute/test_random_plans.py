"""Whatever faults, failures and people do, the plans keep their promises."""

import random
from collections import Counter

import pytest

from heeler.events.facts import OUR_REASON
from heeler.events.inbox import Tick
from heeler.events.incidents import Action
from tests.support.fake_cluster import TRAINING, FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, nodes
from tests.support.sick_clusters import HUNGRY, narrow

SICKLY = nodes(1, 6)
CODES = (79, 79, 48, 48, 63, 64, 74, 94, 95, 119, 13)
MODES = ("observe", "approve", "auto")
STEPS = ("contain", "move_job", "reset_gpu", "reboot", "diagnose", "validate", "ticket", "release")


def meddle(cluster, dice):
    node = dice.choice(SICKLY)
    driver = [incident for incident in cluster.incidents if incident.action]
    match dice.randrange(21):
        case 0 | 1 | 2 | 3:
            cluster.xid(node, dice.choice(CODES), gpu=dice.randrange(2))
        case 4:
            result = dice.choice(("error", "blocked", "failed", "unknown", "unsupported"))
            cluster.script[dice.choice(STEPS)].append(result)
        case 5:
            cluster.cordon(node, dice.choice(("admin", "NHC: sick")))
        case 6 if node in cluster.cordoned:
            cluster.uncordon(node)
        case 7 | 8 if driver:
            incident = dice.choice(driver)
            option = dice.choice([one for one in incident.decision.options if one.allowed])
            choice = {"when": option.when, "remedy": option.remedy, "override": dice.random() < 0.5}
            cluster.answer(dice.random() < 0.8, incident, **choice)
        case 9:
            cluster.pause(dice.random() < 0.3)
        case 10:
            cluster.hand_back(node, dice.random() < 0.5)
        case 11:
            cluster.see(
                LogBuilder().boot(node, cluster.now) if dice.random() < 0.5 else narrow(dice.choice((8, 16)))
            )
        case 12:
            cluster.validate(node)
        case 13 if cluster.jobs:
            cluster.checkpoint(dice.choice(sorted(cluster.jobs)))
        case _:
            upset(cluster, dice, node)


def upset(cluster, dice, node):
    """The rarer things: verdicts, new settings, wrong clocks and dangers."""
    match dice.randrange(8):
        case 0 if cluster.incidents:
            cluster.verdict(dice.choice(cluster.incidents), right=dice.random() < 0.3)
        case 1:
            row = {
                "title": "Dead board",
                "xid": [74],
                "origin": "hardware",
                "effect": "dead",
                "remedy": "reboot",
            }
            faults = {dice.choice(("dead_bord", "dead_board")): row}
            cluster.switch(mode=dice.choice(MODES), faults=faults, correlation={"review": "2h"})
        case 2:
            cluster.see(
                LogBuilder().xid(
                    node, dice.choice(CODES), when=cluster.now + dice.choice((-DAY, HOUR, 400 * DAY))
                )
            )
        case 3:
            for seconds in (dice.choice((HOUR, 365 * DAY)), 0):
                cluster.step(Tick(cluster="default", time=at(cluster.now + seconds)))
        case 4:
            cluster.leak(node)
        case 5:
            cluster.mark(node, *dice.choice(((), (), ("maintenance",), ("ignore",), ("leased",))))
        case 6 if cluster.cordoned.get(node, "").startswith(OUR_REASON):
            cluster.cordon(node, "Kill task failed")


class Watched(FakeCluster):
    """It checks each disruptive task against what people had said by then."""

    def _do(self, task):
        if task.kind in ("move_job", "reset_gpu", "reboot", "power_off"):
            state, node = self.state, self.owner.fleet.machines[task.node]
            plan_record = state.plan_records.get(task.action)
            assert not state.pause
            assert "ignore" not in node.marks
            assert task.danger or "maintenance" not in node.marks
            assert not (plan_record and plan_record.approval and plan_record.approval.answer == "rejected")
        return super()._do(task)


def play(seed, **settings):
    dice = random.Random(seed)
    cluster = Watched(
        size=dice.choice((8, 30)),
        mode=dice.choice(("auto", "auto", "approve")),
        owners={"nhc": {"stance": dice.choice(("adopt", "defer"))}},
        correlation={"review": "2h"},
        **settings,
    )
    cluster.job("1", nodes(1, 3), dice.choice((TRAINING, HUNGRY)), left=30 * DAY).job(
        "2", nodes(4, 5), left=30 * DAY
    )
    for _ in range(50):
        meddle(cluster, dice)
        cluster.run(dice.choice((0, 1, 7, MINUTE, 6 * MINUTE, HOUR)))
    return cluster


def tidy_up(cluster):
    """What a patient operator would do."""
    cluster.script.clear()
    cluster.pause(False)
    cluster.switch(mode="auto", correlation={"review": "2h"})
    for node in SICKLY:
        cluster.mark(node)
    for _ in range(10):
        for job in list(cluster.jobs):
            cluster.end(job)
        for node in [node for node, reason in cluster.cordoned.items() if not reason.startswith(OUR_REASON)]:
            cluster.uncordon(node)
        cluster.see(narrow(16)).run(HOUR)
        for incident in cluster.incidents:
            cluster.answer(incident=incident, override=True)
        cluster.run(2 * HOUR)
        for node in SICKLY:
            if (
                not cluster.hand_back(node, done=False).accepted
                or "looked again" in cluster.treatment(node).detail
            ):
                cluster.hand_back(node)


@pytest.mark.parametrize("seed", range(20))
def test_no_remedy_is_done_twice_and_no_node_is_stranded(seed):
    cluster = play(seed)
    tidy_up(cluster)
    assert (cluster.run(HOUR).cordoned, dict(cluster.state.remediations)) == ({}, {})
    assert max(Counter(cluster.disruptions).values(), default=1) == 1
    holders = {}
    for action in cluster.said(Action):
        holders[action.id] = () if action.state in ("done", "withdrawn") else action.nodes
    assert max(Counter(node for held in holders.values() for node in held).values(), default=1) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_restart_at_any_moment_changes_nothing(seed):
    assert play(seed, restart_each_record=True).outputs == play(seed).outputs
