"""All that pricing and the guardrails know about an incident. Times are in hours."""

from dataclasses import dataclass
from typing import Literal, get_args

from heeler.policies.catalogue import Effect, Remedy

When = Literal["never", "after_job", "at_checkpoint", "now"]
WHENS: tuple[When, ...] = get_args(When)


@dataclass(frozen=True)
class Work:
    """A job on the nodes in question."""

    gpus: int
    left: float
    restart: float
    interval: float = 0  # between checkpoints; zero for work that has nothing to save
    unsaved: float = 0
    until_checkpoint: float = 0
    saves_on_request: bool = False
    stopped: bool = False  # the fault has already killed or hung it
    slowdown: float | None = None  # where it is not the situation's


@dataclass(frozen=True)
class Situation:
    effect: Effect
    least: Remedy  # the weakest remedy that answers the fault
    nodes: int
    gpus: int  # on those nodes
    work: tuple[Work, ...] = ()
    spared: bool = False  # a spare stands ready for each node that holds work
    crash_chance: float = 0
    slowdown: float = 0  # of the work to come
    fades: float = 0  # the mean life of the slowdown; zero if it stays
    eased_by: Remedy | None = None  # what lessens the slowdown, and leaves the node in service
    eased: float = 0  # the slowdown after that
    cohort: bool = False  # the nodes' versions are to blame
    application: bool = False
    lemon: bool = False
    missed_checkpoint: bool = False  # one that a plan waited for did not come
    status: Literal["open", "resolved", "expired"] = "open"

    @property
    def escalates(self) -> bool:
        """A part that still works may never need more, and if it does, every option pays for it alike."""
        return self.effect in ("dead", "unsafe")
