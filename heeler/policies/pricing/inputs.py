"""All that pricing and the guardrails know about an incident. Times are in hours."""

from collections.abc import Mapping
from math import inf
from typing import Literal, NamedTuple, get_args

from heeler.policies.catalogue import UNFIT, Effect
from heeler.policies.policy import Prices
from heeler.policies.pricing.probability import still_passing
from heeler.policies.remedies import Remedy

When = Literal["never", "after_job", "at_checkpoint", "now"]
WHENS: tuple[When, ...] = get_args(When)


class Work(NamedTuple):
    """A job on the nodes in question."""

    gpus: int
    left: float
    restart: float
    interval: float = 0  # between checkpoints; zero for work that has nothing to save
    unsaved: float = 0
    until_checkpoint: float = 0
    saves_on_request: bool = False
    stopped: bool = False  # the fault has already killed or hung it
    hung: float = 0  # the chance that it has, where nothing says so yet
    slowdown: float | None = None  # where it is not that of the other work
    snapshot: float | None = None  # the time to restore it elsewhere, if it is moved alive
    stops_after: float = inf  # the mean time until a fault elsewhere stops it
    unserved: float = 1  # the share of its work that no other replica takes up while it is down


class FleetCapacity(NamedTuple):
    """The rest of the fleet, as far as it bears on the price of these nodes."""

    idle: int = 0  # nodes that may take any work and have none, which shows that none is queued
    next_job: Work | None = None  # what a node can expect to run next
    spares_left: int | None = None  # once this plan has had its own, and the nodes that wait to leave theirs
    busy_nodes: int = 0
    repairs_ahead: int = 0


class PricingInputs(NamedTuple):
    effect: Effect
    min_remedy: Remedy  # the weakest remedy that answers the fault
    nodes: int
    gpus: int  # on those nodes
    work: tuple[Work, ...] = ()
    spared: bool = False  # a spare stands ready for each node that holds work
    crash_chance: float = 0
    slowdown: float = 0  # of the work to come
    fades: float = 0  # the mean life left to the slowdown; zero if it stays
    passes: float = 1  # the chance that it is of the kind that fades
    eased_by: Remedy | None = None  # what lessens the slowdown, and leaves the node in service
    eased: float = 0  # the slowdown after that
    cohort: bool = False  # the nodes' versions are to blame
    application: bool = False
    lemon: bool = False
    rented: bool = False  # the nodes are a cloud's, so a repair is a replacement
    due: float | None = None  # the time left to move the work before the nodes stop, whatever is done
    hung_gpus: int = 0  # those of jobs that make no steps, and on whose nodes no fault is known
    repairs: int | None = None  # where the nodes share the part that has failed; else each is one
    under_cap: bool = False  # all that is wrong with them is a lag, while a cap of Heeler's is on
    missed_checkpoint: bool = False  # one that a plan waited for did not come
    status: Literal["open", "resolved", "expired"] = "open"
    gpu_hour: float | None = None  # where it is not the policy's
    earlier: tuple[float, ...] = ()  # the time since each earlier fault of these nodes ended
    success: Mapping[Remedy, float] = {}  # where the site has taught otherwise
    repair_takes: float | None = None  # the mean of the site's own repairs, once it has had a few
    capacity: FleetCapacity = FleetCapacity()

    @property
    def escalates(self) -> bool:
        """Whether a remedy that fails leads to a stronger one.

        A part that still works may never need more, and if it does, every option pays for it alike.
        """
        return self.effect in UNFIT

    def count(self, remedy: Remedy) -> int:
        """How many times the remedy must be carried out."""
        return self.repairs if remedy == "repair" and self.repairs else self.nodes

    @property
    def is_shared(self) -> bool:
        """Whether some job on these nodes has others too."""
        return any(work.gpus > self.gpus for work in self.work)

    @property
    def may_pass(self) -> bool:
        return bool(self.fades and self.passes)

    def aged(self, time: float) -> "PricingInputs":
        """The inputs once the slowdown has lasted some hours more.

        After no known start, it is taken to last.
        """
        if not self.fades:
            return self
        passes = still_passing(self.passes, self.fades, time)
        return self._replace(passes=passes, fades=self.fades + (max(time, 0) if time < inf else 0))

    def rate(self, prices: Prices) -> float:
        """What an hour of one of these GPUs is worth."""
        return prices.gpu_hour if self.gpu_hour is None else self.gpu_hour
