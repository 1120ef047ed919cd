"""What differs between the makers of GPUs. The core asks a profile for a role, and names no maker's field.

A maker's log lines and faults are rows under `policies/rules`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple


class Roles(NamedTuple):
    """The field of a scrape that has each role. An empty one is in no scrape."""

    busy: str = ""  # percent
    memory_busy: str = ""  # percent
    clock: str = ""  # MHz
    power: str = ""  # watts
    temperature: str = ""
    link_width: str = ""  # of its PCIe link
    link_generation: str = ""
    links_up: str = ""  # to the other GPUs
    last_error: str = ""  # it holds the last code for good
    throttle_reasons: tuple[str, ...] = ()  # any one of these says why a clock is low
    throttled: int = -1  # the bits of such a reason that explain a low clock


@dataclass(frozen=True)
class Vendor:
    name: str
    models: re.Pattern[str]  # found in the name of a model, or of a Slurm feature
    pci_id: int
    pci_classes: tuple[int, ...]  # of its GPUs, and not of its other devices
    resources: tuple[str, ...]  # in Kubernetes, those that count whole GPUs
    dra_driver: str
    model_labels: tuple[str, ...] = ()
    exporter: str = ""  # the source that gives a page of all of a node's GPUs
    field_prefixes: tuple[str, ...] = ()  # those of the exporter's fields
    error_code: str = ""  # the kind of finding that `last_error` gives
    roles: Roles = Roles()  # noqa: RUF009 - a tuple


NVIDIA = Vendor(
    name="nvidia",
    models=re.compile(r"nvidia|\b(?:g?[abhv][1-9]00|l40?s?|t4|a[134]0|[dh]gx)\b"),
    pci_id=0x10DE,
    pci_classes=(0x0300, 0x0302, 0x0380),
    resources=("nvidia.com/gpu", "nvidia.com/gpu.shared"),
    dra_driver="gpu.nvidia.com",
    model_labels=("nvidia.com/gpu.product",),
    exporter="dcgm",
    field_prefixes=("DCGM_",),
    error_code="xid",
    roles=Roles(
        busy="DCGM_FI_DEV_GPU_UTIL",
        memory_busy="DCGM_FI_DEV_MEM_COPY_UTIL",
        clock="DCGM_FI_DEV_SM_CLOCK",
        power="DCGM_FI_DEV_POWER_USAGE",
        temperature="DCGM_FI_DEV_GPU_TEMP",
        link_width="DCGM_FI_DEV_PCIE_LINK_WIDTH",
        link_generation="DCGM_FI_DEV_PCIE_LINK_GEN",
        links_up="NVIDIA_SMI_NVLINKS_UP",
        last_error="DCGM_FI_DEV_XID_ERRORS",
        throttle_reasons=("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "DCGM_FI_DEV_CLOCKS_EVENT_REASONS"),
        throttled=0xEC,  # the power limit, heat, and the power brake
    ),
)
AMD = Vendor(
    name="amd",
    models=re.compile(r"instinct|\bmi ?\d{2,3}[ax]?\b|\bgfx9\w\w\b"),
    pci_id=0x1002,
    pci_classes=(0x0380, 0x1200),  # an MI200 is a display controller, and an MI300 an accelerator
    resources=("amd.com/gpu",),
    dra_driver="gpu.amd.com",
    model_labels=("amd.com/gpu.product-name", "beta.amd.com/gpu.product-name"),
    exporter="amd-exporter",
    field_prefixes=("gpu_",),
    error_code="afid",
    roles=Roles(
        busy="gpu_gfx_activity",
        memory_busy="gpu_umc_activity",
        clock="gpu_clock",
        power="gpu_power_usage",
        temperature="gpu_junction_temperature",
        link_width="amd_smi_pcie_width",
        link_generation="gpu_pcie_generation",
        last_error="gpu_afid_errors",
        throttle_reasons=("gpu_violation_percentage",),
    ),
)
NEURON = Vendor(
    name="neuron",
    models=re.compile(r"trainium|inferentia|\b(?:trn|inf)\dn?\b"),
    pci_id=0x1D0F,
    pci_classes=(0x0880,),
    resources=("aws.amazon.com/neuron", "aws.amazon.com/neurondevice"),
    dra_driver="neuron.aws.com",
)
VENDORS = {vendor.name: vendor for vendor in (NVIDIA, AMD, NEURON)}
EXPORTERS = tuple(vendor.exporter for vendor in VENDORS.values() if vendor.exporter)


def profile(name: str) -> Vendor:
    """A scrape that names no vendor is NVIDIA's."""
    return VENDORS.get(name, NVIDIA)


def named_in(texts: Iterable[str | None]) -> str | None:
    """The vendor that the first telling one of some models' or features' names is of."""
    return next(filter(None, map(_named_in, texts)), None)


@lru_cache(maxsize=4096)
def _named_in(text: str | None) -> str | None:
    words = (text or "").lower().replace("_", " ")
    return next((name for name, vendor in VENDORS.items() if vendor.models.search(words)), None)
