"""How long the embedded log keeps each topic.

A record's age is the time for which the service has run since it was stored. So neither a clock that jumps
nor a start on an old directory makes anything expire.
"""

import logging
from datetime import datetime, timedelta
from typing import NamedTuple

from heeler.streams.embedded.log import SqliteLog
from heeler.streams.topics import PUBLIC, Topic

_log = logging.getLogger(__name__)

_EVERY = timedelta(minutes=1)
_LONGEST_STRIDE = timedelta(hours=1)  # between two looks; more than this is a clock that has jumped
_MARKS = 24  # in one period of retention, or one an hour if that is more


class Retention(NamedTuple):
    input: timedelta  # of the signals and the inbox, from when they were read
    output: timedelta


class Expiry:
    """It marks where each topic ends as time passes, and cuts at the newest mark that is old enough.

    The audit topic is marked only where the owner wrote down its state, so what is left can be replayed.
    """

    def __init__(self, log: SqliteLog, retention: Retention, now: datetime) -> None:
        self._log, self._looked = log, now
        self._periods = {
            **dict.fromkeys((Topic.SIGNALS, Topic.INBOX), retention.input),
            **dict.fromkeys(PUBLIC, retention.output),
        }
        self._clearing = True

    def step(self, now: datetime) -> bool:
        """Do a bounded amount of work. False if there is no more for now."""
        if abs(now - self._looked) >= _EVERY:
            with self._log.transaction():
                age = self._log.grow_older(max(min(now - self._looked, _LONGEST_STRIDE), timedelta()))
                for topic, period in self._periods.items():
                    self._look(topic, period, age)
            self._looked, self._clearing = now, True
        if self._clearing:
            with self._log.transaction():
                self._clearing = self._log.clear_expired()
        return self._clearing

    def _look(self, topic: Topic, period: timedelta, age: timedelta) -> None:
        log = self._log
        if topic is not Topic.AUDIT:
            done = log.end(topic) if topic in PUBLIC else log.position(topic)
            latest = log.latest_mark(topic, age)
            if done > latest.offset and age - latest.age >= min(period / _MARKS, _LONGEST_STRIDE):
                log.mark(topic, done)
        cut = log.latest_mark(topic, age - period).offset
        if cut > log.beginning(topic):
            log.expire(topic, cut)
            if topic is Topic.AUDIT:
                _log.info("the audit trail before offset %d has expired (service.output_retention)", cut)
