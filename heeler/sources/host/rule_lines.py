"""Put a log's lines to the rules, and keep those that a rule takes or that look like errors."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

from heeler.errors import BadInput
from heeler.events.component import Component, job_component, node_component
from heeler.events.facts import Message
from heeler.events.record import UNKNOWN, plain
from heeler.policies.rules import templates
from heeler.policies.rules.engine import LONGEST_LINE, Hit, RuleSet
from heeler.policies.rules.rule import HARMLESS, Log
from heeler.sources.host import kernel_line
from heeler.sources.host.kernel_line import Front, KernelLine
from heeler.sources.host.storms import Run, Storms
from heeler.sources.input.secrets import without_secrets
from heeler.sources.reading import Observation, Reading
from heeler.topology import hostlist

STORM = 5000  # lines of faults in one input, after which those that are alike are folded
_MOST_TEMPLATES = 50_000  # in one input, counted once for each host
_MOST_NODES = 20_000  # that one line names
_TRACE_ENDS = re.compile(r"INFO: task |BUG: |</TASK>|---\[ end ")
_FRAME = re.compile(r"(?<!\?) [\w.]+\+0x[0-9a-f]+/0x[0-9a-f]+ \[(\w+)")  # the kernel marks a guess with `?`
_JOB_FORMATS = ("nccl", "vllm")
_NO_FIRMWARE = "No firmware image found"


@dataclass(frozen=True)
class Verdict:
    """What a line is: a rule's, or else an error that no rule knows."""

    log: Log
    text: str
    hit: Hit | None

    @property
    def needs_context(self) -> bool:
        return self.hit is not None and (self.hit.rule.heads_trace or self.hit.rule.finding == "init_failed")

    @property
    def is_harmless(self) -> bool:
        return self.hit is not None and self.hit.rule.fault == HARMLESS

    @cached_property
    def likeness(self) -> Hashable:
        """Equal for the lines that one message can stand for."""
        if self.hit is None:
            return self.log, templates.template_of(self.text)
        return self.hit.name, *(value for group, value in self.hit.groups.items() if group != "count")

    @property
    def description(self) -> str:
        if self.hit is None:
            return f"no rule: {templates.template_of(self.text)}"
        return f"rule {self.hit.name}: {self.hit.rule.fault or self.hit.rule.finding}"


def judge(rules: RuleSet, logs: tuple[Log, ...], message: str) -> Verdict | None:
    """The first of `logs` in which a rule takes the line. With none, an error is the first log's."""
    text = plain(message, LONGEST_LINE)
    for log in logs:
        if hit := rules.hit(log, text):
            return Verdict(log, text, hit)
    return Verdict(logs[0], text, None) if logs[0] != "job" and templates.is_error(text) else None


def logs_of(
    front: Front, line: str, before: Callable[[], str], reading: Reading, among_other_text: bool
) -> tuple[Log, ...]:
    """The logs whose rules a line is put to. What a tenant or a program writes is never the kernel's."""
    if reading.context.job or (front.writer == "unknown" and reading.format in _JOB_FORMATS):
        return ("job",)
    is_indented = line[:1].isspace()
    if among_other_text and (is_indented or front.writer == "unknown"):
        return ()
    if front.writer == "program" or (is_indented and _ends_with_a_programs(before())):
        return ("program",)
    if front.writer == "kernel":
        return ("kernel", "program")
    return ("kernel", "tool", "job") if reading.format == "kernel" else ("tool", "kernel", "job")


def _ends_with_a_programs(text: str) -> bool:
    """Whether the last line that is not indented is a program's. The journal indents its later lines."""
    last = next((line for line in reversed(text.split("\n")) if line[:1].strip()), "")
    return kernel_line.split(last).writer == "program"


def in_context(verdict: Verdict, rules: RuleSet, before: str, after: str) -> Verdict:
    """The verdict on a line that the text around it explains."""
    if verdict.hit and verdict.hit.rule.heads_trace:
        trace = _TRACE_ENDS.split(after, maxsplit=1)[0]
        modules = " ".join(dict.fromkeys(_FRAME.findall(trace)))
        added = modules and f" [in {modules[:200]}]"
    else:
        has_no_firmware = _NO_FIRMWARE in before.rpartition("RmInitAdapter failed")[2]
        added = f" {_NO_FIRMWARE}" if has_no_firmware else ""
    return (added and judge(rules, (verdict.log,), verdict.text + added)) or verdict


class RuleLines:
    def __init__(self, reading: Reading, add: Callable[[Message, KernelLine, str], Observation]) -> None:
        self._reading, self._add = reading, add
        own = "program" if reading.source in ("kernel", UNKNOWN) else reading.source
        self._sources = {"kernel": "kernel", "program": "program", "tool": own, "job": "tenant"}
        self._taken, self._unknown = Storms(reading.context, after=STORM), Storms(reading.context)

    def keep(self, verdict: Verdict, line: KernelLine) -> Run | None:
        """Returns the run that the line has lengthened, if a repeat of the line would do just the same."""
        node = self._reading.context.host(line.host)
        if verdict.log == "kernel":
            self._reading.logged_by.add(node)
        if verdict.hit is None:
            return self._keep_unknown(verdict, line, node)
        hit = verdict.hit
        if run := self._taken.extend(node, verdict.likeness, line, hit.errors):
            return run if hit.errors == 1 else None
        self._keep_taken(verdict, hit, line, node)
        return None

    def end_storms(self, node: str) -> None:
        self._taken.end(node)

    def finish(self) -> None:
        self._taken.finish()
        self._unknown.finish()

    def _keep_taken(self, verdict: Verdict, hit: Hit, line: KernelLine, node: str) -> None:
        if hit.rule.ends:
            self.end_storms(node)
        for writer in self._writers(verdict, hit, node):
            message = hit.message(verdict.log, _without_secrets(verdict), writer)
            observation = self._observe(message, verdict, line, node)
            if not hit.rule.ends and "host" not in hit.groups:
                self._taken.start(node, verdict.likeness, line, observation, hit.errors)

    def _keep_unknown(self, verdict: Verdict, line: KernelLine, node: str) -> Run | None:
        if run := self._unknown.extend(node, verdict.likeness, line):
            return run
        if self._unknown.size >= _MOST_TEMPLATES:
            verdict = Verdict(verdict.log, templates.OVERFLOW, None)
        if not self._unknown.extend(node, verdict.likeness, line):
            message = Message(
                kind=verdict.log, component=node_component(node), text=_without_secrets(verdict)
            )
            self._unknown.start(node, verdict.likeness, line, self._observe(message, verdict, line, node))
        return None

    def _observe(self, message: Message, verdict: Verdict, line: KernelLine, node: str) -> Observation:
        observation = self._add(message, line, node)
        observation.source = self._sources[verdict.log]
        return observation

    def _writers(self, verdict: Verdict, hit: Hit, node: str) -> list[Component]:
        """Whom the line is about: the hosts that it names, or else the job or the node that logged it."""
        job = self._reading.context.job or self._reading.context.fallback_job
        if verdict.log == "job" and (job or node == UNKNOWN):
            return [job_component(job or UNKNOWN)]
        if (hosts := hit.groups.get("host")) is None:
            return [node_component(node)]
        if hostlist.count(hosts) > _MOST_NODES:
            raise BadInput(f"it names over {_MOST_NODES:,} nodes")
        return [node_component(host) for host in hostlist.expand(hosts)]


def _without_secrets(verdict: Verdict) -> str:
    return verdict.text if verdict.log == "kernel" else without_secrets(verdict.text)[:LONGEST_LINE]
