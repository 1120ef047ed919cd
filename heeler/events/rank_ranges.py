"""A set of ranks as text, such as `0-132,134-511`, which keeps the largest jobs within one record."""

from collections.abc import Iterable
from itertools import groupby
from typing import Annotated

from pydantic import StringConstraints

MOST_RANKS = 1_000_000  # a number with more digits is not taken for a rank
RankRanges = Annotated[str, StringConstraints(pattern=r"^(?:[0-9]{1,6}(?:-[0-9]{1,6})?(?:,|$))*$")]


def pack(ranks: Iterable[int]) -> str:
    numbered = enumerate(sorted(set(ranks)))
    runs = ([rank for _, rank in run] for _, run in groupby(numbered, lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def unpack(*texts: str) -> set[int]:
    """The ranks that are in any of the texts."""
    ranks: set[int] = set()
    for part in filter(None, ",".join(texts).split(",")):
        first, _, last = part.partition("-")
        ranks.update(range(int(first), int(last or first) + 1))
    return ranks
