"""Slurm's host lists: `gpu[001-003,007],login1`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby, product
from math import prod

from heeler.errors import BadInput

MOST_NAMES = 4_000_000  # which the owner needs over a gigabyte to hold; `limits.host_list` may go no higher

_TERM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")
_LONGEST_NAME = 253

_Span = tuple[range, int]  # numbers, and the width to pad them to


def count(hostlist: str) -> int:
    """How many names `hostlist` stands for. It checks the list without expanding it."""
    return sum(prod(sum(len(span) for span, _ in axis) for axis in axes) for _, axes in _terms(hostlist))


def expand(hostlist: str) -> list[str]:
    names: list[str] = []
    for literals, axes in _terms(hostlist):
        numbers = [[f"{number:0{width}}" for span, width in axis for number in span] for axis in axes]
        names += ("".join(map(str.__add__, literals, (*chosen, ""))) for chosen in product(*numbers))
    return names


def compress(names: Iterable[str]) -> str:
    terms: list[str] = []
    families: dict[tuple[str, int], set[int]] = defaultdict(set)
    for name in set(names):
        if match := _NUMBERED.fullmatch(name):
            families[match[1], len(match[2])].add(int(match[2]))
        else:
            terms.append(name)
    for (prefix, width), numbers in families.items():
        spans = []
        for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
            first, *rest = (f"{number:0{width}}" for _, number in run)
            spans.append(f"{first}-{rest[-1]}" if rest else first)
        terms.append(f"{prefix}[{','.join(spans)}]" if len(numbers) > 1 else prefix + spans[0])
    return ",".join(sorted(terms))


def _terms(hostlist: str) -> list[tuple[list[str], list[list[_Span]]]]:
    if _TERM.sub("", hostlist).strip(", \t\n"):
        raise BadInput(f"the brackets of the host list {hostlist!r:.60} do not pair up")
    terms = []
    for term in _TERM.findall(hostlist):
        pieces = _BRACKETS.split(term)
        literals, axes = pieces[::2], [[_span(text) for text in axis.split(",")] for axis in pieces[1::2]]
        digits = sum(max(max(width, len(str(span[-1]))) for span, width in axis) for axis in axes)
        if sum(map(len, literals)) + digits > _LONGEST_NAME:
            raise BadInput(f"{term!r:.60} makes a host name of over {_LONGEST_NAME} characters")
        terms.append((literals, axes))
    return terms


def _span(text: str) -> _Span:
    match = _RANGE.fullmatch(text.strip())
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise BadInput(f"{text!r:.60} in a host list is not a number or a rising range")
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])
