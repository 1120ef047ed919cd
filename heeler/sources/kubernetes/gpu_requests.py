"""The GPUs that a pod asks for: by a limit on a vendor's resource, or by a DRA claim."""

import re
from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from pydantic import Field

from heeler.events.vendors import VENDORS
from heeler.sources.kubernetes import gpu_slices, nodes
from heeler.sources.kubernetes.nodes import Part
from heeler.sources.reading import Reading

Claims = Mapping[tuple[str, str], Fraction]  # the GPUs of each claim, by its namespace and name

# The Network Operator's resources have the same prefix. So do HAMi's, which only qualify a `nvidia.com/gpu`.
_RESOURCE = re.compile(r"nvidia\.com/(?!.*(?:hostdev|mlnx|rdma|sriov|roce)|gpumem|gpucores|priority)")
_PARTITION = re.compile(r"amd\.com/[a-z]px_nps\d|aws\.amazon\.com/neuroncore")
_DRIVERS = {vendor.dra_driver for vendor in VENDORS.values()}
_MIG_DEVICE = re.compile(r"mig-([1-7])g")


class _Device(Part):
    driver: str
    device: str
    admin_access: bool | None = None


class _Devices(Part):
    results: tuple[_Device, ...] = ()


class _Allocation(Part):
    devices: _Devices = Field(default_factory=_Devices)


class _Status(Part):
    allocation: _Allocation | None = None


class _Metadata(Part):
    name: str
    namespace: str = "default"


class _Claim(Part):
    metadata: _Metadata
    status: _Status = Field(default_factory=_Status)


def resources(limits: Mapping[str, str]) -> Counter[str]:
    """Those of a container's limits that give it GPUs."""
    return +Counter({name: int(count) for name, count in limits.items() if _gives_gpus(name)})


def _gives_gpus(resource: str) -> bool:
    return resource in gpu_slices.WHOLE or bool(_RESOURCE.match(resource) or _PARTITION.match(resource))


def amount(resource: str) -> Fraction | None:
    """The GPUs in one unit of a resource, or None for one such as a vGPU type, whose name does not say."""
    return Fraction(1) if resource in gpu_slices.WHOLE else gpu_slices.mig_size(resource)


def claimed(value: Any, reading: Reading) -> Claims:
    """The GPUs of each allocated ResourceClaim that is listed beside the pods."""
    claims = {}
    for number, item in nodes.items(value, "ResourceClaim"):
        with reading.record(f"claim {number}", item):
            claim = _Claim.model_validate(item)
            if allocation := claim.status.allocation:
                gpus = sum(map(_size, allocation.devices.results), Fraction())
                claims[claim.metadata.namespace, claim.metadata.name] = gpus
    return claims


def _size(device: _Device) -> Fraction:
    if device.driver not in _DRIVERS or device.admin_access:
        return Fraction()
    return Fraction(int(sliced[1]), 7) if (sliced := _MIG_DEVICE.search(device.device)) else Fraction(1)
