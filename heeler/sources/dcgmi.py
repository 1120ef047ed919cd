"""The tables of `dcgmi diag` and `dcgmi health -c`."""

import re
from collections.abc import Iterable

from heeler.events.component import Component, gpu_by_index, node_component
from heeler.events.facts import Message
from heeler.events.record import plain
from heeler.sources.document import Block
from heeler.sources.reading import Reading, lines

_SIGN = re.compile(r"\| *(?:Diagnostic +\| Result|Health Monitor Report|(?:Pass|Fail) - (?:GPUs?:|All))")
_ROW = re.compile(r" *\| *([^|]*?) *\| ?([^|]*)\|? *")
# DCGM 3 writes "Fail - GPUs: 0, 2" or "Fail - All"; DCGM 4 has a row "GPU0: Fail" for each.
_FAILED = re.compile(r"Fail - (?:GPUs?: *([\d, ]+)|All)|GPU(\d{1,3}): Fail")
_SECTION = re.compile(r" *\|-+ +(\w+)")
_WATCHED = re.compile(r"-> (?:GPU ID: )?(\d{1,3})")
_ENVIRONMENT = "Deployment"  # its tests fail for a missing library or a busy GPU, and not for bad hardware


def recognises(text: str) -> bool:
    return _SIGN.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    node, section, test = reading.context.host(), "", ""
    for number, line in lines(blocks):
        if heading := _SECTION.match(line):
            section = heading[1]
        elif row := _ROW.fullmatch(line):
            with reading.record(number, line):
                test, result = row[1] or test, row[2].strip()
                if failed := _FAILED.match(result):
                    kind = (
                        "diagnostic_notice" if section == _ENVIRONMENT or test == "software" else "diagnostic"
                    )
                    gpus = re.findall(r"\d{1,3}", failed[1] or failed[2] or "")
                    _observe(kind, node, gpus, f"dcgmi diag, {test}: {result}", reading)
                elif row[1] == "Error":
                    gpus = re.findall(r"^GPU (\d{1,3}) ", result)
                    _observe("diagnostic_notice", node, gpus, f"dcgmi diag: {result}", reading)
                elif (watched := _WATCHED.fullmatch(row[1])) and result in ("Warning", "Failure"):
                    _observe("health_watch", node, [watched[1]], f"dcgmi health: {result}", reading)


def _observe(kind: str, node: str, gpus: list[str], text: str, reading: Reading) -> None:
    parts = [Component(type="gpu", node=node, id=gpu_by_index(int(gpu))) for gpu in gpus]
    for part in parts or [node_component(node)]:
        reading.observe(Message(kind=kind, component=part, text=plain(text)))
