"""Read an exporter's page by its last one: from scrape to scrape, only the last word of each line changes.

`dcgm_exporter.py` reads the first page, and any that does not fit. A layout notes which line fills
which cell.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from math import inf, isfinite
from operator import itemgetter
from typing import Any

from pydantic import TypeAdapter, ValidationError

from heeler.events.dcgm_fields import CONVERSIONS, usual_name
from heeler.events.facts import Fact, Scrape
from heeler.events.hardware import Versions
from heeler.sources.nvidia import dcgm_exporter
from heeler.sources.reading import Reading

_MOST_BYTES = 4 * 1024 * 1024  # a page is read in one go, which holds up the collector's other work
_LEAST_BLANK = float(dcgm_exporter.LEAST_BLANK)
_NUMBERS = TypeAdapter(list[float])

_Column = tuple[float | None, ...]
_Picker = Callable[[Sequence[Any]], tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class PageLayout:
    format: str
    source: str
    splitter: re.Pattern[bytes]  # its groups are the text before a value, the value, and so on
    fingerprint: int  # of all but the values
    values: _Picker  # the groups that hold DCGM's, and not the exporter's own
    cells: _Picker  # the sample that fills each, a column at a time; -1 for none
    repeats: tuple[tuple[int, int], ...]  # a cell, and a further sample of it
    conversions: tuple[tuple[int, Callable[[float], float]], ...]  # the samples that are in another unit
    scrape: Scrape  # with no values
    versions: tuple[Versions, ...]
    limits: tuple[_Column | None, ...]  # of power, from which the versions come in part

    def read(self, page: bytes, reading: Reading) -> bool:
        """False, with `reading` untouched, if the page does not fit."""
        if len(page) > _MOST_BYTES or b"\r" in page:  # the reader takes that for the end of a line
            return False
        pieces = found.groups() if (found := self.splitter.fullmatch(page)) else ()
        if hash(pieces[::2]) != self.fingerprint:
            return False
        try:
            numbers = _numbers(self.values(pieces))
        except ValueError:
            return False
        fields = self._fields(numbers)
        if tuple(map(fields.get, dcgm_exporter.POWER_LIMITS)) != self.limits:
            return False
        reading.format, reading.source, reading.records = self.format, self.source, len(numbers)
        reading.observe(self.scrape.model_copy(update={"fields": fields}))
        for versions in self.versions:
            reading.observe(versions)
        return True

    def _fields(self, numbers: list[float]) -> dict[str, _Column]:
        samples: list[float | None] = [*numbers, None]
        large = filter(_LEAST_BLANK.__le__, numbers)  # such as the energy counters
        if not isfinite(sum(numbers)) or any(map(dcgm_exporter.is_blank, large)):
            samples[:-1] = [
                one if -inf < one < _LEAST_BLANK or not dcgm_exporter.is_blank(one) else None
                for one in numbers
            ]
        for sample, convert in self.conversions:
            if (value := samples[sample]) is not None:
                samples[sample] = convert(value)
        cells = list(self.cells(samples))
        for cell, sample in self.repeats:
            cells[cell] = max(
                (one for one in (cells[cell], samples[sample]) if one is not None), default=None
            )
        columns = zip(*[iter(cells)] * len(self.scrape.gpus), strict=True)
        return dict(zip(self.scrape.fields, columns, strict=True))


def _numbers(words: Sequence[bytes]) -> list[float]:
    """Most pages' values make a JSON array, which is faster to read than each value. `+Inf` is not JSON."""
    with suppress(ValidationError):
        numbers = _NUMBERS.validate_json(b"[%b]" % b",".join(words), strict=True)
        if len(numbers) == len(words):  # else a word has a comma in it
            return numbers
    return list(map(float, words))


def learn_layout(page: bytes, reading: Reading) -> PageLayout | None:
    """The layout of a page that has been read. None unless that was one node's scrape, undated and whole."""
    facts = _facts(reading)
    scrape, versions = next(iter(facts), None), tuple(fact for fact in facts if isinstance(fact, Versions))
    if (
        not (isinstance(scrape, Scrape) and reading.format == "dcgm-exporter" and len(page) <= _MOST_BYTES)
        or len(facts) > 1 + len(versions)
        or any((reading.skipped, reading.problem, reading.observations[0].time))
    ):
        return None
    try:
        samples, (between, places) = dict(_samples(page, scrape)), _cut(page)
        values = tuple(map(places.__getitem__, samples))
    except (ValueError, KeyError):  # it needed decoding, or mending, before it could be read
        return None
    cells, repeats = [-1] * (len(scrape.fields) * len(scrape.gpus)), []
    if min(len(values), len(cells)) < 2:  # itemgetter with one index gives no tuple
        return None
    for sample, (_, cell) in enumerate(samples.values()):
        if cell is not None and cells[cell] < 0:
            cells[cell] = sample
        elif cell is not None:
            repeats.append((cell, sample))
    layout = PageLayout(
        reading.format,
        reading.source,
        _splitter(tuple(map(len, between))),
        hash(between),
        _picker(values),
        _picker(tuple(cells)),
        tuple(repeats),
        tuple((n, CONVERSIONS[name]) for n, (name, _) in enumerate(samples.values()) if name in CONVERSIONS),
        scrape.model_copy(update={"fields": dict.fromkeys(map(sys.intern, scrape.fields), ())}),
        versions,
        tuple(map(scrape.fields.get, dcgm_exporter.POWER_LIMITS)),
    )
    proof = Reading(reading.path, reading.context)
    fits = layout.read(page, proof) and (_facts(proof), proof.records) == (facts, reading.records)
    return layout if fits else None


def _cut(page: bytes) -> tuple[tuple[bytes, ...], dict[int, int]]:
    """The pieces of the page between its values; and, by line, the group that will hold each value."""
    pieces, places = [b""], {}
    for number, line in enumerate(page.splitlines(keepends=True)):
        if b" " in line and not line.startswith(b"#"):
            places[number] = 2 * len(pieces) - 1
            pieces[-1] += line[: line.rfind(b" ") + 1]
            pieces.append(b"\n" * line.endswith(b"\n"))
        else:
            pieces[-1] += line
    return tuple(pieces), places


@lru_cache(maxsize=256)
def _splitter(lengths: tuple[int, ...]) -> re.Pattern[bytes]:
    """It steps over each piece by its length, which takes a third of the time of a split into lines."""
    return re.compile(rb"([^ \n]*+)".join(b"(.{%d})" % length for length in lengths), re.DOTALL)


@lru_cache(maxsize=256)  # nodes with the same layout share a picker
def _picker(places: tuple[int, ...]) -> _Picker:
    return itemgetter(*places)


def _samples(page: bytes, scrape: Scrape) -> Iterator[tuple[int, tuple[str, int | None]]]:
    """Each sample's line, with its name, and its cell if it is about a GPU."""
    starts = {name: column * len(scrape.gpus) for column, name in enumerate(scrape.fields)}
    rows = {gpu.index: row for row, gpu in enumerate(scrape.gpus)}
    for number, line in enumerate(page.decode().split("\n")):
        if line.lstrip().startswith("DCGM_"):
            name, series, _, _ = dcgm_exporter.sample(line)
            yield number, (name, starts[usual_name(name)] + rows[series.gpu.index] if series.gpu else None)


def _facts(reading: Reading) -> list[Fact]:
    return [observation.fact for observation in reading.observations]
