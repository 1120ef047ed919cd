"""vLLM's log. That its engine died says nothing of why, so it is a symptom if anything explains it."""

import re
from collections.abc import Iterable

from heeler.events.facts import Message
from heeler.events.record import plain
from heeler.sources.host import mixed_log
from heeler.sources.input import timestamps
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines
from heeler.sources.workload import nccl_log

_STAMP = re.compile(r"\b(?:INFO|WARNING|ERROR) (\d\d)-(\d\d) (\d\d:\d\d:\d\d) \[?[\w/]+\.py:\d+\]")
_DEATH = re.compile(r"\b(?:Async)?EngineDeadError: |Engine core initialization failed")


def recognises(text: str) -> bool:
    return ".py:" in text and _STAMP.search(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    context, time = reading.context, None
    for number, line in lines(mixed_log.searched(blocks, reading)):
        with reading.record(number, line):
            if stamp := _STAMP.search(line):
                time = timestamps.dated(None, int(stamp[1]), int(stamp[2]), stamp[3], context)
                reading.saw(time)
            if death := _DEATH.search(line):
                text = plain(line[death.start() :])
                reading.observe(
                    Message(kind="engine_dead", component=nccl_log.writer(None, context), text=text), time
                )
