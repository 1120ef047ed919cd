"""`nvidia-smi nvlink -s` and `-e`: how many of each GPU's links are up, and their errors."""

import re
from collections import Counter
from collections.abc import Iterable

from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu
from heeler.sources.input import normalise
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_GPU = re.compile(r"^[ \t]*GPU (\d{1,3}): .*\(UUID: (\S{1,80})\)", re.MULTILINE)
_LINK = re.compile(
    r"\s*Link \d+: (?:(?P<up>[\d.]+ GB/s)|<inactive>|(?P<error>\w+) Errors: (?P<count>\d{1,18}))"
)
_MIG = re.compile(r"\s*MIG \S+ +Device +\d")
_NONE_UP = "all links are inactive"
_UP = "NVIDIA_SMI_NVLINKS_UP"
_ERRORS = {"Replay": "REPLAY", "Recovery": "RECOVERY", "CRC": "CRC_FLIT"}


def recognises(text: str) -> bool:
    return ("Link 0: " in text or _NONE_UP in text.lower()) and _GPU.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    rows: dict[Gpu, Counter[str]] = {}
    row: Counter[str] = Counter()
    last = ""
    for number, last in lines(blocks):
        if named := _GPU.match(last):
            with reading.record(number, last):
                row = rows.setdefault(Gpu(int(named[1]), normalise.uuid(named[2])), Counter())
        elif _MIG.match(last):
            row["mig"] = 1
        elif (link := _LINK.match(last)) and link["error"] in _ERRORS:
            row[f"DCGM_FI_DEV_NVLINK_{_ERRORS[link['error']]}_ERROR_COUNT_TOTAL"] += int(link["count"])
        elif _NONE_UP in last.lower() or (link and not link["error"]):
            row[_UP] += bool(link and link["up"])
            row["listed"] += 1
    # The last GPU of a listing that was cut short would seem to have lost its links.
    if (
        row["listed"] < max((other["listed"] for other in rows.values()), default=0)
        and _NONE_UP not in last.lower()
    ):
        del row[_UP]
    for sliced in (row for row in rows.values() if row["mig"]):  # MIG mode turns a GPU's links off
        del sliced[_UP]
    names = sorted({name for row in rows.values() for name in row} - {"listed", "mig"})
    fields = {name: tuple(row.get(name) for row in rows.values()) for name in names}
    reading.observe(Scrape(node=reading.context.host(), gpus=tuple(rows), fields=fields))
