"""Signals in, findings out: classify messages, fold repeats, notice changes. It needs no topology."""

from datetime import datetime

from heeler.agents import gauges, links
from heeler.agents.detection import Detection
from heeler.agents.memory import Memory
from heeler.events.facts import Boot, Message, Scrape, Step
from heeler.events.hardware import Gpus, Guest, Hops, Ports, Switch, Versions
from heeler.events.inbox import Dated, InboxRecord
from heeler.events.signals import Signal
from heeler.policies.policy import Policy

_MOST_SIGNALS = 1024


def detect(memory: Memory, signal: Signal, policy: Policy) -> tuple[Memory, list[InboxRecord]]:
    """The memory after a signal (the same object if nothing changed), and what the owner should hear."""
    if signal.id in memory.signals:
        return memory, []
    after = memory.copy_to_change()
    detection = Detection(after, signal, policy)
    for index, entry in enumerate(signal.entries):
        _judge(detection, index, min(entry.time, signal.received))
    records = detection.records()
    if not records and after == memory:
        return memory, []
    signals = (*memory.signals[1 - _MOST_SIGNALS :], signal.id)
    return after.model_copy(update={"changes": memory.changes + 1, "signals": signals}), records


def _judge(detection: Detection, index: int, time: datetime) -> None:
    entry = detection.signal.entries[index]
    match fact := entry.fact:
        case Message():
            detection.message(entry.id, time, fact)
        case Boot():
            detection.boot(entry.id, time, fact, detection.signal.entries[index + 1 :])
        case Scrape():
            gauges.judge(detection, entry.id, time, fact)
        case Hops():
            links.judge_hops(detection, entry.id, time, fact)
        case Ports():
            links.judge_ports(detection, entry.id, time, fact)
        case Switch():
            links.judge_switch(detection, entry.id, time, fact)
        case Gpus():
            detection.tell(fact, time, about=fact.gpus[0].id if len(fact.gpus) == 1 else "")
        case Versions():
            detection.tell(fact, time, about=",".join(fact.versions))
        case Guest():
            detection.tell(fact, time)
        case Step():
            pass
        case _:
            detection.facts.append(Dated(time=time, fact=fact))
