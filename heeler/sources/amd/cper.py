"""The table of `amd-smi ras --cper`: each error record's time, GPU, severity and AFIDs."""

import re
from collections.abc import Iterable

from heeler.events.component import Component, gpu_by_index
from heeler.events.facts import Message
from heeler.events.record import plain
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_ROW = re.compile(
    r"^ *(\d{4})/(\d\d)/(\d\d) (\d\d:\d\d:\d\d) +(\d{1,2}) +([A-Za-z_-]+) +\S+\.cper\b([ \d,]{0,200})",
    re.MULTILINE,
)


def recognises(text: str) -> bool:
    return ".cper" in text and _ROW.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    for number, line in lines(blocks):
        if not (row := _ROW.match(line)):
            continue
        with reading.record(number, line):
            time = timestamps.dated(int(row[1]), int(row[2]), int(row[3]), row[4], reading.context)
            gpu = Component(type="gpu", node=reading.context.host(), id=gpu_by_index(int(row[5])))
            for afid in re.findall(r"\d{1,9}", row[7]):
                text = plain(f"AFID {afid}, severity {row[6].lower()}")
                reading.observe(Message(kind="afid", code=int(afid), component=gpu, text=text), time)
