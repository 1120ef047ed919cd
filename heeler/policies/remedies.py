"""The one table of remedies. Pricing, planning, execution, the connectors and the reports all read it.

A remedy's time, labour and chance of success are settings, under `[remedies]` in `defaults.toml`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

from heeler.events.effects import Kind
from heeler.events.incidents import Option
from heeler.wording import WHENS

Remedy = Literal[
    "none", "watch", "notify", "restrict", "power_cap",
    "reset_gpu", "reset_nic", "reboot", "diagnose", "repair", "stand_by", "replace",
]  # fmt: skip


@dataclass(frozen=True)
class RemedyRow:
    # A remedy cures all that one of a lower rank would. Stored approvals depend on these numbers.
    rank: int
    label: str  # as an option: "Reboot"
    noun: str  # in a sentence: "a reboot"
    order: str = ""  # in a plan's summary: "reboot {it}"
    meaning: str = ""  # to an approver: "The node is emptied and rebooted."
    task: Kind | None = None  # the task that does it
    needs_empty_node: bool = False
    saves_evidence: bool = False  # first, since the remedy would wipe it
    always_priced: bool = True  # if not, it is an option only for a fault that asks for it
    escalates_to: Remedy | None = None  # what follows if it fails
    # A restart runs at most once, is needless after a boot, and would only hide a warning.
    is_restart: bool = False
    # The type of part that it resets. A reset leaves no trace, is skipped where no connector does it, and is
    # taken to have failed if the fault returns within probation.
    resets: Literal["gpu", "nic"] | None = None


REMEDIES: dict[Remedy, RemedyRow] = {
    "none": RemedyRow(
        0, "Do nothing", "doing nothing",
        meaning="The fault stays.",
    ),
    "watch": RemedyRow(
        1, "Watch", "watching",
        meaning="Heeler decides again if the fault grows.",
    ),
    "notify": RemedyRow(
        2, "Tell the owner", "telling someone",
        meaning="A person is told.",
    ),
    "restrict": RemedyRow(
        3, "Restrict", "a restriction", "keep {it} for work that barely uses PCIe",
        meaning="The node is labelled, for work that barely uses PCIe.",
    ),
    "power_cap": RemedyRow(
        4, "Cap the power", "a power cap", task="power_cap",
        meaning="The GPUs run at less power.",
    ),
    "reset_gpu": RemedyRow(
        5, "Reset the GPU", "a GPU reset", "reset the GPU{s}", task="reset_gpu",
        needs_empty_node=True, escalates_to="reboot", is_restart=True, resets="gpu",
        meaning="The node is emptied, and its GPU is reset.",
    ),
    "reset_nic": RemedyRow(
        5, "Reset the NIC", "a NIC reset", "reset the NIC{s}", task="reset_nic",
        needs_empty_node=True, escalates_to="reboot", is_restart=True, resets="nic", always_priced=False,
        meaning="The node is emptied, and its NIC is reset.",
    ),
    "reboot": RemedyRow(
        6, "Reboot", "a reboot", "reboot {it}", task="reboot",
        needs_empty_node=True, saves_evidence=True, escalates_to="repair", is_restart=True,
        meaning="The node is emptied and rebooted.",
    ),
    "diagnose": RemedyRow(
        7, "Diagnose", "a diagnosis", "run diagnostics on {it}", task="diagnose",
        needs_empty_node=True, escalates_to="repair",
        meaning="The node is emptied and tested.",
    ),
    "repair": RemedyRow(
        8, "Repair", "a repair", "send {it} for repair", task="ticket",
        needs_empty_node=True, saves_evidence=True,
        meaning="The node is emptied, and a ticket is opened.",
    ),
    "stand_by": RemedyRow(
        9, "Stand by", "standing by", "keep {it} empty until that is over",
        needs_empty_node=True, always_priced=False,
        meaning="The nodes are emptied until the cause is mended.",
    ),
    "replace": RemedyRow(
        10, "Replace", "a replacement", "have the cloud replace {it}", task="replace",
        needs_empty_node=True, saves_evidence=True, always_priced=False,
        meaning="The node is emptied, and given back to its provider for another.",
    ),
}  # fmt: skip

NEEDS_EMPTY_NODE = tuple(name for name, row in REMEDIES.items() if row.needs_empty_node)
RESTARTS = tuple(name for name, row in REMEDIES.items() if row.is_restart)
AT_MOST_ONCE = (*RESTARTS, "replace")
MENDS_ALL = ("repair", "replace")  # after these, nothing is left of a fault
RESETS = tuple(name for name, row in REMEDIES.items() if row.resets)
REMEDY_OF_TASK: dict[str, Remedy] = {row.task: name for name, row in REMEDIES.items() if row.task}
# Those that a connector does to an empty node. Their tasks have their names. A repair's task is a ticket.
DONE_TO_NODE = tuple(name for name in NEEDS_EMPTY_NODE if REMEDIES[name].task == name)


def row_of(remedy: str) -> RemedyRow:
    """The row for a remedy that a record names."""
    return REMEDIES[cast(Remedy, remedy)]


def rank(remedy: Remedy) -> int:
    return REMEDIES[remedy].rank


def is_enough(remedy: Remedy, needed: Remedy) -> bool:
    """Whether `remedy` cures a fault that needs `needed`. Two of one rank cure different faults."""
    return remedy == needed or rank(remedy) > rank(needed)


def enough_for(needs: Iterable[Remedy]) -> Remedy:
    """The weakest remedy that cures faults with all of these needs."""
    return _enough_for(frozenset(needs))


@cache
def _enough_for(needs: frozenset[Remedy]) -> Remedy:
    return next(remedy for remedy in REMEDIES if all(is_enough(remedy, one) for one in needs))


def candidates(needed: Remedy) -> list[Remedy]:
    """The remedies for an empty node that are priced for a fault with this need."""
    return [name for name in NEEDS_EMPTY_NODE if REMEDIES[name].always_priced or name == needed]


def escalation(remedy: Remedy | None) -> Iterator[Remedy]:
    """The remedy, and then each that follows if the one before fails."""
    while remedy:
        yield remedy
        remedy = REMEDIES[remedy].escalates_to


def named_option(option: Option) -> str:
    """An option in words: "Reboot now", "Tell the owner". A later release's record may name any remedy."""
    row = REMEDIES.get(cast(Remedy, option.remedy))
    label = row.label if row else option.remedy.replace("_", " ").capitalize()
    if option.remedy == "restrict":
        label = "Restrict, and leave the work" if option.when == "never" else "Restrict, and move the work"
    return label + WHENS.get(option.when, f" {option.when.replace('_', ' ')}")
