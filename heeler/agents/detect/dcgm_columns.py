"""The DCGM fields that detect reads by name, and a scrape's values for one of them."""

from collections.abc import Iterator

from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu

XID, RECOVERY_ACTION = "DCGM_FI_DEV_XID_ERRORS", "DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION"
WIDTH, GENERATION = "DCGM_FI_DEV_PCIE_LINK_WIDTH", "DCGM_FI_DEV_PCIE_LINK_GEN"
BUSY, CLOCK = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_SM_CLOCK"
POWER, TEMPERATURE = "DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_GPU_TEMP"
MEMORY_BUSY = "DCGM_FI_DEV_MEM_COPY_UTIL"
REASONS = ("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "DCGM_FI_DEV_CLOCKS_EVENT_REASONS")
NVLINKS = "NVIDIA_SMI_NVLINKS_UP"

THROTTLED = 0xEC  # the reasons for a low clock: the power limit, heat, and the power brake
WORKING = 50  # percent; below this a GPU may slow its link to save power
LOADED = 90  # percent; above this it should be at its full clock


def column(scrape: Scrape, field: str) -> Iterator[tuple[Gpu, float]]:
    pairs = zip(scrape.gpus, scrape.fields.get(field, ()), strict=False)
    return ((gpu, value) for gpu, value in pairs if value is not None)
