"""A job's output: which ranks raised an exception, timed out or ended, by Python, NCCL, torchrun and srun."""

import re
import signal
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from heeler.events import rank_ranges
from heeler.events.job_failures import EventKind, EvidenceLine
from heeler.events.record import UNKNOWN, plain
from heeler.policies.rules.phrases import PhraseSearch
from heeler.sources.input.document import Block
from heeler.sources.input.line_search import lines_with
from heeler.sources.input.secrets import without_secrets
from heeler.sources.reading import BAD_RECORD, Reading
from heeler.sources.workload import job_lines
from heeler.sources.workload.job_lines import Labels
from heeler.sources.workload.rank_events import Folded, RankEvents
from heeler.sources.workload.rank_hosts import HostCollector

_TRACEBACK = "Traceback (most recent call last)"
_LAUNCHERS = ("distributed/elastic", "distributed.elastic", "[launch.py:")
_SIGNS = (_TRACEBACK, "srun: error: ", "slurmstepd: error: ", " by GPU node-", *_LAUNCHERS)
_SEARCH = PhraseSearch([
    *_SIGNS, "error", "exception", "interrupt", "StopIteration", "what():", "NCCL WARN", "NCCL work",
    "work sequence id", "collective operation timeout", " nranks ", " OOB ", "Bootstrap", "host      : ",
    "rank      : ", "exitcode  : ", "Segmentation fault", "Killed  ", "Bus error",
])  # fmt: skip
_LONGEST = 2000  # characters of a line that are looked at
_SOON_AFTER = 200_000  # characters
_AT_THE_END = 2000  # an exception with no more characters after it than this has ended its job

_RANK_IN_NAME = re.compile(r"rank[-_.]?(\d{1,6})\D*$", re.ASCII)
_NAME = r"(?:[a-z_]\w*\.)*(?:\w*(?:Error|Exception)|KeyboardInterrupt|StopIteration)(?:: |:?$)"
_EXCEPTION = re.compile(rf"(?:^|[\])] )({_NAME}.*)")
_NATIVE = re.compile(r"(?:^ *what\(\):|watchdog thread terminated with exception:) +(.*)")
_ROCM = re.compile(r"((?:Memory access fault|HW Exception) by GPU node-.*)")  # its runtime then aborts
_WORKER = re.compile(r"\((?:VllmWorker rank=|Worker_TP)(\d{1,6})\b| TP(\d{1,6})\] \w+ hit an exception")
_WAITED = re.compile(r"Timeout\(ms\)=(\d{1,10})|Timed out waiting (\d{1,10})ms")
_GROUP_RANK = re.compile(r"\[Rank (\d{1,6})\]")
_WATCHDOG = re.compile(r"collective operation timeout|detected by watchdog at work|Timeout at NCCL work")
_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\d+)")
_WORK = re.compile(r"(?i)last enqueued (?:NCCL )?work: (\d{1,18}), last completed (?:NCCL )?work: (\d{1,18})")
_PORT_ERROR = re.compile(
    r"NET/IB ?: (?:(\w+):\d+ )?(?:Got (?:non-fatal )?async (?:error )?event|async fatal event)"
    r".{0,40}(?:port error|catastrophic|device fatal)"
)
_UNREACHABLE = re.compile(r"Got completion from peer ([\w.:-]+)<\d+> with (?:error |status=\w*?\(?)12\b")
_LOST_PEER = re.compile(
    r"Got completion |NET/OFI Request .* completed with error|Connection (?:closed|reset) by"
)
_SUMMARY = re.compile(r" *(host|rank|exitcode) +: ([\w.-]{1,253})(?: \((?:local_rank|pid): (\d{1,9})\))?")
_CLOSING = re.compile(r"Sending process (\d{1,9}) closing signal")
_TASKS = re.compile(r"srun: error: ([\w.-]{1,253}): tasks? ((?:\d{1,6}[-,])*\d{1,6}): (.+)")
_SHELL = re.compile(r"slurm_script: line \d+: +\d+ (Segmentation fault|Killed|Bus error)")
_EXIT_CODE = re.compile(r"Exited with exit code (\d{1,3})")
_CANCELLED = re.compile(r"\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED AT \S+ (?:DUE TO ([A-Z ]+))?")
_NODE_FAILED = re.compile(r"srun: error: Node failure on ([\w.-]{1,253})")
_OOM_KILL = re.compile(r"Detected \d+ oom.kill event")

# Linux's numbers, as srun and the shell name them.
_SIGNALS = {
    "Illegal instruction": 4, "Aborted": 6, "Bus error": 7, "Floating point exception": 8, "Killed": 9,
    "Segmentation fault": 11, "Terminated": 15, "Force Terminated": 15,
}  # fmt: skip
_ENDINGS = {"TIME LIMIT": "timed_out", "PREEMPTION": "preempted"}
_BY_SIGNAL = 128  # a shell, or a handler, exits with this plus the signal's number


def recognises(text: str) -> bool:
    return any(sign in text for sign in _SIGNS)


class _Line(NamedTuple):
    number: int
    labels: Labels
    text: str


class JobOutput:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._job = reading, job_lines.job_of(reading.context)
        self._events, self._hosts = RankEvents(reading, self._job), HostCollector()
        in_name = _RANK_IN_NAME.search(reading.path.rpartition("/")[2])
        self._own_rank = int(in_name[1]) if in_name else None
        self._is_launched = False
        self._failed_worker: int | None = None  # vLLM's or SGLang's, whose traceback has begun
        self._tracebacks = 0  # those that have begun, and whose exception has yet to come
        self._summary: dict[int | None, tuple[str, int | None]] = {}  # by task, torchrun's last host and rank
        self._closed: set[tuple[int | None, int]] = set()  # the task and pid of each that torchrun ended
        self._is_cancelled = False  # since the last exception, so what is killed now is a victim
        self._stuck_at: dict[str, int] = {}  # by group, the work on which ranks timed out
        self._idle: list[tuple[str, int, Folded]] = []  # each rank that had no work, and its last
        self._last_error: tuple[Folded, int] | None = None  # and where in the input it ends
        self._length = 0
        self._failed_at: tuple[datetime, int] | None = None  # the failure's last stamp, and where that is

    def read(self, block: Block) -> None:
        for start, end in lines_with(_SEARCH, block.text):
            text, place = block.text[start : min(end, start + _LONGEST)].rstrip(), self._length + end
            line = _Line(block.line_at(start), job_lines.labels(text), text)
            self._take(line, place)
            with suppress(*BAD_RECORD):  # a line with a wrong stamp takes the next line's
                time = job_lines.time(text[: job_lines.STAMPED_WITHIN], self._reading.context)
                is_exit = "exitcode  : " in text or "srun: error: " in text
                if time := time or (self._recent_stamp(place) if is_exit else None):
                    self._date(time, place, is_failure="failed (exitcode" in text)
        self._length += len(block.text)

    def finish(self) -> None:
        if not self._length:
            return
        is_whole = not self._reading.context.is_piece
        # A launcher says when a rank has failed, and prints exceptions of its own that end nothing.
        if (
            is_whole
            and not self._is_launched
            and self._last_error
            and self._length - self._last_error[1] <= _AT_THE_END
        ):
            self._last_error[0].fatal = True
        for group, work, event in self._idle:
            if work < self._stuck_at.get(group, 0):
                self._events.add(event)
        time = self._recent_stamp(self._length)
        self._events.date(time)
        if self._events.finish() or self._job != UNKNOWN:
            self._pass_on_hosts(time)

    def _recent_stamp(self, place: int) -> datetime | None:
        """What a failed job prints last has no stamp, and comes soon after a line that has one."""
        return self._failed_at[0] if self._failed_at and place - self._failed_at[1] <= _SOON_AFTER else None

    def _date(self, time: datetime, place: int, is_failure: bool) -> None:
        if self._events.date(time) or is_failure:
            self._failed_at = time, place
            self._pass_on_hosts(time)

    def _pass_on_hosts(self, time: datetime | None) -> None:
        """This is done at each failure, since the job's next attempt may have other hosts."""
        if hosts := self._hosts.fact(self._job):
            self._reading.observe(hosts, time).source = "tenant"
            self._hosts = HostCollector()

    def _take(self, line: _Line, end: int) -> None:
        task, rank, teed, message = line.labels
        is_launchers = any(sign in message for sign in _LAUNCHERS)
        if not self._is_launched and (teed or is_launchers or (None not in (task, rank) and task != rank)):
            self._is_launched = self._hosts.launched = True
        if _TRACEBACK in message:
            self._tracebacks += 1
            worker = _WORKER.search(message)
            self._failed_worker = int(worker[1] or worker[2]) if worker else None
        elif " NCCL WARN " in message or " NCCL INFO " in message:
            self._take_nccls(line)
        elif _WATCHDOG.search(message) or "Received a dump signal" in message:
            self._take_watchdogs(line)
        elif summary := _SUMMARY.match(message):
            self._take_summary(line, *summary.groups())
        elif closing := _CLOSING.search(message):
            self._closed.add((task, int(closing[1])))
        elif "srun: " in message or "slurm" in message or "*** " in message:
            self._take_slurms(line)
        if found := _NATIVE.search(message) or _ROCM.search(message) or _EXCEPTION.search(message):
            self._take_exception(line, found, end)

    def _take_exception(self, line: _Line, found: re.Match[str], end: int) -> None:
        """A job may catch an exception, print it and go on. PyTorch labels only those that nothing caught."""
        is_uncaught = found.re in (_NATIVE, _ROCM) or (line.labels.rank is not None and found.start() == 0)
        if is_uncaught or self._tracebacks:
            if line.labels.rank is None and self._failed_worker is not None:
                line = line._replace(labels=line.labels._replace(rank=self._failed_worker))
                is_uncaught, self._failed_worker = True, None
            self._tracebacks, self._is_cancelled = max(self._tracebacks - 1, 0), False
            event = self._events.add(self._event("error", line, text=found[1], fatal=is_uncaught))
            self._last_error = event, end

    def _take_nccls(self, line: _Line) -> None:
        message = line.labels.message
        if host := job_lines.host(message):
            self._hosts.read_nccl(host, line.labels.task, message)
        if port := _PORT_ERROR.search(message):
            event = self._event("port_error", line, host, port[1] or "", fatal=False)
        elif peer := _UNREACHABLE.search(message):
            event = self._event("peer_unreachable", line, host, peer[1][:253])
        elif _LOST_PEER.search(message):
            event = self._event("lost_peer", line)
        else:
            return
        self._events.add(event)

    def _take_watchdogs(self, line: _Line) -> None:
        message = line.labels.message
        group, work = _GROUP.search(message), _WORK.search(message)
        name, enqueued, completed = (group[1], int(work[1]), int(work[2])) if group and work else ("", 0, 0)
        if _WATCHDOG.search(message) or enqueued > completed:
            event = self._event("timeout", line)
            # Before PyTorch 2.2 a line has only its rank within its group. `what()` repeats an earlier line.
            if not event.ranks and "what():" not in message and (old := _GROUP_RANK.search(message)):
                event.ranks, event.tasks = {int(old[1])}, set()
            self._events.add(event)
            self._stuck_at[name] = max(completed + 1, self._stuck_at.get(name, 0))
        elif name:
            self._reading.make_room(len(self._idle))
            self._idle.append((name, enqueued, self._event("idle", line)))

    def _take_summary(self, line: _Line, key: str, value: str, other: str | None) -> None:
        """Read one line of what torchrun prints about each rank that it saw fail, or ended."""
        task, self._hosts.launched = line.labels.task, True
        host, rank = self._summary.get(task, ("", None))
        is_number = len(value) <= 6 and value.removeprefix("-").isdecimal()
        if key == "host":
            self._summary[task] = value, None
        elif key == "rank" and host and is_number:
            self._summary[task] = host, abs(int(value))
            self._hosts.place_rank(host, abs(int(value)), min(int(other or 0), 999))
        elif key == "exitcode" and rank is not None and is_number:
            text = f"rank {rank} on {host}: {' '.join(line.labels.message.split())}"
            event = self._exit(line, host, int(value), (task, int(other or 0)) in self._closed, text)
            event.ranks, event.tasks = {rank}, set()
            self._events.add(event)

    def _take_slurms(self, line: _Line) -> None:
        message = line.labels.message
        if tasks := _TASKS.search(message):
            self._take_tasks(line, tasks[1], rank_ranges.unpack(tasks[2]), tasks[3])
        elif shell := _SHELL.search(message):
            self._events.add(self._exit(line, None, -_SIGNALS[shell[1]], self._is_cancelled))
        elif failed := _NODE_FAILED.search(message):
            self._events.add(self._event("node_failed", line, failed[1]))
        elif _OOM_KILL.search(message):
            self._events.add(self._event("out_of_memory", line))
        elif cancelled := _CANCELLED.search(message):
            self._is_cancelled, reason = True, (cancelled[2] or "").strip()
            if reason == "NODE FAILURE":
                self._events.add(self._event("node_failed", line))
            elif cancelled[1] == "JOB" or reason in _ENDINGS:  # srun cancels a step whose task has failed
                self._events.add(self._event("ending", line, part=_ENDINGS.get(reason, "cancelled")))

    def _take_tasks(self, line: _Line, host: str, tasks: set[int], how: str) -> None:
        self._hosts.place_tasks(host, tasks)
        exited, number = _EXIT_CODE.match(how), _SIGNALS.get(how.removesuffix(" (core dumped)"))
        if how == "Out Of Memory":
            event = self._event("out_of_memory", line, host)
        elif exited or number:
            event = self._exit(line, host, int(exited[1]) if exited else -(number or 0), self._is_cancelled)
        else:
            return
        event.ranks, event.tasks = set(), tasks
        self._events.add(event)

    def _exit(self, line: _Line, host: str | None, code: int, was_ended: bool, text: str = "") -> Folded:
        code = _BY_SIGNAL - code if code - _BY_SIGNAL in _SIGNALS.values() else code
        is_victim = code == -signal.SIGTERM or (was_ended and code == -signal.SIGKILL)
        return self._event("stopped" if is_victim else "exit", line, host, str(code), text)

    def _event(
        self,
        kind: EventKind,
        line: _Line,
        host: str | None = None,
        part: str = "",
        text: str = "",
        fatal: bool = True,
    ) -> Folded:
        task, rank, _, message = line.labels
        rank = self._own_rank if rank is None else rank
        number = None if self._reading.context.is_piece else line.number
        shown = plain(without_secrets(text or message), 600)
        event = Folded(kind, part, fatal, EvidenceLine(path=self._reading.path, line=number, text=shown))
        if waited := _WAITED.search(message):
            event.waited = int(waited[1] or waited[2]) / 1000
        event.ranks = set() if rank is None else {rank}
        event.tasks = set() if task is None or rank is not None else {task}
        event.hosts = {host} if host else set()
        return event
