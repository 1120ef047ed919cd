"""Logs: dmesg, /dev/kmsg, the journal, syslog, pstore and programs' own files.

Xids, boots and versions are read here. Every other line is put to the log rules.
"""

import re
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache, partial

from heeler.errors import explain
from heeler.events.facts import Boot, Fact, Message
from heeler.events.hardware import Versions
from heeler.policies.rules.engine import RuleSet
from heeler.policies.rules.phrases import PhraseSearch
from heeler.policies.rules.rule import PROGRESS
from heeler.sources.host import kernel_line, rule_lines
from heeler.sources.host.kernel_line import KernelLine
from heeler.sources.host.storms import PAUSE, Repeats, Run, Storms
from heeler.sources.input import normalise
from heeler.sources.input.document import Block
from heeler.sources.input.line_search import lines_with
from heeler.sources.nvidia import xid
from heeler.sources.reading import BAD_RECORD, Context, Observation, Reading
from heeler.sources.workload import nccl_log
from heeler.sources.workload.step_lines import StepLines

_MARKS = (*xid.MARKS, "Linux version ", "DMI: ", "-- Boot ", "-- Reboot --")
_HAS_MARK = re.compile("|".join(map(re.escape, _MARKS))).search
_IS_NCCLS = re.compile("|".join(map(re.escape, nccl_log.MARKS))).search
_LOG_FORMATS = ("kernel", "log", "fabric-manager", "slurm-log", "job-output")
_BOOT = re.compile(r"Linux version \d")
_VERSION = re.compile(
    r"Linux version (?P<kernel>\d\S*) |DMI: .*, BIOS (?P<bios>\S+) "
    r"|NVRM: loading NVIDIA .*? (?P<driver>\d+\.\d+(?:\.\d+)?) "
)
_BOOT_MARKER = re.compile(r"-- (?:Boot [0-9a-f]+|Reboot) --")
_A_SECOND_ON = re.compile(r"\[ *[1-9]\d*\.\d+\]|^\d+,\d+,\d{7,},", re.MULTILINE)
_LOOK_BACK = 16 * 1024  # characters searched for the stamp that an unstamped line shares
_REMEMBERED = 32_768  # verdicts on lines, since a log repeats itself
_TRACE = 8192  # characters searched for the call trace that follows a line
_REBOOT_SECONDS = 60  # a log in seconds since boot does not say how long the node was down


def recognises(text: str) -> bool:
    sample = [line for line in text[:65536].split("\n")[:200] if line.strip()]
    return (
        "NVRM: " in text
        or "SXid (PCI" in text
        or ": AER: " in text
        or sum(map(kernel_line.looks_like_one, sample)) * 2 > len(sample)
    )


def recognises_a_programs(text: str, context: Context) -> bool:
    """Whether it is a job's output, or most of its lines have stamps, or a rule takes one of them."""
    sample = [line for line in text[:65536].split("\n")[:200] if line.strip()]
    if context.job or sum(map(kernel_line.is_stamped, sample)) * 2 > len(sample):
        return "\N{REPLACEMENT CHARACTER}" not in text[:1024]
    rules = context.catalogue().rules
    messages = (kernel_line.split(text[start:end]).message for start, end in lines_with(_search(rules), text))
    verdicts = (rule_lines.judge(rules, ("kernel", "tool", "job"), message) for message in messages)
    return any(verdict and verdict.hit and not verdict.is_harmless for verdict in verdicts)


@lru_cache(maxsize=4)
def _search(rules: RuleSet) -> PhraseSearch | None:
    return PhraseSearch([*_MARKS, *nccl_log.MARKS, *rules.phrases]) if rules.phrases else None


@dataclass
class _Host:
    """One host's place in a log that is stamped in seconds since boot, perhaps over several boots."""

    booted: float = 0  # seconds from the first boot to the present one
    uptime: float = 0
    relative: list[tuple[Observation, float]] = field(default_factory=list)
    boots: list[Observation] = field(default_factory=list)  # with a date, and not yet followed by another

    def reach(self, line: KernelLine) -> None:
        """Move its clock to a line."""
        self.uptime = max(self.uptime, line.uptime or 0)
        # A clock that is set back during boot must not make the boot seem to follow, and so clear, a fault.
        for boot in self.boots:
            if line.time and boot.time and line.time < boot.time:
                boot.time = line.time - timedelta(microseconds=1)


class KernelLog:
    def __init__(self, reading: Reading, among_other_text: bool = False) -> None:
        self._reading, self._strict = reading, among_other_text
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self._tail = ""
        self._offset = self._searched = 0  # in the whole log: of the block, and of the last look back
        self._stamped: tuple[int, KernelLine] | None = None  # what that found, and where
        self._young: deque[tuple[int, Observation]] = deque()  # undated boots, each with where it ends
        self._catalogue = reading.context.catalogue()
        self._rules = self._catalogue.rules
        self._judge = lru_cache(_REMEMBERED)(partial(rule_lines.judge, self._rules))
        self._plain_xid = lru_cache(_REMEMBERED)(partial(self._catalogue.classify, "xid", text=""))
        self._needs_text = lru_cache(_REMEMBERED)(self._catalogue.needs_text)
        self.saw_nccl = False  # in the last block, which spares most blocks a second search
        self._repeats = Repeats()
        self._xids = Storms(reading.context, after=rule_lines.STORM, pause=PAUSE)
        self._steps = StepLines(reading)
        self._rule_lines = rule_lines.RuleLines(reading, self._add)

    def read(self, block: Block) -> None:
        reading, text = self._reading, block.text
        self.saw_nccl = False
        is_repeat, on_line = self._repeats.absorb, reading.context.on_line
        for start, end in lines_with(_search(self._rules), text):
            line = text[start:end]
            if not on_line and is_repeat(line):
                continue
            try:  # as `reading.record` does, but only a bad line is worth counting lines for
                taken_by = self._take(text, start, end)
            except BAD_RECORD as error:
                reading.reject(block.line_at(start), explain(error), line.rstrip())
                continue
            reading.records += taken_by is not None
            if taken_by and on_line:
                described = taken_by if isinstance(taken_by, str) else taken_by.description
                on_line(reading.path, block.line_at(start), line, described)
        self._tell_boots_apart(text)
        if not self._strict or self._hosts:
            self._pass(self._last_stamped(text, len(text)))
        self._tail = self._before(text, len(text), _LOOK_BACK)
        self._offset += len(text)

    def finish(self) -> None:
        """Date the lines that are stamped in seconds since boot, back from the last."""
        self._rule_lines.finish()
        self._xids.finish()
        self._steps.finish()
        for host in self._hosts.values():
            for observation, elapsed in host.relative:
                observation.age = host.booted + host.uptime - elapsed

    def _take(self, text: str, start: int, end: int) -> rule_lines.Verdict | str | None:
        """Read one line. Returns what took it, if anything did."""
        line, reading = text[start:end], self._reading
        has_mark = "Xid (" in line or _HAS_MARK(line)
        if (
            has_mark
            and (not self._strict or kernel_line.is_the_drivers(line))
            and self._read_line(text, start, end)
        ):
            return "the reader of Xids, boots and versions"
        is_nccls = _IS_NCCLS(line)
        self.saw_nccl |= bool(is_nccls)
        front, before = kernel_line.split(line), partial(self._before, text, start, _LOOK_BACK)
        logs = rule_lines.logs_of(front, line, before, reading, self._strict)
        verdict, run = self._judge(logs, front.message) if logs else None, None
        if verdict and not verdict.hit and front.writer == "unknown" and reading.format not in _LOG_FORMATS:
            return None  # a row of a table or of a report is not an error line
        if is_nccls and not (verdict and verdict.hit):
            return "the reader of NCCL's lines"
        if verdict and verdict.hit and verdict.hit.rule.finding in PROGRESS:
            self._steps.keep(verdict.hit, line)
            return verdict
        if verdict and not verdict.is_harmless:
            dated = self._with_a_stamp(front.dated(reading.context), text, start)
            if verdict.needs_context:
                verdict = rule_lines.in_context(
                    verdict, self._rules, before()[-600:], text[end : end + _TRACE]
                )
                self._rule_lines.keep(verdict, dated)
                return verdict
            if (run := self._rule_lines.keep(verdict, dated)) is None:
                return verdict
        if not has_mark and not is_nccls:
            self._repeats.note(line, run)
        return verdict

    def _with_a_stamp(self, line: KernelLine, text: str, start: int) -> KernelLine:
        if line.time is None and line.uptime is None and (stamped := self._last_stamped(text, start)):
            return stamped._replace(message=line.message, host=line.host or stamped.host)
        return line

    def _read_line(self, text: str, start: int, end: int) -> bool:
        """Read a line that has one of the marks. False if it shows nothing."""
        context, before = self._reading.context, len(self._reading.observations)
        if _BOOT_MARKER.match(text, start):
            line = kernel_line.parse(text[end : text.find("\n", end) + 1], context)
            if line.time:
                node = context.host(line.host)
                self._add(Boot(node=node), line._replace(time=line.time - timedelta(microseconds=1)), node)
            return True
        line = self._with_a_stamp(kernel_line.parse(text[start:end], context), text, start)
        node = context.host(line.host)
        if coded := xid.coded(line.message, node):
            runs = [self._add_xid(message, line, node) for message in coded]
            if len(runs) == 1 and runs[0]:
                self._repeats.note(text[start:end], runs[0])
        else:
            self._read_rarer(line, node, text, start, end)
        self._reading.logged_by.add(node)
        return bool(coded) or len(self._reading.observations) > before

    def _add_xid(self, message: Message, line: KernelLine, node: str) -> Run | None:
        """In a storm, the Xids of one GPU that mean the same are folded. Returns the longer run."""
        is_plain = message.kind == "xid" and not self._needs_text(message.code)
        fault = (
            self._plain_xid(message.code)
            if is_plain
            else self._catalogue.classify(message.kind, message.code, message.text)
        )
        key = message.component.id, message.code, fault
        if self._catalogue[fault].withdraws:
            self._xids.end(node)
            self._add(message, line, node)
        elif run := self._xids.extend(node, key, line):
            return run
        else:
            self._xids.start(node, key, line, self._add(message, line, node))
        return None

    def _read_rarer(self, line: KernelLine, node: str, text: str, start: int, end: int) -> None:
        if _BOOT.match(line.message):
            self._pass(self._last_stamped(text, start))
            observation = self._add(Boot(node=node, guessed=line.time is None), line, node)
            if line.time is None:
                self._young.append((self._offset + end, observation))
        if (said := _VERSION.match(line.message)) and (
            versions := normalise.versions({name: [value] for name, value in said.groupdict().items()})
        ):
            self._add(Versions(node=node, source="kernel", versions=versions), line, node)
        if named := xid.gpu_named(line.message, node):
            self._add(named, line, node)
        if fallen := xid.off_bus(line.message, node, self._before(text, start, 600)):
            self._add(fallen, line, node)

    def _add(self, fact: Fact, line: KernelLine, node: str) -> Observation:
        host = self._hosts[node]
        observation = self._reading.observe(fact, line.time)
        if type(fact) is Boot:
            self._rule_lines.end_storms(node)
            self._xids.end(node)
        if line.time is None and line.uptime is not None:
            if isinstance(fact, Boot) and host.uptime > line.uptime:
                host.booted, host.uptime = host.booted + host.uptime + _REBOOT_SECONDS, 0
            observation.stamp = f"{line.uptime:.6f}"
            host.relative.append((observation, host.booted + line.uptime))
        elif line.time and isinstance(fact, Boot):
            host.boots = [observation]
        host.reach(line)
        return observation

    def _pass(self, line: KernelLine | None) -> None:
        if line:
            self._hosts[self._reading.context.host(line.host)].reach(line)
            self._reading.saw(line.time)

    def _tell_boots_apart(self, text: str) -> None:
        """Give each undated boot a stamp of its own.

        Every boot is at 0.000000, but no two reach a second alike. That stamp may be in a later block.
        """
        later = None
        while self._young:
            start, boot = self._young[0]
            start = max(start - self._offset, 0)
            if not (later := later if later and later.start() >= start else _A_SECOND_ON.search(text, start)):
                return
            boot.stamp += later[0]
            self._young.popleft()

    def _before(self, text: str, start: int, most: int) -> str:
        return text[start - most : start] if start >= most else (self._tail + text[:start])[-most:]

    def _last_stamped(self, text: str, start: int) -> KernelLine | None:
        """The nearest line with a stamp ahead of `start`, which never goes back. No line is tried twice."""
        here = self._offset + start
        end = len(unseen := self._before(text, start, min(here - self._searched, _LOOK_BACK)))
        self._searched = here
        while end > 0:
            begin = unseen.rfind("\n", 0, end - 1) + 1
            if begin == 0 and len(unseen) == _LOOK_BACK:  # only the end of a line
                break
            with suppress(ValueError):
                line = kernel_line.parse(unseen[begin:end].rstrip("\n"), self._reading.context)
                if line.time or line.uptime is not None:
                    self._stamped = here - len(unseen) + begin, line
                    break
            end = begin
        return self._stamped[1] if self._stamped and here - self._stamped[0] < _LOOK_BACK else None
