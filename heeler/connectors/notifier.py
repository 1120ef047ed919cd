"""What the connectors that tell people of incidents have in common."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

from heeler.connectors.notifier_port import NotifierPort
from heeler.errors import HeelerError
from heeler.events.incidents import Approval, Incident
from heeler.events.record import plain

_log = logging.getLogger(__name__)


class Notifier(Protocol):
    name: str

    async def run(self, port: NotifierPort) -> None:
        """Keep people told, on every worker, until cancelled. Trouble is logged, and never raised."""

    async def check(self) -> str:
        """Say what it can reach, and change nothing. Raises HeelerError."""


def question(incident: Incident) -> Approval | None:
    """What its plan is still waiting to be told."""
    approval = incident.approval
    return approval if incident.status == "open" and approval and not approval.answer else None


def plan_of(incident: Incident) -> str:
    return incident.action or incident.id


def askers(incidents: Iterable[Incident]) -> dict[str, str]:
    """For each plan that awaits an answer, the one of its incidents that asks: the first to have opened."""
    waiting = sorted(filter(question, incidents), key=lambda one: (one.opened_at, one.id), reverse=True)
    return {plan_of(incident): incident.id for incident in waiting}


class Trouble:
    """It is logged when it starts, changes and ends."""

    def __init__(self, name: str) -> None:
        self._name, self._text = name, ""

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except HeelerError as error:
            self._report(str(error))
        except Exception as error:  # a notifier's surprise must not stop the service
            _log.debug("%s failed", self._name, exc_info=True)
            self._report(f"this is a bug: {type(error).__name__}; HEELER_DEBUG=1 adds a traceback")

    def over(self) -> None:
        if self._text:
            _log.info("%s: working again", self._name)
        self._text = ""

    def _report(self, text: str) -> None:
        if text != self._text:
            _log.warning("%s: %s", self._name, plain(text, 1000))
        self._text = text
