"""What can go wrong in a simulated fleet. This is the world's truth, and owes nothing to Heeler's catalogue.

The failures add up to Llama 3's 419 interruptions, by the causes in its Table 5. Which Xid a faulty GPU
shows, and what cures each fault, are assumptions.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

Nature = Literal[
    "dead",  # it kills the job, and the node is no use until it has had a remedy
    "crash",  # it kills the job and leaves the node working; unless it passes, it strikes again
    "bug",  # the job kills itself
    "slow",  # the node holds up whatever job it has
    "narrow",  # so it does, by as much as that job leans on PCIe
    "drag",  # the job is slow, wherever it runs
    "noise",  # a message, and nothing more
]


class Cure(IntEnum):
    """Each cures all that those before it do."""

    TIME = 0
    RESET = 1
    REBOOT = 2
    REPAIR = 3


@dataclass(frozen=True)
class FaultType:
    name: str
    nature: Nature
    rate: float  # in 1,000 node-days
    sign: str | None = None  # what it shows when it strikes, or while it lasts
    cures: tuple[float, float, float, float] = (1, 0, 0, 0)  # the chance that each is the least that works
    warning: str | None = None  # the sign that may come first
    slowdown: tuple[float, float] = (0, 0)  # the least and the most of a job's pace that it takes
    lasting: bool = False  # a drag that stays until its job ends
    lasts: float | None = None  # the mean life of one that passes, where that is not the world's
    outside: bool = False  # its cause is not on the node, so no remedy there helps

    @property
    def is_hardware(self) -> bool:
        return self.cures[Cure.TIME] < 1

    @property
    def revived_by(self) -> Cure:
        """The least that brings a dead node back, if only for a while."""
        return Cure.RESET if self.cures[Cure.RESET] else Cure.REBOOT


LLAMA_NODES, LLAMA_DAYS = 2048, 54
_ONE = 1000 / (LLAMA_NODES * LLAMA_DAYS)  # the rate of a cause that Llama 3 met once

FAILURES = (
    FaultType("off_bus", "dead", 88 * _ONE, "xid79", (0, 0, 0.6, 0.4), warning="pcie_errors"),
    FaultType("nvlink", "dead", 30 * _ONE, "xid74", (0, 0.45, 0.2, 0.35)),
    FaultType("gpu_halt", "dead", 30 * _ONE, "xid62", (0, 0.55, 0.2, 0.25)),
    FaultType("double_bit", "dead", 52 * _ONE, "xid48", (0, 0.65, 0, 0.35), warning="xid92"),
    FaultType("contained_ecc", "crash", 20 * _ONE, "xid94", (0.5, 0.3, 0, 0.2), warning="xid92"),
    FaultType("sram", "dead", 19 * _ONE, "xid95", (0, 0.6, 0, 0.4)),
    FaultType("gsp", "dead", 17 * _ONE, "xid119", (0, 0.7, 0.25, 0.05)),
    FaultType("cable", "dead", 42 * _ONE, "port_down", (0, 0, 0.3, 0.7), warning="port_flaps"),
    FaultType("corruption", "crash", 6 * _ONE, "corruption", (0.2, 0, 0, 0.8)),
    FaultType("host_hardware", "dead", 20 * _ONE, "cpu_error", (0, 0, 0.4, 0.6)),
    FaultType("host_hang", "dead", 32 * _ONE, "silence", (0, 0, 0.85, 0.15)),
    FaultType("bad_kernel", "bug", 28 * _ONE, "xid31"),
    FaultType("job_hang", "bug", 35 * _ONE),
)
# Seven slowdowns in ten pass, two are a node's and one is the job's own.
# The narrow link's rate is InfiniteHBD's.
SLOWDOWNS = (
    FaultType("congestion", "drag", 1.5, slowdown=(0.05, 0.4)),
    FaultType("busy_host", "slow", 1.0, slowdown=(0.05, 0.3)),
    FaultType("hot_spell", "slow", 0.4, "throttled", slowdown=(0.1, 0.3)),
    FaultType("imbalance", "drag", 0.4, slowdown=(0.03, 0.15), lasting=True),
    FaultType("bad_cooling", "slow", 0.3, "throttled", (0, 0, 0, 1), slowdown=(0.1, 0.3)),
    FaultType("stuck_clock", "slow", 0.2, "low_clock", (0, 0.6, 0.3, 0.1), slowdown=(0.15, 0.4)),
    FaultType("straggler", "slow", 0.3, None, (0, 0.1, 0.4, 0.5), slowdown=(0.04, 0.25)),
    FaultType("narrow_link", "narrow", 0.18, "narrow_link", (0, 0, 0.3, 0.7)),
)
# With three in ten of the failures above warning first, one warning in five is real.
FALSE_ALARMS = (
    FaultType("stray_pcie_errors", "noise", 0.95, "pcie_errors"),
    FaultType("stray_ecc", "noise", 0.8, "xid92"),
    FaultType("stray_flaps", "noise", 0.45, "port_flaps"),
)
NOTICES = (
    FaultType("row_remapped", "noise", 0.5, "xid63"),
    FaultType("process_killed", "noise", 1.0, "xid45"),
    FaultType("spare_supply", "noise", 0.19, "power_supply"),
)
FAULT_TYPES = {fault_type.name: fault_type for fault_type in (*FAILURES, *SLOWDOWNS, *FALSE_ALARMS, *NOTICES)}
