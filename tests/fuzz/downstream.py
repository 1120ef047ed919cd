"""All that a service does with what has got past a reader, with each record stored and read back on the way."""

from datetime import timedelta
from functools import cache

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.agents.owner import Owner
from heeler.agents.state.store import State
from heeler.errors import BadInput
from heeler.events.inbox import Tick
from heeler.events.record import MAX_RECORD_BYTES
from heeler.policies.policy import load_policy
from heeler.streams import decoding
from heeler.topology.overview import overview
from tests.fuzz.seeds import SITE
from tests.support.log_builder import MINUTE, at

NOW = at(MINUTE)


@cache
def default_policy():
    return load_policy({"mode": "auto"})


@cache
def _background():
    """A job on cabled nodes, one of which is sick, so that whatever is said of them is used in a decision."""
    logs = SITE.scene().job("9", SITE.nodes).nodes(["n03"], features="spare").xid("n01", 79).watchdog("9", 5)
    return logs.delivery(imported=False).signals


def follow(signals, policy=None, may_refuse=False):
    """Detect may set a signal aside, if no reader made it. The owner may fail on nothing."""
    policy, memories = policy or default_policy(), {}
    owner = Owner("default", State())
    owner.__dict__["_policy"] = policy  # a configuration record would take longer than all the rest
    for signal in (*_background(), *map(_stored_signal, signals)):
        try:
            memory, records = detect(memories.get(signal.subject) or SubjectState(), signal, policy)
        except BadInput:
            assert may_refuse
            continue
        memories[signal.subject] = _stored(memory)
        for record in records:
            owner.apply(decoding.inbox_record(record.model_dump_json().encode()))
    for later in (timedelta(seconds=10), timedelta(days=2)):
        for output in owner.apply(Tick(cluster="default", time=NOW + later)):
            _stored(output)
    overview(owner.fleet, NOW)
    Owner("default", State(owner.rows()))


def _stored_signal(signal):
    return decoding.signal(signal.model_dump_json().encode())


def _stored(record):
    text = record.model_dump_json()
    assert len(text.encode()) <= MAX_RECORD_BYTES
    return type(record).model_validate_json(text)
