"""The table that `nvidia-smi` prints with no arguments."""

import re
from collections.abc import Iterable

from heeler.errors import BadInput
from heeler.events.component import pci_address
from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu, Gpus, Versions
from heeler.sources.host import mixed_log
from heeler.sources.input import normalise, timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

HEADING = re.compile(r"^[ \t]*\| NVIDIA-SMI \d", re.MULTILINE)
_DRIVER = re.compile(r"(?:Driver|KMD) Version: *(\d[\d.]+)")
_FIRST_ROW = re.compile(r"\| *(\d{1,4}) [^|]*\| *([0-9A-Fa-f]{4,8}:[0-9A-Fa-f:.]+) [^|]*\| *([^|]*?) *\|")
_SECOND_ROW = re.compile(r"\| *(\S+) +(\S+) +(\S+) [^|]*\|[^|]*\| *(\S+)[^|]*\|")
_UNREADABLE = ("ERR!", "[Unknown", "Unknown")


def recognises(text: str) -> bool:
    return "| NVIDIA-SMI " in text and HEADING.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    rows = [(number, line.strip()) for number, line in lines(mixed_log.searched(blocks, reading, False))]
    node, time, driver = reading.context.host(), None, None
    found: dict[Gpu, dict[str, float | None]] = {}
    for (number, row), (_, below) in zip(rows, [*rows[1:], (0, "")], strict=True):
        time = timestamps.ctime(row, reading.context) or time
        driver = said[1] if (said := _DRIVER.search(row)) else driver
        if first := _FIRST_ROW.match(row):
            with reading.record(number, row):
                found[Gpu(index=int(first[1]), address=pci_address(first[2]))] = _health(first[3], row, below)
    if not found:
        raise BadInput("nvidia-smi's table lists no GPU: it may be cut short")
    # In a container or a job the indexes count only the GPUs that it was given.
    gpus = tuple(Gpu(address=gpu.address) for gpu in found)
    names = sorted(set().union(*found.values()))
    columns = {name: tuple(health.get(name) for health in found.values()) for name in names}
    reading.observe(Gpus(node=node, source="nvidia-smi", gpus=normalise.distinct(gpus)), time)
    reading.observe(Scrape(node=node, gpus=gpus, fields=columns), time)
    if versions := normalise.versions({"driver": [driver]}):
        reading.observe(Versions(node=node, source="nvidia-smi", versions=versions), time)


def _health(ecc: str, row: str, below: str) -> dict[str, float | None]:
    """One reading that fails, such as the fan's or the power's, says nothing against a GPU."""
    second = _SECOND_ROW.match(below)
    if second is None:
        raise BadInput("the GPU's second row is missing")
    _fan, temperature, state, busy = second.groups()
    unreadable = sum(cell.startswith(_UNREADABLE) for cell in (ecc, temperature, state, busy))
    return {
        "NVIDIA_SMI_UNCORRECTABLE_ECC": int(ecc[:18]) > 0 if ecc.isdecimal() else None,
        "NVIDIA_SMI_UNREADABLE": unreadable >= 2,
        "NVIDIA_SMI_RESET_REQUIRED": "requires reset" in row + below,
        "NVIDIA_SMI_GPU_LOST": "GPU is lost" in row + below,
    }
