"""Stacks: one rank's `py-spy dump`, whose name gives the rank, or the lines of `heeler probe stacks`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field, TypeAdapter

from heeler.clients.json_text import parse_json
from heeler.errors import BadInput
from heeler.events import rank_ranges
from heeler.events.record import Model, Name, plain
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.sources.workload.flight_recorder import rank_in
from heeler.sources.workload.job_lines import job_of
from heeler.sources.workload.waits import Culprits
from heeler.wording import named_ranks

_START = re.compile(r"\s*Process \d+: .*\nPython v\d")
_FRAME = re.compile(r"\s+(\S+ \(\S+\.py:\d+\))$")
_COLLECTIVE = re.compile(r"distributed_c10d\.py|^synchronize |^_engine_run_backward ")


class _StackFrame(Model):
    name: str
    short_filename: str | None = None
    line: int

    def __str__(self) -> str:
        return f"{self.name} ({self.short_filename}:{self.line})"


class _RankStack(Model):
    rank: int = Field(ge=0, lt=rank_ranges.MOST_RANKS)
    node: Name
    frames: list[_StackFrame]


class _StackThread(Model):
    thread_name: str | None = None
    frames: list[_StackFrame]


def recognises(text: str) -> bool:
    return _START.match(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    frames, is_main = [], False
    for _, line in lines(blocks):
        if line.startswith("Thread "):
            is_main = line.rstrip().endswith('"MainThread"')
        elif is_main and (frame := _FRAME.match(line.rstrip())):
            frames.append(frame[1])
    _keep(frames, reading)


def recognises_json(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(one, dict) and "owns_gil" in one for one in value)


def read_json(value: Any, reading: Reading) -> None:
    threads = TypeAdapter(list[_StackThread]).validate_python(value)
    frames = (frame for one in threads if one.thread_name == "MainThread" for frame in one.frames)
    _keep(list(map(str, frames)), reading)


def recognises_probe(text: str) -> bool:
    return text.lstrip().startswith('{"type": "stack"')


def read_probe(blocks: Iterable[Block], reading: Reading) -> None:
    """It holds every rank's stack, so they are compared at once."""
    stacks: dict[int, _RankStack] = {}
    for number, line in lines(blocks):
        with reading.record(number, line):
            stack = _RankStack.model_validate(parse_json(line, reading.context.limits))
            stacks[stack.rank] = stack
    if found := odd_ones({rank: tuple(map(str, one.frames)) for rank, one in stacks.items() if one.frames}):
        nodes = (stacks[rank].node for rank in found.ranks)
        reading.observe(found.event(job_of(reading.context), reading.path, nodes, fatal=False))


def odd_ones(stacks: Mapping[int, tuple[str, ...]]) -> Culprits | None:
    """The few ranks that are in no collective, while the rest are. Pipeline stages differ of themselves."""
    alike: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for rank, stack in stacks.items():
        if not any(map(_COLLECTIVE.search, stack[:3])):
            alike[stack].add(rank)
    ranks = set().union(*alike.values())
    if not ranks or 2 * len(ranks) >= len(stacks):
        return None
    text = f"The other ranks were in collectives, and {named_ranks(ranks)} in {min(alike)[0]}."
    return Culprits("odd_stack", ranks, text)


def _keep(frames: list[str], reading: Reading) -> None:
    if not frames:
        raise BadInput("it has no stack of a MainThread")
    reading.stack = rank_in(reading.path), tuple(plain(frame, 200) for frame in frames[:200])
    reading.records += 1
