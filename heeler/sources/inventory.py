"""The inventory: a CSV as a spreadsheet or NetBox saves it."""

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from heeler.errors import BadInput
from heeler.events.facts import MARKS, Node
from heeler.events.hardware import VERSIONS
from heeler.events.record import plain
from heeler.sources.input import normalise
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading

_SPELLINGS = {
    "name": ("node", "nodename", "hostname", "host", "name", "device"),
    "rack": ("rack", "rackname"),
    "model": ("model", "gpumodel", "devicetype"),
    "gpus": ("gpus", "gpucount"),
    "driver": ("driver", "driverversion"),
    "vbios": ("vbios", "vbiosversion"),
    "bios": ("bios", "biosversion"),
    "kernel": ("kernel", "kernelversion"),
    "power_limit": ("powerlimit", "powerlimitw"),
    "domain": ("nvlinkdomain", "clique"),
    "lot": ("lot", "batch", "hardwarelot"),
    "position": ("position", "rackposition", "rackunit", "cage"),
    "cooling_loop": ("coolingloop", "cdu", "loop"),
    "power_feeds": ("powerfeed", "powerfeeds", "pdu", "pdus", "feed"),
    "instance": ("instance", "instanceid", "providerid"),
    "role": ("role", "devicerole"),
    "nic": ("nic", "hca", "interface"),
    "switch": ("switch", "leaf", "leafswitch"),
    "spare": ("spare",),
    "bmc": ("bmc", "bmcaddress", "oobip"),
    **{mark: (mark,) for mark in MARKS},
}
_YES, _NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n"}
_BLANK = {"", "-", "\N{EM DASH}", "n/a", "#n/a", "na", "null", "none"}
_TRAY = re.compile(r"nv(?:link)?[ _-]?switch|switch[ _-]?tray", re.IGNORECASE)
_CABLING = {"name", "nic", "switch"}
_TITLE_ROWS = 20
_TITLE_CELLS = 4
_MOST_NICS = 128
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
    listing = _Listing()
    try:
        titles = next(rows)
        for row in rows:
            if row != titles and any(cell.strip() for cell in row):
                # Passwords turn up in BMC addresses and in columns of their own, and must reach no record.
                row = [_CREDENTIALS.sub("", cell.strip()) for cell in row]
                ours = (cell for at, cell in enumerate(row) if at in header.columns.values())
                with reading.record(header.line - 1 + rows.line_num, header.delimiter.join(ours)):
                    listing.add(_values(row, titles, header), header.columns.keys() <= _CABLING)
    except csv.Error as error:
        raise BadInput(f"the CSV is malformed at line {header.line - 1 + rows.line_num}: {error}") from None
    finally:
        for node in (*listing.nodes.values(), *listing.cabling.values()):
            reading.observe(node)


class _Listing:
    """A node has one row, or one for each of its NICs. Its cabling may also be kept in a file of its own."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.cabling: dict[str, Node] = {}

    def add(self, values: dict[str, str], cabling_only: bool) -> None:
        name, nic, switch = values["name"], values.get("nic"), values.get("switch")
        if not (cabling_only and switch):
            node = _node(values)
            if self.nodes.setdefault(name, node) != node and not (switch and values.keys() <= _CABLING):
                raise BadInput(f"{name} is listed twice, differently: the first row stands")
        if switch:
            before = self.cabling.get(name) or Node(source="cabling", name=name)
            cables = dict(before.cables)
            if nic and cables.setdefault(nic, switch) != switch:
                raise BadInput(f"{nic} of {name} is listed on two switches: the first row stands")
            if len(cables) > _MOST_NICS:
                raise BadInput(f"{name} is listed with over {_MOST_NICS} NICs")
            switches = before.switches or (() if nic else (switch,))
            self.cabling[name] = Node(
                source="cabling", name=name, cables=tuple(cables.items()), switches=switches
            )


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


def _values(row: list[str], titles: list[str], header: _Header) -> dict[str, str]:
    if any(row[len(titles) :]):
        raise BadInput(f"it has {len(row)} cells under {len(titles)} titles: a value may need quotes")
    cells = {column: plain(row[at]) for column, at in header.columns.items() if at < len(row)}
    name = cells.get("name", "")
    if not _HOST.fullmatch(name) or name.lower() in ("total", "totals", "sum"):
        raise BadInput(f"{name!r:.60} is not the name of a node")
    return {**{column: cell for column, cell in cells.items() if cell.lower() not in _BLANK}, "name": name}


def _node(values: dict[str, str]) -> Node:
    versions = normalise.versions({name: [values.get(name)] for name in VERSIONS})
    tray = _TRAY.search(values.get("role", "")) is not None
    marks = [mark for mark in MARKS if _says(values, mark)]
    found = {"spare": _says(values, "spare"), "marks": marks, "tray": tray, "versions": [*versions.items()]}
    instance = normalise.instance(values.get("instance", ""))
    if "instance" in values and not instance:
        raise BadInput(
            f"instance: {values['instance']!r:.60} is not an id of AWS, Google Cloud, Azure or Oracle"
        )
    feeds = sorted({feed.strip() for feed in re.split(r"[,;+]", values.get("power_feeds", ""))} - {""})
    return Node.model_validate(
        {**values, **found, "power_feeds": feeds, "instance": instance, "source": "inventory"}
    )


def _says(values: dict[str, str], column: str) -> bool:
    cell = values.get(column, "no")
    if cell.lower() not in {column, *_YES, *_NO}:
        raise BadInput(f"{column}: {cell!r:.60} is neither yes nor no")
    return cell.lower() not in _NO
