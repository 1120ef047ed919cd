"""Regular expressions from the settings. None of them can stall the service."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from math import inf
from re import _parser  # type: ignore[attr-defined]
from typing import Any, Self

import re2
from pydantic_core import CoreSchema, core_schema

from heeler.policies.rules.templates import holds_error_word

_PATIENCE = 0.05  # seconds, for a pattern that RE2 cannot run
_SHORTEST_PHRASE = 3
_ONLY_IN_RE2 = re.compile(r"\[:|\\[pPQzC]|\(\?<\w|\(\?U|\{,")  # Python would misread these
_QUIET = re2.Options()
_QUIET.log_errors = False


class Pattern:
    """RE2 runs it, in linear time. One that looks around or refers back runs under a time limit instead."""

    def __init__(self, text: str) -> None:
        self.text = text
        if re.search(r"\{\d*,?\d{10}", text):  # RE2 would take it for text
            raise ValueError("it is not a valid regular expression: a number of repeats is too large")
        try:
            self._compiled, self.is_linear = re2.compile(text.encode(), _QUIET), True
        except re2.error:
            self._compiled, self.is_linear = _backtracking(text), False

    def search(self, text: str) -> dict[str, str] | None:
        """The named groups that matched, or None if the pattern did not."""
        if self.is_linear:
            found = self._compiled.search(text.encode(errors="replace"))
            groups = found.groupdict().items() if found else ()
            named = {name.decode(): value.decode(errors="replace") for name, value in groups if value}
            return named if found else None
        try:
            return {} if self._compiled.search(text, timeout=_PATIENCE) else None
        except TimeoutError:
            return None

    def matches(self, text: str) -> bool:
        return self.search(text) is not None

    @cached_property
    def phrases(self) -> frozenset[str]:
        """Every match holds one of these, in some case. Empty if no such phrases can be told."""
        try:
            return frozenset() if _ONLY_IN_RE2.search(self.text) else _needed(_parser.parse(self.text))
        except (re.error, OverflowError, RecursionError):
            return frozenset()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            _validated,
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda pattern: pattern.text, return_schema=core_schema.str_schema()
            ),
        )


def _validated(given: object) -> Pattern:
    if not isinstance(given, str | Pattern):
        raise ValueError("it must be a regular expression, in quotes")
    return _compiled(given) if isinstance(given, str) else given


@lru_cache(maxsize=8192)
def _compiled(text: str) -> Pattern:
    return Pattern(text)


def _backtracking(text: str) -> Any:
    import regex

    try:
        re.compile(text)
        return regex.compile(text)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a valid regular expression: {error}") from None


def _needed(sequence: Any) -> frozenset[str]:
    """Of the sets of phrases that a parsed pattern needs, the one that is likely to add the fewest lines."""
    usable = (one for one in _choices(sequence) if min(map(len, one), default=0) >= _SHORTEST_PHRASE)
    return max(
        usable, key=lambda phrases: (min(map(_rarity, phrases)), min(map(len, phrases))), default=frozenset()
    )


def _rarity(phrase: str) -> float:
    """A line with a word for an error is looked at anyway. A driver's name starts many healthy lines."""
    return inf if holds_error_word(phrase) else len(phrase) * len(phrase.split())


def _choices(sequence: Any) -> Iterator[frozenset[str]]:
    run = ""
    for operator, operand in sequence:
        if operator.name == "LITERAL" and 32 <= operand < 127:
            run += chr(operand).lower()
            continue
        yield frozenset([run])
        run = ""
        if operator.name == "SUBPATTERN" or (operator.name.endswith("_REPEAT") and operand[0] > 0):
            yield _needed(operand[-1])
        elif operator.name == "BRANCH" and all(branches := [_needed(branch) for branch in operand[1]]):
            yield frozenset().union(*branches)
    yield frozenset([run])
