"""Find the rule that takes a line, and make a message of the line."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from heeler.events.component import Component, is_address, pci_address
from heeler.events.facts import Message
from heeler.events.record import plain
from heeler.policies.rules.phrases import PhraseSearch
from heeler.policies.rules.rule import HARMLESS, Rule
from heeler.policies.rules.templates import ERROR_WORDS, holds_error_word

LONGEST_LINE = 1000  # characters that a rule sees
_REMEMBERED = 4096  # lines, since a sick machine repeats itself


class Hit(NamedTuple):
    name: str  # the rule's
    rule: Rule
    groups: Mapping[str, str]

    @property
    def sensor(self) -> str:
        """What the node shares with others, such as a server, and then the piece of it that is meant."""
        named = (plain(self.groups.get(group, ""), 200).replace(" ", "_") for group in ("shared", "target"))
        return " ".join(named).rstrip()

    @property
    def errors(self) -> int:
        return self._number("count") or 1

    def message(self, log: str, line: str, writer: Component) -> Message:
        """`writer` is the node or the job whose log it is."""
        return Message(
            kind=self.rule.finding or log,
            code=self._number("code"),
            component=self._part(writer),
            text=line,
            sensor=self.sensor,
            count=self.errors,
            withdrawn=self.rule.ends,
        )

    def _part(self, writer: Component) -> Component:
        name = plain(self.groups.get("address") or self.groups.get("device", ""), 253)
        if not name or writer.node is None:
            return writer
        id = pci_address(name) if is_address(name) else name
        return Component(type=self.rule.part, node=writer.node, id=id)

    def _number(self, group: str) -> int | None:
        text = self.groups.get(group, "")
        return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None


def shared_name(sensor: str) -> str:
    """The value of a rule's group `shared`, from the finding's sensor."""
    return sensor.partition(" ")[0]


class RuleSet:
    """Rules in order. A line is put only to the rules whose phrases it holds, so more rules cost little."""

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self.rules = rules
        self._in_order = list(rules.items())
        self.hit = lru_cache(_REMEMBERED)(self._hit)

    def __reduce__(self) -> tuple[type["RuleSet"], tuple[Mapping[str, Rule]]]:
        return RuleSet, (self.rules,)

    @cached_property
    def phrases(self) -> frozenset[str] | None:
        """A line with none of these shows no fault and is no error. None if every line must be tried."""
        needed = [rule.match.phrases for rule in self.rules.values() if rule.fault != HARMLESS]
        others = (phrase for phrases in needed for phrase in phrases if not holds_error_word(phrase))
        return frozenset([*ERROR_WORDS, *others]) if all(needed) else None

    def _hit(self, log: str, line: str) -> Hit | None:
        """The first rule that takes a line of that log."""
        numbers = (number for phrase in ("", *self._search.found(line)) for number in self._by_phrase[phrase])
        for name, rule in map(self._in_order.__getitem__, sorted(set(numbers))):
            if rule.reads(log) and (groups := rule.groups_in(line)) is not None:
                return Hit(name, rule, groups)
        return None

    @cached_property
    def _by_phrase(self) -> dict[str, list[int]]:
        """The rules that need each phrase. Those that need none are under the empty phrase."""
        numbers: dict[str, list[int]] = defaultdict(list, {"": []})
        for number, rule in enumerate(self.rules.values()):
            for phrase in rule.match.phrases or [""]:
                numbers[phrase].append(number)
        return dict(numbers)

    @cached_property
    def _search(self) -> PhraseSearch:
        return PhraseSearch(filter(None, self._by_phrase))
