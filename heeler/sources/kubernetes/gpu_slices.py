"""How MIG slices and shared GPUs, as NVIDIA's device plugin offers them, add up to real GPUs."""

import re
from collections.abc import Mapping
from fractions import Fraction
from math import ceil

from heeler.events.vendors import VENDORS

# On a node with slices, each of these is one slice.
WHOLE = tuple(name for vendor in VENDORS.values() for name in vendor.resources)
_PROFILE = re.compile(r"(?<![\d.])([1-7])g\.(\d{1,4})gb")
_MEMORY = re.compile(r"-(\d{1,4})GB")
_FOUR_UNITS = re.compile(r"\bA30\b|RTX-PRO-6000")  # the other models have seven compute units
_UNITS = 7


def mig_size(profile: str) -> Fraction | None:
    """The part of a GPU that a slice such as `1g.10gb` is, or None if the text names no profile."""
    found = _PROFILE.search(profile)
    return Fraction(int(found[1]), _UNITS) if found else None


def node_gpus(labels: Mapping[str, str], capacity: Mapping[str, str]) -> tuple[int, int | None]:
    """A node's real GPUs, and how many `nvidia.com/gpu` it offers if those are slices."""
    offered = max(int(capacity.get(name, 0)) for name in WHOLE)
    product, labelled = labels.get("nvidia.com/gpu.product", ""), int(labels.get("nvidia.com/gpu.count") or 0)
    mixed = sum((mig_size(name) or 0) * int(count) for name, count in capacity.items() if "/mig-" in name)
    gpus = labelled or offered + ceil(mixed)
    # Under the `single` strategy the product names the profile, and the count is of slices.
    if profile := _PROFILE.search(product.partition("-MIG-")[2]):
        gpus = ceil(gpus / _slices_per_gpu(product, int(profile[1]), int(profile[2]), gpus))
    return gpus, offered if offered > gpus else None


def _slices_per_gpu(product: str, units: int, gigabytes: int, slices: int) -> int:
    most = max((4 if _FOUR_UNITS.search(product) else _UNITS) // units, 1)
    if most < _UNITS:
        return most
    # Seven one-unit slices fit on a GPU, or four of those that have twice the memory.
    if memory := _MEMORY.search(product):
        return 4 if gigabytes * 6 > int(memory[1]) else _UNITS
    return 4 if slices % _UNITS and not slices % 4 else _UNITS
