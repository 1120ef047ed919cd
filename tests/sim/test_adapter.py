"""Heeler's agents in the world, judged from outside by what they publish and what the world goes through."""

from collections import defaultdict
from dataclasses import replace

import pytest

from heeler.events.audit import AuditRecord
from heeler.events.effects import Effect
from heeler.events.incidents import Action, Incident
from heeler.policies.policy import load_policy
from heeler.sim.adapter.clock import seconds
from heeler.sim.adapter.driver import HeelerAdapter
from heeler.sim.fault_types import FAULT_TYPES, Cure
from heeler.sim.randomness import DrawnFault, JobOrder, RandomStreams
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import DAY, HOUR, WORLDS
from heeler.streams.audit import export

SICKLY = replace(WORLDS["typical"], nodes=64, days=1.5, failures=25, slow_nodes=10, transients=5, spares=0.05)
TOUCHES = {
    "cordon": "contain",
    "uncordon": "release",
    "requeue": "move_job",
    "ask_to_checkpoint": "checkpoint",
}


class Watched:
    """The world's controls, noting each use that Heeler's adapter makes of them."""

    def __init__(self, controls):
        self.controls, self.uses = controls, []

    def __getattr__(self, name):
        def noted(node, *more):
            kind = TOUCHES.get(name) or {"reset": "reset_gpu", "repair": "ticket"}.get(more[0], more[0])
            self.uses.append((self.controls.env.now, kind, node))
            return getattr(self.controls, name)(node, *more)

        return noted if name in (*TOUCHES, "treat") else getattr(self.controls, name)


class Run:
    def __init__(self, world, seed, faults=None, teams=None):
        simulation, self.outputs = Simulation(world, seed, faults, teams), []
        self.controls = Watched(simulation.controls)
        simulation.listeners.append(HeelerAdapter(self.controls, load_policy(), self.outputs.append).hear)
        self.accounts = simulation.run()

    def said(self, kind):
        return [output for output in self.outputs if isinstance(output, kind)]


@pytest.fixture(scope="module", params=[1, 2])
def run(request):
    return Run(SICKLY, request.param)


def test_it_sees_faults_through_to_the_end_and_the_hours_add_up(run):
    ours = [outage for outage in run.accounts.outages if outage.by == "policy"]
    assert any(outage.needed and outage.end for outage in ours)
    assert sum(run.accounts.gpu_hours.values()) == pytest.approx(64 * 8 * 36)


def test_an_incident_has_one_action_and_a_node_is_in_one(run):
    live, most = {}, 0
    for output in run.outputs:
        if isinstance(output, Action):
            live[output.id] = output if output.state not in ("done", "withdrawn") else None
        elif isinstance(output, AuditRecord) and output.direction == "in":  # the step is over
            going = list(filter(None, live.values()))
            for names in ([i for a in going for i in a.incidents], [n for a in going for n in a.nodes]):
                assert len(names) == len(set(names)), output.time
            most = max(most, len(going))
    assert most > 1


def test_every_effect_on_the_world_was_claimed_once_and_is_in_an_unbroken_audit_trail(run, tmp_path):
    (path := tmp_path / "audit.jsonl").write_bytes(b"".join(export.lines(run.said(AuditRecord))))
    effects = [Effect(**entry.record) for entry in export.Export(path) if entry.record["type"] == "effect"]
    claims = defaultdict(list)
    for effect in (effect for effect in effects if effect.state == "claimed"):
        claims[effect.kind, effect.node].append(seconds(effect.time))
    assert {"contain", "move_job", "validate", "release"} <= {kind for _, kind, _ in run.controls.uses}
    for time, kind, node in run.controls.uses:
        (claim,) = [claimed for claimed in claims[kind, node] if 0 < time - claimed < 1.5]
        claims[kind, node].remove(claim)


def test_however_many_nodes_die_it_closes_no_more_than_its_budget_unasked():
    faults = [
        DrawnFault(str(n), HOUR + 200 * n, 3 * n, 0, FAULT_TYPES["gsp"], Cure.REPAIR, outage=DAY)
        for n in range(14)
    ]
    run = Run(replace(SICKLY, days=0.15, approver=365 * DAY), 1, faults)
    outages = run.accounts.outages
    ours = [outage for outage in outages if outage.by == "policy"]
    out = [sum(o.start <= one.start and (o.end or DAY) > one.start for o in outages) for one in ours]
    assert max(out) == 6  # a tenth of 64
    assert "budget" in {incident.approval.about for incident in run.said(Incident) if incident.approval}


def test_another_future_changes_no_earlier_decision():
    world, turn = replace(SICKLY, days=1, job_length=100 * DAY), 0.6 * DAY
    randomness = RandomStreams(world, 3)
    past = [fault for fault in randomness.faults() if fault.time < turn]
    # A warning of a failure that is still to come, and a job's length, are also the future.
    looming = DrawnFault("looming", turn - HOUR, 5, 0, FAULT_TYPES["double_bit"], Cure.REPAIR, lead=2 * HOUR)
    longer = [(replace(o, work=2 * o.work, slack=o.slack / 2) for o in team) for team in randomness.teams()]
    later = [fault for fault in RandomStreams(world, 4).faults() if fault.time >= turn]
    runs = [
        Run(world, 3, sorted(faults, key=lambda fault: fault.time), teams)
        for faults, teams in (([*past, looming], None), ([*past, replace(looming, lead=DAY), *later], longer))
    ]
    before = [[one for one in run.said(Incident) if seconds(one.time) < turn] for run in runs]
    assert len({incident.id for incident in before[0]}) > 3
    assert before[0] == before[1]
    assert runs[0].said(Incident) != runs[1].said(Incident)


def test_a_checkpoint_that_it_asked_for_is_reported_at_once():
    job = JobOrder("1", 60, 30 * DAY, interval=4 * HOUR, on_request=True, reporting=True)
    slow = DrawnFault("slow", 2 * HOUR, 0, 0, FAULT_TYPES["stuck_clock"], Cure.RESET, slowdown=0.4)
    run = Run(replace(SICKLY, days=0.2, backlog=False), 1, [slow], [iter([job])])
    times = {kind: time for time, kind, _ in run.controls.uses}
    assert 60 <= times["move_job"] - times["checkpoint"] < 120
