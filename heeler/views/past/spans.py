"""Stretches of time, and the little arithmetic that accounts need of them."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from heeler.errors import BadInput

EVER = datetime(3000, 1, 1, tzinfo=UTC)  # the end of what has not ended


class Span(NamedTuple):
    start: datetime
    end: datetime

    @property
    def hours(self) -> float:
        return max((self.end - self.start).total_seconds(), 0) / 3600

    def within(self, other: "Span") -> "Span":
        """The overlap of two spans. It has no hours if they do not meet."""
        return Span(max(self.start, other.start), min(self.end, other.end))

    def holds(self, time: datetime) -> bool:
        return self.start <= time <= self.end

    def without(self, others: Sequence["Span"]) -> Iterator["Span"]:
        """The parts of the span outside the others.

        `others` are in order and apart, as `joined` gives them.
        """
        start = self.start
        for index in range(bisect_right(others, start, key=lambda other: other.end), len(others)):
            if others[index].start >= self.end:
                break
            if others[index].start > start:
                yield Span(start, others[index].start)
            start = others[index].end
        if start < self.end:
            yield Span(start, self.end)


def joined(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for span in sorted(span for span in spans if span.hours):
        if result and span.start <= result[-1].end:
            result[-1] = Span(result[-1].start, max(span.end, result[-1].end))
        else:
            result.append(span)
    return result


def month_span(month: str) -> Span:
    """A calendar month in UTC."""
    if not re.fullmatch(r"2[0-9]{3}-(0[1-9]|1[0-2])", month):
        raise BadInput(f"{month!r:.60} is not a month such as 2026-03")
    start = datetime(int(month[:4]), int(month[5:]), 1, tzinfo=UTC)
    return Span(start, (start + timedelta(days=31)).replace(day=1))
