"""Split a paste that holds the output of several commands."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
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
    whole, start, host = Block(1, text), 0, None
    for prompt in (*_PROMPT.finditer(text), None):
        end = prompt.start() if prompt else len(text)
        cuts = {found.start() for heading in headings for found in heading.finditer(text, start, end)}
        for first, last in pairwise(sorted({start, *cuts, end})):
            yield Section(Block(whole.line_at(first), text[first:last]), host)
        if prompt:
            start, host = prompt.end(), _host(prompt)


def _host(prompt: re.Match[str]) -> str | None:
    if remote := _SSH.search(prompt[0]):
        return remote[1]
    return None if _ELSEWHERE.search(prompt[0]) else prompt["host"]
