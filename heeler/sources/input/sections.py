"""Split a paste that holds the output of several commands."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

from heeler.sources.input.document import Block

# A shell's prompt with its command, or the fence around code in Markdown.
_PROMPT = re.compile(
    r"^(?:\(\S+\) )?\[?[\w.-]+@(?P<host>[\w.-]+)[: ][^\n$#]{0,200}[$#](?: .*)?$"
    r"|^[$] [a-z./].*$"
    r"|^# (?:sudo|dmesg|journalctl|nvidia-smi|sinfo|squeue|scontrol|sacct|kubectl|ibstat|ipmitool)\b.*$"
    r"|^```\w*[ \t]*$",
    re.MULTILINE,
)
_ELSEWHERE = re.compile(r"\b(?:ssh|pdsh|clush|srun|kubectl|sinfo|squeue|scontrol|sacct)\b")
_SSH = re.compile(r"\bssh +(?:[\w.-]+@)?(\w[\w.-]*) +\S")


class Section(NamedTuple):
    block: Block
    host: str | None  # on which its command ran, where the prompt shows that


def split(text: str, headings: Sequence[re.Pattern[str]]) -> list[Section]:
    """The text between prompts, cut again before each of the headings."""
    return [section for section in _sections(text, headings) if section.block.text.strip()]


def _sections(text: str, headings: Sequence[re.Pattern[str]]) -> Iterator[Section]:
    whole, padded, start, host = Block(1, text), f"\n{text}", 0, None
    for prompt in (*_PROMPT.finditer(text), None):
        end = prompt.start() if prompt else len(text)
        found = (_after_a_newline(heading).finditer(padded, start, end + 1) for heading in headings)
        cuts = {heading.start() for heading in chain(*found)}
        for first, last in pairwise(sorted({start, *cuts, end})):
            yield Section(Block(whole.line_at(first), text[first:last]), host)
        if prompt:
            start, host = prompt.end(), _host(prompt)


@cache
def _after_a_newline(heading: re.Pattern[str]) -> re.Pattern[str]:
    """`re` finds a literal many times as fast as it finds the start of a line."""
    return re.compile(f"\n(?:{heading.pattern})", heading.flags)


def _host(prompt: re.Match[str]) -> str | None:
    if remote := _SSH.search(prompt[0]):
        return remote[1]
    return None if _ELSEWHERE.search(prompt[0]) else prompt["host"]
