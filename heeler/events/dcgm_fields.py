"""DCGM's fields under one name and in one unit each: those of dcgm-exporter before 4.9."""

from collections.abc import Callable

# The name from 4.9 on, and the earlier one.
_RENAMED = {
    "XID_ERROR": "XID_ERRORS",
    "GPU_RECOVERY_ACTION": "GET_GPU_RECOVERY_ACTION",
    "SRAM_EXCEEDED": "THRESHOLD_SRM",
    "ROW_REMAP_FAILED": "ROW_REMAP_FAILURE",
    "ROW_REMAP_UNCORRECTABLE_TOTAL": "UNCORRECTABLE_REMAPPED_ROWS",
    "ROW_REMAP_CORRECTABLE_TOTAL": "CORRECTABLE_REMAPPED_ROWS",
    "PCIE_REPLAY_TOTAL": "PCIE_REPLAY_COUNTER",
    "GPU_TEMP_CELSIUS": "GPU_TEMP",
    "MEMORY_TEMP_CELSIUS": "MEMORY_TEMP",
    "SM_CLOCK_HERTZ": "SM_CLOCK",
    "GPU_UTIL_RATIO": "GPU_UTIL",
    "BOARD_POWER_WATTS": "POWER_USAGE",
    "BOARD_POWER_LIMIT_ENFORCED_WATTS": "ENFORCED_POWER_LIMIT",
    "BOARD_POWER_LIMIT_REQUESTED_WATTS": "POWER_MGMT_LIMIT",
    "NVLINK_CRC_FLIT_ERROR_TOTAL": "NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL",
    "NVLINK_CRC_DATA_ERROR_TOTAL": "NVLINK_CRC_DATA_ERROR_COUNT_TOTAL",
    "NVLINK_REPLAY_ERROR_TOTAL": "NVLINK_REPLAY_ERROR_COUNT_TOTAL",
    "NVLINK_RECOVERY_ERROR_TOTAL": "NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
    "NVLINK_RECOVERY_SUCCESSFUL_TOTAL": "NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS",
    "NVLINK_RECOVERY_FAILED_TOTAL": "NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS",
}
_NAMES = {f"DCGM_FI_DEV_{new}": f"DCGM_FI_DEV_{old}" for new, old in _RENAMED.items()}


# DCGM itself gives megahertz and percent under the new names too, and only the exporter converts them.
def _megahertz(value: float) -> float:
    return value / 1e6 if value > 1e5 else value


def _percent(value: float) -> float:
    return round(value * 100, 6) if 0 <= value <= 1 else value


CONVERSIONS: dict[str, Callable[[float], float]] = {
    "DCGM_FI_DEV_SM_CLOCK_HERTZ": _megahertz,
    "DCGM_FI_DEV_GPU_UTIL_RATIO": _percent,
}


def usual_name(field: str) -> str:
    return _NAMES.get(field, field)


def usual_value(field: str, value: float) -> float:
    """The value in the field's usual unit. `field` is the name that the value came under."""
    return CONVERSIONS[field](value) if field in CONVERSIONS else value
