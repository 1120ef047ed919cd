"""The fields of an AMD GPU's scrape. The exporter and `amd-smi` fill the same ones."""

import re
from functools import lru_cache
from math import log2

# Several of the exporter's metrics may fill one field, which then holds the greatest.
_FIELDS = {
    "gpu_gfx_activity": "gpu_gfx_activity",
    "gpu_umc_activity": "gpu_umc_activity",
    "gpu_clock": "gpu_clock",
    "gpu_power_usage": "gpu_(?:power_usage|package_power|average_package_power)",
    "gpu_junction_temperature": "gpu_(?:junction|edge)_temperature",
    "gpu_memory_temperature": "gpu_(?:memory|hbm)_temperature",
    "gpu_health": "gpu_health",
    "gpu_afid_errors": "gpu_afid_errors",
    "gpu_ecc_uncorrect_total": r"gpu_ecc_uncorrect_\w+",
    "gpu_ecc_correct_total": r"gpu_ecc_correct_\w+",
    "gpu_ecc_deferred_total": r"gpu_ecc_deferred_\w+",
    "gpu_pcie_generation": "pcie_speed",
    "gpu_pcie_replay_count": "pcie_replay_count",
    "gpu_thermal_violation_percentage": r"gpu_violation_(?:processor_hot|\w+_thermal)_residency_percentage",
    "gpu_violation_percentage": r"gpu_violation_\w+_residency_percentage",
}
_PATTERNS = {field: re.compile(rf"(?:\w+_)?{metric}") for field, metric in _FIELDS.items()}  # any prefix
_FIRST_THAT_DOUBLES = 3  # PCIe's third generation runs at 8 GT/s, and each later one at twice the last


@lru_cache(maxsize=1024)
def filled_by(metric: str) -> tuple[str, ...]:
    return tuple(field for field, pattern in _PATTERNS.items() if pattern.fullmatch(metric))


def generation(speed: float) -> float | None:
    """PCIe's, from a link's GT/s."""
    if not 2 <= speed <= 256:
        return None
    return round(log2(speed / 8)) + _FIRST_THAT_DOUBLES if speed >= 8 else round(speed / 2.5)
