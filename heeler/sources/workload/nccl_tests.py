"""The output of nccl-tests: the best bus bandwidth of a run on one node, and any wrong results."""

import re
from collections.abc import Iterable

from heeler.events.component import job_component, node_component
from heeler.events.facts import Benchmark, Message
from heeler.events.record import UNKNOWN, plain
from heeler.sources.host import mixed_log
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_START = re.compile(r"# nThread \d+ nGpus")
_RANK = re.compile(r"# +Rank +\d+ .{0,200}? on +(\S{1,253}) +device +\d+ \[\S{1,40}\] (.*)")
_FIGURE = r"\d{1,12}\.\d+"
_ROW = re.compile(rf"(?:\d+:)? *(\d+) +\d+ +(\w+) ++([a-z]*) *+(?:-?\d+ +)?[\d.]+ +({_FIGURE}) +({_FIGURE}) ")
_WRONG = re.compile(r"# Out of bounds values : \d+ FAILED")
_END = "# Avg bus bandwidth"


def recognises(text: str) -> bool:
    return _START.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    ranks: list[tuple[str, str]] = []
    row = None
    for number, line in lines(mixed_log.searched(blocks, reading)):
        if _START.search(line):
            ranks, row = [], None
        elif rank := _RANK.search(line):
            ranks.append((reading.context.host(None if rank[1] == "localhost" else rank[1]), rank[2].strip()))
        elif measured := _ROW.match(line.lstrip()):
            reading.records += 1
            row = measured  # sizes rise, and the largest shows the bandwidth
        elif _WRONG.search(line) or _END in line:
            with reading.record(number, line):
                _finish(line, ranks, row, reading)


def _finish(line: str, ranks: list[tuple[str, str]], row: re.Match[str] | None, reading: Reading) -> None:
    """Record a run's result. A run on several nodes cannot say which of them is slow or wrong."""
    node, *others = {host for host, _ in ranks} or {reading.context.host()}
    if _END not in line:
        part = job_component(reading.context.job or UNKNOWN) if others else node_component(node)
        reading.observe(Message(kind="corruption", component=part, text=plain(f"nccl-tests: {line}")))
    elif row and ranks and not others and float(row[4]):
        size, type, operation, algorithm, bus = row.groups()
        # Older versions do not name the collective, but its ratio of the two bandwidths tells them apart.
        ratio = round(float(bus) / float(algorithm) * 8) / 8
        test = f"{len(ranks)} x {ranks[0][1]}, {size} B of {type} {operation}, x{ratio:.2f}"
        reading.observe(Benchmark(node=node, test=plain(test, 200), bandwidth=float(bus)))
