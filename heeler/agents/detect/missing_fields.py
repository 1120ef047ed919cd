"""What detect cannot see in an exporter that lacks some fields."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from heeler.events.dcgm_fields import usual_name
from heeler.events.vendors import Vendor
from heeler.policies.policy import Policy

_NVLINK = "DCGM_FI_DEV_NVLINK_"
_NVLINK5 = f"{_NVLINK}COUNT_"  # Blackwell's counters, which it has in place of the others


class MissingFields(NamedTuple):
    detector: str
    missing: tuple[str, ...]
    blind: bool  # else it still has some of its fields


def gaps(policy: Policy, exported: Collection[str], vendor: Vendor) -> Iterator[MissingFields]:
    roles = vendor.roles

    def lacks(field: str) -> bool:
        if field == roles.last_error:  # recent exporters show no such series until there is an error
            return roles.last_error not in exported and roles.temperature not in exported
        return not any(
            name in exported
            for name in (roles.throttle_reasons if field in roles.throttle_reasons else [field])
        )

    def applies(field: str) -> bool:
        is_own = field.startswith(vendor.field_prefixes)
        if is_own and field.startswith(_NVLINK):
            return field.startswith(_NVLINK5) == any(name.startswith(_NVLINK5) for name in exported)
        return is_own

    for detector, needed in (
        (vendor.error_code, [roles.last_error]),
        ("pcie_link_width", [roles.link_width]),
        ("pcie_link_speed", [roles.link_generation, roles.busy]),
        (policy.catalogue.classify("clock_low", None, ""), [roles.clock, roles.busy]),
    ):
        if missing := tuple(filter(lacks, filter(applies, needed))):
            yield MissingFields(detector, missing, blind=True)
    for name, fault in policy.faults.items():
        listed = map(usual_name, fault.dcgm_fields)
        read = {
            roles.throttle_reasons[-1] if one in roles.throttle_reasons else one
            for one in listed
            if applies(one)
        }
        if missing := tuple(sorted(filter(lacks, read))):
            yield MissingFields(name, missing, blind=len(missing) == len(read))
