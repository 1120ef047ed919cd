"""What the service offers to a connector that tells people of incidents and takes their answers."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from heeler.events.commands import Answer, Opinion, Reply, Silence
from heeler.events.incidents import Incident


class IncidentStatus(NamedTuple):
    incident: Incident
    memos: Mapping[str, str]  # by keeper


class NotifierPort(Protocol):
    """Any call may raise a HeelerError while the disk or the broker is away, and can then be made again."""

    @property
    def cluster(self) -> str: ...

    async def incidents(self) -> list[IncidentStatus] | None:
        """The open ones and those lately closed. None unless this worker is the cluster's owner."""

    async def remember(self, incident: str, keeper: str, text: str) -> None:
        """Store a memo on an incident.

        Once it returns, `incidents` gives the memo, here and on any later owner.
        """

    async def answer(self, answer: Answer | Opinion | Silence) -> Reply | None:
        """Give the owner what a person has said.

        It works on any worker. None if the answer is stored but the owner has not yet replied.
        """
