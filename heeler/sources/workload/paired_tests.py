"""The verdicts of Heeler's own paired tests, a line for each node that failed with two partners."""

import re
from collections.abc import Iterable

from heeler.errors import BadInput
from heeler.events.component import node_component
from heeler.events.facts import Message
from heeler.events.record import plain
from heeler.sources.input.document import Block
from heeler.sources.reading import Reading, lines

_LINE = re.compile(r"paired test: ([\w.-]{1,253}) failed with ")


def line(node: str, first: str, second: str) -> str:
    return f"paired test: {node} failed with {first}, and then with {second}, which had passed\n"


def recognises(text: str) -> bool:
    return _LINE.match(text) is not None


def read(blocks: Iterable[Block], reading: Reading) -> None:
    for number, text in lines(blocks):
        with reading.record(number, text):
            if not (found := _LINE.match(text)):
                raise BadInput("it is not the verdict of a paired test")
            reading.observe(Message(kind="paired_test", component=node_component(found[1]), text=plain(text)))
