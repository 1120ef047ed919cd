"""Whatever faults, failures and people do, the plans keep their promises."""

import random
from collections import Counter

import pytest

from heeler.events.facts import OUR_REASON
from heeler.events.inbox import Tick
from heeler.events.incidents import Action
from tests.agents.execute.test_execute import HUNGRY, narrow
from tests.support.fake_cluster import TRAINING, Floor
from tests.support.log_builder import DAY, HOUR, MINUTE, Scene, at, nodes

SICKLY = nodes(1, 6)
CODES = (79, 79, 48, 48, 63, 64, 74, 94, 95, 119, 13)
MODES = ("observe", "approve", "auto")
STEPS = ("contain", "move_job", "reset_gpu", "reboot", "diagnose", "validate", "ticket", "release")


def meddle(floor, dice):
    node = dice.choice(SICKLY)
    live = [incident for incident in floor.incidents if incident.action]
    match dice.randrange(21):
        case 0 | 1 | 2 | 3:
            floor.xid(node, dice.choice(CODES), gpu=dice.randrange(2))
        case 4:
            result = dice.choice(("error", "blocked", "failed", "unknown", "unsupported"))
            floor.script[dice.choice(STEPS)].append(result)
        case 5:
            floor.close(node, dice.choice(("admin", "NHC: sick")))
        case 6 if node in floor.closed:
            floor.open(node)
        case 7 | 8 if live:
            incident = dice.choice(live)
            option = dice.choice([one for one in incident.decision.options if one.allowed])
            choice = {"when": option.when, "remedy": option.remedy, "override": dice.random() < 0.5}
            floor.answer(dice.random() < 0.8, incident, **choice)
        case 9:
            floor.pause(dice.random() < 0.3)
        case 10:
            floor.hand_back(node, dice.random() < 0.5)
        case 11:
            floor.see(Scene().boot(node, floor.now) if dice.random() < 0.5 else narrow(dice.choice((8, 16))))
        case 12:
            floor.validate(node)
        case 13 if floor.jobs:
            floor.checkpoint(dice.choice(sorted(floor.jobs)))
        case _:
            upset(floor, dice, node)


def upset(floor, dice, node):
    """The rarer things: verdicts, new settings, wrong clocks and dangers."""
    match dice.randrange(8):
        case 0 if floor.incidents:
            floor.verdict(dice.choice(floor.incidents), right=dice.random() < 0.3)
        case 1:
            row = {
                "title": "Dead board",
                "xid": [74],
                "origin": "hardware",
                "effect": "dead",
                "remedy": "reboot",
            }
            faults = {dice.choice(("dead_bord", "dead_board")): row}
            floor.switch(mode=dice.choice(MODES), faults=faults, correlation={"review": "2h"})
        case 2:
            floor.see(
                Scene().xid(node, dice.choice(CODES), when=floor.now + dice.choice((-DAY, HOUR, 400 * DAY)))
            )
        case 3:
            for seconds in (dice.choice((HOUR, 365 * DAY)), 0):
                floor.step(Tick(cluster="default", time=at(floor.now + seconds)))
        case 4:
            floor.leak(node)
        case 5:
            floor.mark(node, *dice.choice(((), (), ("maintenance",), ("ignore",), ("leased",))))
        case 6 if floor.closed.get(node, "").startswith(OUR_REASON):
            floor.close(node, "Kill task failed")


class Watched(Floor):
    """It checks each disruptive task against what people had said by then."""

    def _do(self, task):
        if task.kind in ("move_job", "reset_gpu", "reboot", "power_off"):
            state, node = self.owner.state, self.owner.fleet.roster[task.node]
            mandate = state.mandates.get(task.action)
            assert not state.pause
            assert "ignore" not in node.marks
            assert task.danger or "maintenance" not in node.marks
            assert not (mandate and mandate.approval and mandate.approval.answer == "rejected")
        return super()._do(task)


def play(seed, **settings):
    dice = random.Random(seed)
    floor = Watched(
        size=dice.choice((8, 30)),
        mode=dice.choice(("auto", "auto", "approve")),
        owners={"nhc": {"stance": dice.choice(("adopt", "defer"))}},
        correlation={"review": "2h"},
        **settings,
    )
    floor.job("1", nodes(1, 3), dice.choice((TRAINING, HUNGRY)), left=30 * DAY).job(
        "2", nodes(4, 5), left=30 * DAY
    )
    for _ in range(50):
        meddle(floor, dice)
        floor.run(dice.choice((0, 1, 7, MINUTE, 6 * MINUTE, HOUR)))
    return floor


def tidy_up(floor):
    """What a patient operator would do."""
    floor.script.clear()
    floor.pause(False)
    floor.switch(mode="auto", correlation={"review": "2h"})
    for node in SICKLY:
        floor.mark(node)
    for _ in range(10):
        for job in list(floor.jobs):
            floor.end(job)
        for node in [node for node, reason in floor.closed.items() if not reason.startswith(OUR_REASON)]:
            floor.open(node)
        floor.see(narrow(16)).run(HOUR)
        for incident in floor.incidents:
            floor.answer(incident=incident, override=True)
        floor.run(2 * HOUR)
        for node in SICKLY:
            if (
                not floor.hand_back(node, done=False).accepted
                or "looked again" in floor.treatment(node).detail
            ):
                floor.hand_back(node)


@pytest.mark.parametrize("seed", range(20))
def test_no_remedy_is_done_twice_and_no_node_is_stranded(seed):
    floor = play(seed)
    tidy_up(floor)
    assert (floor.run(HOUR).closed, dict(floor.owner.state.charts)) == ({}, {})
    assert max(Counter(floor.disruptions).values(), default=1) == 1
    holders = {}
    for action in floor.said(Action):
        holders[action.id] = () if action.state in ("done", "withdrawn") else action.nodes
    assert max(Counter(node for held in holders.values() for node in held).values(), default=1) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_restart_at_any_moment_changes_nothing(seed):
    assert play(seed, forgetful=True).outputs == play(seed).outputs
