"""A GPU's health in `nvidia-smi -q`, under DCGM's names for the same things."""

import re
from collections.abc import Mapping

Fields = Mapping[str, str]  # by name, and by section/name, in lower case and run together

# The XML's name, then the text's.
_NUMBERS = {
    "GPU_UTIL": ("utilization/gpuutil", "utilization/gpu"),
    "SM_CLOCK": ("clocks/smclock", "clocks/sm"),
    "GPU_TEMP": ("gputemp", "gpucurrenttemp"),
    "MEMORY_TEMP": ("memorytemp", "memorycurrenttemp"),
    "PCIE_LINK_GEN": ("currentlinkgen", "pciegeneration/current"),
    "PCIE_LINK_WIDTH": ("currentlinkwidth", "linkwidth/current"),
    "PCIE_REPLAY_COUNTER": ("replaycounter", "replayssincereset"),
    "ECC_SBE_VOL_TOTAL": ("volatile/dramcorrectable",),
    "ECC_DBE_VOL_TOTAL": ("volatile/dramuncorrectable",),
    "CORRECTABLE_REMAPPED_ROWS": ("remappedrowcorr", "remappedrows/correctableerror"),
    "UNCORRECTABLE_REMAPPED_ROWS": ("remappedrowunc", "remappedrows/uncorrectableerror"),
    "ROW_REMAP_PENDING": ("remappedrowpending", "remappedrows/pending"),
    "ROW_REMAP_FAILURE": ("remappedrowfailure", "remappingfailureoccurred"),
}
# NVML's bit for each reason to slow down.
_REASONS = {
    "swpowercap": 0x04,
    "hwslowdown": 0x08,
    "swthermalslowdown": 0x20,
    "hwthermalslowdown": 0x40,
    "hwpowerbrakeslowdown": 0x80,
}
_PREFIXES = ("clockseventreason", "clocksthrottlereason", "")
_NUMBER = re.compile(r"\d{1,18}(?:\.\d+)?")
_ANSWERS = {"Yes": 1.0, "No": 0.0}
# NVML's number for each recovery action. The first phrase that is found counts.
_ACTIONS = {"none": 0, "drain and reset": 4, "p2p": 3, "imex": 5, "reboot": 2, "reset": 1}


def health(fields: Fields) -> dict[str, float | None]:
    def first(*names: str) -> str:
        return next(filter(None, map(fields.get, names)), "")

    values = {f"DCGM_FI_DEV_{name}": _number(first(*names)) for name, names in _NUMBERS.items()}
    reasons = {bit: first(*(prefix + name for prefix in _PREFIXES)) for name, bit in _REASONS.items()}
    if any(state.endswith("Active") for state in reasons.values()):
        values["DCGM_FI_DEV_CLOCKS_EVENT_REASONS"] = sum(bit for bit in reasons if reasons[bit] == "Active")
    said = set(fields.values())
    asked = first("gpurecoveryaction").lower()
    action = next((number for phrase, number in _ACTIONS.items() if phrase in asked), None)
    needs_reset = not action and (first("resetrequired") == "Yes" or "GPU requires reset" in said)
    # Without Fabric Manager's blessing a GPU is listed as usual, and CUDA refuses to start on it.
    failed = first("fabric/state") == "Completed" and first("fabric/status") not in ("", "N/A", "Success")
    return values | {
        "NVIDIA_SMI_GPU_LOST": "GPU is lost" in said,
        "NVIDIA_SMI_RESET_REQUIRED": needs_reset,
        "DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION": action,
        "NVIDIA_SMI_SRAM_THRESHOLD_EXCEEDED": _number(first("sramthresholdexceeded")),
        "NVIDIA_SMI_FABRIC_FAILED": failed,
        "NVIDIA_SMI_FABRIC_UNHEALTHY": first("health/summary") == "Unhealthy"
        or first("routeunhealthy") == "True"
        or first("health/bandwidth") == "Degraded",
    }


def _number(text: str) -> float | None:
    number = _NUMBER.match(text)
    return float(number[0]) if number else _ANSWERS.get(text)
