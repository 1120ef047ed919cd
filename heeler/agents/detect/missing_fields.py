"""What detect cannot see in an exporter that lacks some fields."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from heeler.agents.detect.dcgm_columns import BUSY, CLOCK, GENERATION, REASONS, TEMPERATURE, WIDTH, XID
from heeler.events.dcgm_fields import usual_name
from heeler.policies.policy import Policy

_NVLINK = "DCGM_FI_DEV_NVLINK_"
_NVLINK5 = f"{_NVLINK}COUNT_"  # Blackwell's counters, which it has in place of the others


class MissingFields(NamedTuple):
    detector: str
    missing: tuple[str, ...]
    blind: bool  # else it still has some of its fields


def gaps(policy: Policy, exported: Collection[str]) -> Iterator[MissingFields]:
    def lacks(field: str) -> bool:
        if field == XID:  # recent exporters show no such series until there is an Xid
            return XID not in exported and TEMPERATURE not in exported
        return not any(name in exported for name in (REASONS if field in REASONS else [field]))

    def applies(field: str) -> bool:
        if not field.startswith(_NVLINK):
            return field.startswith("DCGM_")
        return field.startswith(_NVLINK5) == any(name.startswith(_NVLINK5) for name in exported)

    for detector, needed in (
        ("xid", [XID]),
        ("pcie_link_width", [WIDTH]),
        ("pcie_link_speed", [GENERATION, BUSY]),
        (policy.catalogue.classify("clock_low", None, ""), [CLOCK, BUSY]),
    ):
        if missing := tuple(filter(lacks, needed)):
            yield MissingFields(detector, missing, blind=True)
    for name, fault in policy.faults.items():
        listed = map(usual_name, fault.dcgm_fields)
        read = {REASONS[1] if one in REASONS else one for one in listed if applies(one)}
        if missing := tuple(sorted(filter(lacks, read))):
            yield MissingFields(name, missing, blind=len(missing) == len(read))
