"""Write a fleet's raw files in a few lines, and run them through the real readers and agents."""

import io
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.agents.owner import Owner, configuration
from heeler.agents.state.store import State
from heeler.events.inbox import Tick
from heeler.events.incidents import Action, Incident
from heeler.policies.policy import load_policy
from heeler.sim.demo.formats import (
    GPU_BUSES,
    checkpoint,
    dcgm_page,
    kernel,
    slurm_job,
    slurm_node,
    sxid,
    watchdog,
    xid,
)
from heeler.sources import registry
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping
from heeler.streams.offline import conclude

T0 = datetime(2026, 3, 1, 10, 0, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86400
TRAINING = "kind=training checkpoint_every=60m restart=15m"
_POLICIES = {}


def policy_of(settings):
    if (key := repr(settings)) not in _POLICIES:
        _POLICIES[key] = load_policy(settings)
    return _POLICIES[key]


def at(seconds):
    return T0 + timedelta(seconds=seconds)


def nodes(first, last):
    return [f"n{number:02}" for number in range(first, last + 1)]


def address(gpu):
    return f"0000:{GPU_BUSES[gpu]}:00.0"


def read(content, path="input", **context):
    reading = Reading(path, replace(Context(now=at(DAY)), **context))
    registry.read(io.BytesIO(content if isinstance(content, bytes) else content.encode()), reading)
    return reading


def facts(reading):
    return [observation.fact for observation in reading.observations]


def causes(incidents):
    return sorted(
        (i.cause.kind, i.cause.component.type, i.cause.component.node or i.cause.component.id)
        for i in incidents
    )


class LogBuilder:
    """Each method adds to a file and returns the scene. Times are seconds from T0."""

    def __init__(self):
        self.files = defaultdict(str)

    def add(self, path, text):
        self.files[path] += text
        return self

    def xid(self, node, code, gpu=0, when=0, text="pid=1, name=python3"):
        return self.add(f"nodes/{node}/dmesg.log", xid(at(when), node, gpu, code, text))

    def sxid(self, node, code, switch=0, when=0, text="Fatal, Link 3"):
        return self.add(f"nodes/{node}/dmesg.log", sxid(at(when), node, switch, code, text))

    def boot(self, node, when):
        return self.add(f"nodes/{node}/dmesg.log", kernel(at(when), node, "Linux version 6.8.0"))

    def scrape(self, node, when=0, **fields):
        """Each field is the first GPU's value; the others read zero."""
        columns = {field: [value] + [0] * 7 for field, value in fields.items()}
        return self.add(f"nodes/{node}/dcgm.prom", dcgm_page(at(when), node, columns))

    def watchdog(self, job, when):
        return self.add(f"jobs/{job}/out.log", watchdog(at(when), 0))

    def checkpoint(self, job, when):
        return self.add(f"jobs/{job}/reports.jsonl", checkpoint(at(when), job))

    def job(self, id, on, hints=TRAINING, left=48, when=0):
        self.add("jobs.txt", slurm_job(at(when), id, on, 20, left, hints))
        return self.nodes(on, "ALLOCATED")

    def nodes(self, names, state="IDLE", features="h100"):
        return self.add("nodes.txt", "".join(slurm_node(name, state, features) for name in names))

    def readings(self):
        for path, text in self.files.items():
            kind, name, *_ = [*path.split("/"), None]
            yield read(text, node=name if kind == "nodes" else None, job=name if kind == "jobs" else None)

    def delivery(self, when=MINUTE, imported=True):
        return Stamping(
            "default", at=at(when), received=at(when), imported=imported, leaves_out_later=True
        ).deliver(self.readings())

    def conclusions(self, when=MINUTE, **settings):
        return conclude(self.delivery(when).signals, "default", policy_of(settings), at(when))

    def incidents(self, when=MINUTE, **settings):
        return self.conclusions(when, **settings).incidents

    def incident(self, when=MINUTE, **settings):
        (only,) = self.incidents(when, **settings)
        return only

    def write(self, folder):
        for path, text in self.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        return folder


def cascade(logs=None):
    """GPU 2 of n03 falls off the bus under a job of 16 nodes, and everything around it complains."""
    logs = (logs or LogBuilder()).job("900", nodes(1, 16)).nodes(nodes(17, 20))
    logs.xid("n03", 79, gpu=2, text="GPU has fallen off the bus.")
    for peer in (0, 1, 3, 4, 5, 6, 7):
        logs.xid("n03", 74, gpu=peer, when=1)
        logs.xid(
            "n03",
            154,
            gpu=peer,
            when=3,
            text="GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
        )
    for switch in range(3):
        logs.sxid("n03", 20034, switch, when=12)
    logs.watchdog("900", when=605)
    for node in nodes(4, 16):
        logs.xid(node, 45, when=620)
    return logs


class OwnerDriver:
    """An owner that hears things as they happen, and all that it has said."""

    may_fail = False  # else a quarantine fails the test, and the record is applied again to show why

    def __init__(self, **settings):
        self.state = State()
        self.owner = Owner("default", self.state)
        self.outputs = []
        self._memories = defaultdict(SubjectState)
        self.configure(-1, **settings)

    def configure(self, when, **settings):
        self.policy = policy_of(settings)
        self.step(configuration("default", self.policy, at(when)))

    def step(self, record):
        self.outputs += self.owner.step(record)
        assert self.may_fail or not self.state.quarantined, self.owner.apply(record)

    def records(self, logs, when, imported=False):
        records = []
        for signal in logs.delivery(when, imported).signals:
            self._memories[signal.subject], new = detect(self._memories[signal.subject], signal, self.policy)
            records += new
        return records

    def hear(self, logs, when, imported=False):
        self.wait(when)
        for record in self.records(logs, when, imported):
            self.step(record)
        return self

    def wait(self, until):
        while self.owner.due and self.owner.due <= at(until):
            self.step(Tick(cluster="default", time=self.owner.due))
        return self

    def said(self, model):
        return [output for output in self.outputs if isinstance(output, model)]

    @property
    def incidents(self):
        return list({incident.id: incident for incident in self.said(Incident)}.values())

    @property
    def actions(self):
        return self.said(Action)
