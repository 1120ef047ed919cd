"""The inventory: a CSV as a spreadsheet or NetBox saves it."""

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from heeler.errors import BadInput
from heeler.events.facts import Node
from heeler.events.record import plain
from heeler.sources.document import Block
from heeler.sources.reading import Reading

_SPELLINGS = {
    "name": ("node", "nodename", "hostname", "host", "name", "device"),
    "rack": ("rack", "rackname"),
    "model": ("model", "gpumodel", "devicetype"),
    "gpus": ("gpus", "gpucount"),
    "driver": ("driver", "driverversion"),
    "vbios": ("vbios", "vbiosversion"),
    "bios": ("bios", "biosversion"),
    "spare": ("spare",),
    "bmc": ("bmc", "bmcaddress", "oobip"),
}
_YES, _NO = {"1", "true", "yes", "y", "x", "spare"}, {"0", "false", "no", "n"}
_BLANK = {"", "-", "\N{EM DASH}", "n/a", "#n/a", "na", "null", "none"}
_TITLE_ROWS = 20
_TITLE_CELLS = 4
_HOST = re.compile(r"\w[\w.-]*")
_CREDENTIALS = re.compile(r"(?<=//)[^/\s]*@|^[^/\s]*@")


class _Header(NamedTuple):
    line: int
    delimiter: str
    columns: dict[str, int]


def recognises(text: str) -> bool:
    return _header(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    text = "".join(block.text for block in blocks)
    header = _header(text)
    if header is None:
        raise BadInput(f"the inventory's header is not in its first {_TITLE_ROWS} lines")
    rows = csv.reader(
        io.StringIO(text.split("\n", header.line - 1)[-1]), delimiter=header.delimiter, skipinitialspace=True
    )
    try:
        titles = next(rows)
        listed: dict[str, Node] = {}
        for row in rows:
            if row != titles and any(cell.strip() for cell in row):
                # Passwords turn up in BMC addresses and in columns of their own, and must reach no record.
                row = [_CREDENTIALS.sub("", cell.strip()) for cell in row]
                ours = (cell for at, cell in enumerate(row) if at in header.columns.values())
                with reading.record(header.line - 1 + rows.line_num, header.delimiter.join(ours)):
                    node = _node(row, titles, header)
                    if listed.setdefault(node.name, node) != node:
                        raise BadInput(f"{node.name} is listed twice, differently: the first row stands")
                    reading.observe(node)
    except csv.Error as error:
        raise BadInput(f"the CSV is malformed at line {header.line - 1 + rows.line_num}: {error}") from None


def _header(text: str) -> _Header | None:
    for number, line in enumerate(text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS], 1):
        headers = [_Header(number, delimiter, _columns(line[:8192], delimiter)) for delimiter in ",;\t|"]
        best = max(headers, key=lambda header: len(header.columns))
        # Any table may have a "name": it takes "node", or one more column of ours, to make an inventory.
        if "name" in best.columns and (
            len(best.columns) > 1 or "node" in _titles(line[:8192], best.delimiter)
        ):
            return best
        if any(sum(map(bool, _titles(line[:8192], delimiter))) > _TITLE_CELLS for delimiter in ",;\t|"):
            break  # some other table
    return None


def _titles(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [re.sub(r"^cf_|[\W_]", "", cell.strip().lower()) for cell in cells]


def _columns(line: str, delimiter: str) -> dict[str, int]:
    titles = _titles(line, delimiter)
    found = {
        column: [titles.index(s) for s in spellings if s in titles]
        for column, spellings in _SPELLINGS.items()
    }
    return {column: places[0] for column, places in found.items() if places}


def _node(row: list[str], titles: list[str], header: _Header) -> Node:
    if any(row[len(titles) :]):
        raise BadInput(f"it has {len(row)} cells under {len(titles)} titles: a value may need quotes")
    cells = {column: plain(row[at]) for column, at in header.columns.items() if at < len(row)}
    values: dict[str, object] = {column: cell for column, cell in cells.items() if cell.lower() not in _BLANK}
    name = cells.get("name", "")
    if not _HOST.fullmatch(name) or name.lower() in ("total", "totals", "sum"):
        raise BadInput(f"{name!r:.60} is not the name of a node")
    if "spare" in values:
        if (answer := cells["spare"].lower()) not in _YES | _NO:
            raise BadInput(f"spare: {cells['spare']!r:.60} is neither yes nor no")
        values["spare"] = answer in _YES
    return Node.model_validate({**values, "source": "inventory"})
