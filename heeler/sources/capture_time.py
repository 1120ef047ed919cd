"""The moment that some saved files describe."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from heeler.events.facts import Message
from heeler.sources.reading import Reading
from heeler.sources.signals import subject_of

_AGREE = timedelta(days=1)


def captured_at(readings: Sequence[Reading], now: datetime) -> datetime:
    """The input's newest time that is not in the future; with none, when its files were last written.

    A node with no fault whose times are far later than all the others has a wrong clock, and does not count.
    """
    dated = sorted(((one.newest, one) for one in readings if one.newest), key=lambda pair: pair[0])
    if not dated:
        times = [reading.furthest for reading in readings if reading.furthest]
        return max(times or [reading.modified or now for reading in readings if reading.format], default=now)
    newest = dated[-1][0]
    latest: dict[str, datetime] = {}
    for time, reading in dated:
        own = _latest_by_subject(reading, time)
        latest |= {subject: max(at, latest.get(subject, at)) for subject, at in own.items()}
    *others, last = sorted(latest, key=latest.__getitem__)
    is_alone = bool(others) and latest[last] - latest[others[-1]] > _AGREE
    return (
        latest[others[-1]]
        if is_alone and last.startswith("node/") and not _is_sick(last, readings)
        else newest
    )


def _latest_by_subject(reading: Reading, newest: datetime) -> dict[str, datetime]:
    """Each subject's latest time.

    A line that shows nothing is its file's only node's, if the file has just one.
    """
    latest: dict[str, datetime] = {}
    for one in (one for one in reading.observations if one.time and one.time <= newest):
        subject, time = subject_of(one.fact), one.time or newest
        latest[subject] = max(time, latest.get(subject, time))
    if len(latest) == 1:
        return dict.fromkeys(latest, newest)
    if newest not in latest.values():
        node = reading.context.node or reading.context.fallback_node
        is_one_log = not latest and reading.source == "kernel"
        latest[f"node/{node or reading.path}" if is_one_log else reading.path] = newest
    return latest


def _is_sick(subject: str, readings: Sequence[Reading]) -> bool:
    """Whether it has shown a fault, or holds readings in which detect may yet find one."""
    catalogue = readings[0].context.catalogue()
    for fact in (one.fact for reading in readings for one in reading.observations):
        if fact.type not in ("boot", "versions", "gpus") and subject_of(fact) == subject:
            if not isinstance(fact, Message):
                return True
            if catalogue[catalogue.classify(fact.kind, fact.code, fact.text)].effect != "none":
                return True
    return False
