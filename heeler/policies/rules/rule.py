"""One log rule, as a row of data."""

from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from heeler.events.record import Name
from heeler.policies.rules.patterns import Pattern
from heeler.settings.section import Section

Log = Literal["kernel", "program", "tool", "job"]
LOGS: tuple[Log, ...] = get_args(Log)
PROGRESS = ("step", "pause")  # what a job's line may be besides a fault
HARMLESS = "harmless"  # the fault of the lines that are not worth a finding


class Rule(Section):
    # `program`: any program's line, also in syslog or the journal, where any user can write one. `tool`: only
    # a line of a program's own log file or output. `job`: a job's output.
    logs: tuple[Log, ...] = Field(default=("kernel",), min_length=1)
    match: Pattern  # a regular expression that the line must contain, after its stamp and host
    unless: Pattern | None = None  # a regular expression that the line must not contain
    fault: Name | None = None  # the row of the catalogue that the line shows
    # In place of `fault`, a kind of finding for the catalogue to classify; or a job's `step` or `pause`.
    finding: Name | None = None
    part: Name = "device"  # the type of the part that the group `address` or `device` names
    ends: bool = False  # the line says that the fault is over
    # The line heads a call trace. Rules see it again with the trace's modules added, as `[in nvidia nfs]`.
    heads_trace: bool = False
    examples: tuple[str, ...] = Field(default=(), exclude=True)  # lines that it must take
    not_examples: tuple[str, ...] = Field(default=(), exclude=True)  # lines that it must not take

    @model_validator(mode="after")
    def _can_fire(self) -> Self:
        if (self.fault is None) == (self.finding is None):
            raise ValueError("a rule needs a fault or a finding, and not both")
        if not self.match.is_linear or (self.unless and not self.unless.is_linear):
            raise ValueError("a log rule's pattern must be RE2's, which cannot look around: use `unless`")
        if self.finding in PROGRESS and self.logs != ("job",):
            raise ValueError(f'a rule for a {self.finding} needs logs = ["job"]')
        if self.finding == "step" and "<step>" not in self.match.text:
            raise ValueError("a rule for a step needs the group (?P<step>...)")
        if self.match.matches(""):
            raise ValueError("its pattern matches every line")
        for line in self.examples:
            if self.groups_in(line) is None:
                raise ValueError(f"it does not match its example {line!r:.200}")
        for line in self.not_examples:
            if self.groups_in(line) is not None:
                raise ValueError(f"it matches {line!r:.200}, which is among its not_examples")
        return self

    def groups_in(self, line: str) -> dict[str, str] | None:
        """The pattern's named groups, or None if the rule does not take the line."""
        groups = self.match.search(line)
        return None if groups is None or (self.unless and self.unless.matches(line)) else groups

    def reads(self, log: str) -> bool:
        return log in self.logs or (log == "tool" and "program" in self.logs)
