"""What one signal adds up to: findings with their repeats folded, recoveries, and news of the fleet."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from heeler.agents.detect.condition import Condition, ConditionState
from heeler.agents.detect.leaky_bucket import Bucket
from heeler.agents.detect.subject_state import LastSent, SubjectState, remember
from heeler.events.facts import Boot, Exported, Message, Node, Scrape
from heeler.events.hardware import Gpus, Guest, Nics, Status, Versions, Wiring
from heeler.events.inbox import Dated, Finding, InboxRecord, Recovery, Snapshot
from heeler.events.record import digest, plain
from heeler.events.signals import Entry, Signal
from heeler.events.vendors import profile
from heeler.policies.policy import Policy
from heeler.policies.rules.rule import LOGS

_MOST_SEEN = 4096  # several signals' worth, so that a log read again after it has grown is not counted twice
_MOST_FINDINGS = 256
_MOST_READINGS = 1024
_MOST_TOLD = 64
_FORGIVEN = timedelta(minutes=30)  # a suspicion that nothing bears out for this long is dropped
_UNKNOWN_ENTRY = "bmc_alert"
BOOTED = "booted"
_Clocks = tuple[float | None, float | None]  # cool and hot


class FindingBuilder:
    def __init__(self, memory: SubjectState, signal: Signal, policy: Policy) -> None:
        self.facts: list[Dated] = []
        self.memory, self.signal, self.policy = memory, signal, policy
        self._findings: dict[str, Finding] = {}
        self._recoveries: list[Recovery] = []
        self.failed_jobs: set[str] = set()  # those whose failure has changed since it was last reported

    @cached_property
    def has_lone_errors(self) -> bool:
        """Whether GPUs' error codes come under time stamps of their own, apart from their pages."""
        scrapes = (entry.fact for entry in self.signal.entries if isinstance(entry.fact, Scrape))
        pages = ((scrape.fields, profile(scrape.vendor).roles) for scrape in scrapes)
        return any(roles.last_error in fields and roles.temperature not in fields for fields, roles in pages)

    def records(self) -> list[InboxRecord]:
        records: list[InboxRecord] = [*self._recoveries, *self._findings.values()]
        if self.facts:
            signal = self.signal
            time = max(dated.time for dated in self.facts)
            records.append(
                Snapshot(cluster=signal.cluster, time=time, received=signal.received, facts=tuple(self.facts))
            )
        return records

    def message(self, entry: str, time: datetime, message: Message) -> None:
        fault = self.policy.catalogue.classify(message.kind, message.code, message.text)
        if message.critical and fault == _UNKNOWN_ENTRY:
            fault = self.policy.catalogue.classify("bmc_critical", None, message.text)
        harmless = self.policy.catalogue[fault].effect == "none"
        is_all_clear = bool(self.policy.catalogue[fault].withdraws)
        if harmless and (message.routine or message.withdrawn) and not is_all_clear:
            return
        if fault in self.policy.catalogue.withdrawable and not message.sensor:
            message = message.model_copy(update={"sensor": message.component.id})
        live, seen = self.is_live(self.end_of(time, message)), self.memory.seen.get(entry)
        key = self._signature(message, fault)
        if seen is None and self._was_counted(time, key):
            return
        new = min(self.new_lines(entry, message), self._beyond_last_run(time, message, key))
        self.note_seen(entry, live)
        if new and new != message.count:
            message = message.model_copy(update={"count": new})
        if message.withdrawn:
            self.withdraw(time, message, fault)
        elif new and not self._came_by_the_other_route(time, key, message.count):
            for earlier in self.policy.catalogue[fault].withdraws:
                self._take_back(time, message, earlier)
            if self._is_frequent(time, message, fault):
                self.count(entry, time, message, fault, live)
        elif live and not seen:
            self._confirm(message, fault)

    def end_of(self, time: datetime, message: Message) -> datetime:
        """The time of the last line that a message stands for."""
        return (
            max(time, min(time + timedelta(seconds=message.lasted), self.signal.received))
            if message.lasted
            else time
        )

    def new_lines(self, entry: str, message: Message) -> int:
        """How many of a message's lines are new. A log that is sent again may have made a run longer."""
        memory = self.memory
        counted = (
            memory.folded.get(entry, 1 if message.lasted else message.count) if entry in memory.seen else 0
        )
        if message.lasted:
            remember(memory.folded, entry, max(message.count, counted), _MOST_SEEN)
        return max(message.count - counted, 0)

    def _beyond_last_run(self, time: datetime, message: Message, key: str) -> int:
        """How many of a message's lines came after the last run of like lines, if it begins within that run.

        A ring buffer that is sent again begins at a later line, so its runs have other ids.
        """
        first, last = self.memory.spans.get(f"run/{key}", (time, time))
        end, overlaps = self.end_of(time, message), first < time < last
        if message.lasted and end > last:
            remember(self.memory.spans, f"run/{key}", (first if overlaps else time, end), _MOST_FINDINGS)
        if not overlaps:
            return message.count
        return round((message.count - 1) * ((end - last) / (end - time))) if end > last else 0

    def note_seen(self, entry: str, live: bool) -> None:
        remember(self.memory.seen, entry, live or self.memory.seen.get(entry, False), _MOST_SEEN)

    def _came_by_the_other_route(self, time: datetime, key: str, count: int) -> bool:
        """Whether a BMC's pushed event has been counted from its log, or its log entry as an event."""
        if self.signal.source != "bmc":
            return False
        last, balance = self.memory.unmatched.get(key, (time, 0))
        if abs(time - last) > self.policy.correlation.follow:
            balance = 0
        change = count if self.signal.pushed else -count
        remember(self.memory.unmatched, key, (time, balance + change), _MOST_FINDINGS)
        return -balance >= count if self.signal.pushed else balance >= count

    def _was_counted(self, time: datetime, key: str) -> bool:
        """Whether a line has been counted already.

        After a storm its id may be forgotten, and its time then tells.
        """
        memory = self.memory
        first, last = memory.spans.get(key, (time, time))
        if len(memory.seen) >= _MOST_SEEN and first <= time < last:
            finding = memory.findings.get(key)
            if not self.is_live(time) or (finding and finding.time <= time):
                return True
        remember(memory.spans, key, (min(first, time), max(last, time)), _MOST_FINDINGS)
        return False

    def _take_back(self, time: datetime, message: Message, fault: str) -> None:
        """Withdraw the fault that an earlier message of the same kind, code and component showed."""
        message = message.model_copy(update={"sensor": message.sensor or message.component.id})
        finding = self.memory.findings.get(self._signature(message, fault))
        if finding and finding.last <= time:
            self.withdraw(time, message, fault)

    def _is_frequent(self, time: datetime, message: Message, fault: str) -> bool:
        """Whether a message has come often enough to count.

        Some messages matter only if they keep coming. An Xid has passed the driver's own threshold.
        """
        if message.code is not None or (rate := self.policy.catalogue[fault].rate) is None:
            return True
        key = self._signature(message, fault)
        errors = message.count / max(message.lasted / rate.within.total_seconds(), 1)
        bucket = self.memory.buckets.get(key, Bucket(time)).plus(errors, message.count, time, rate)
        self.set_bucket(key, bucket)
        return bucket.full

    def boot(self, entry: str, time: datetime, boot: Boot, later: Sequence[Entry]) -> None:
        """Record a boot.

        A log that is read again may date its boot anew, which must not clear the faults after it.
        """
        seen, findings = self.memory.seen, self.memory.findings
        known = entry in seen or (boot.guessed and any(other.id in seen for other in later))
        remember(seen, entry, True, _MOST_SEEN)
        if not known:
            for key in [
                key for key, finding in findings.items() if finding.time <= time and not finding.polled
            ]:
                del findings[key]
            self.set_reading(BOOTED, max(time, self.memory.readings.get(BOOTED, (time, 0))[0]), 0)
            buckets = self.memory.buckets  # each boot logs its links going down, and that is no flap
            for key in [
                key
                for key in buckets
                if key.startswith(f"{self.signal.source}/") and buckets[key].time <= time
            ]:
                del buckets[key]
            self._recover(time, boot.node, source=self.signal.source if boot.guessed else "")

    def emit_if_changed(
        self,
        fact: Gpus | Versions | Guest | Nics | Wiring | Exported | Node,
        time: datetime,
        about: str = "",
        renew: bool = False,
    ) -> None:
        """Pass a description on to the owner, unless it is the same as the last of its kind.

        With `renew`, the same description is passed on again if it is later.
        """
        key, content = f"{fact.type}/{self.signal.source}/{about}", digest(fact.model_dump_json())
        told = self.memory.told.get(key)
        if told and time < told.since and told.content != content:  # late news of an earlier time
            key = f"{key}/earlier"
            told = self.memory.told.get(key)
        if told is None or told.content != content or time < told.since or (renew and time > told.last):
            remember(self.memory.told, key, LastSent(content, time, time), _MOST_TOLD)
            self.facts.append(Dated(time=time, fact=fact))

    def status(
        self, node: str, healthy: Iterable[str], time: datetime, clocks: _Clocks = (None, None)
    ) -> None:
        """Tell the owner which parts are well, when that changes and before the news goes stale."""
        source, parts = self.signal.source, tuple(sorted(healthy))
        key, content = f"status/{source}", digest(*parts)
        told = self.memory.told.get(key)
        same = told if told and told.content == content else None
        if (told and time < told.last) or (same and time - same.last < self.policy.correlation.fresh / 2):
            return
        since = same.since if same else time
        remember(self.memory.told, key, LastSent(content, since, time), _MOST_TOLD)
        status = Status(
            node=node, source=source, healthy=parts, since=since, clock=clocks[0], hot_clock=clocks[1]
        )
        self.facts.append(Dated(time=time, fact=status))

    def condition(self, fault: str, sensor: str) -> Condition | None:
        """None if no poll has yet looked for the fault on that sensor."""
        stored = self.memory.readings.get(f"{fault}/{sensor}")
        return Condition.from_stored(*stored) if stored else None

    def is_active(self, fault: str, sensor: str) -> bool:
        """Whether the condition is pending or firing."""
        condition = self.condition(fault, sensor)
        return condition is not None and condition.state is not ConditionState.RESOLVED

    def severity(self, fault: str, sensor: str) -> float:
        """Zero unless the condition is firing."""
        condition = self.condition(fault, sensor)
        return condition.severity if condition else 0

    def reading(self, key: str) -> float | None:
        return self.memory.readings.get(key, (None, None))[1]

    def _set_condition(self, fault: str, sensor: str, condition: Condition) -> None:
        self.set_reading(f"{fault}/{sensor}", *condition.to_stored())

    def set_reading(self, key: str, time: datetime, value: float) -> None:
        remember(self.memory.readings, key, (time, value), _MOST_READINGS)

    def set_bucket(self, key: str, bucket: Bucket) -> None:
        remember(self.memory.buckets, key, bucket, _MOST_READINGS)

    def judge(
        self,
        entry: str,
        time: datetime,
        message: Message,
        fault: str,
        holds: bool,
        loss: float | None = None,
        persists: timedelta | None = None,
    ) -> None:
        """Set a condition firing or resolved.

        A sensor's fault, or one that must persist to be raised, must stay away to be taken back.
        """
        if holds:
            self.set_firing(entry, time, message, fault, loss, persists)
        else:
            flickers = bool(self.policy.catalogue[fault].persists) or message.kind == "sensor"
            self.set_resolved(
                time, message, fault, after=2 * self.policy.correlation.fold if flickers else timedelta()
            )

    def set_firing(
        self,
        entry: str,
        time: datetime,
        message: Message,
        fault: str,
        loss: float | None = None,
        persists: timedelta | None = None,
    ) -> None:
        """Record that a poll finds a fault.

        It began at some time before, and lasts until a poll finds it gone.
        """
        before, timing = self.condition(fault, message.sensor), self.policy.correlation
        read_at, severity = before.since if before else time, loss or 1
        persists = persists or self.policy.catalogue[fault].persists
        if time < read_at or not self._has_persisted(fault, message.sensor, time, persists):
            return
        # The owner may find a harmless fault to be real, and must hear that a boot has not cleared it.
        booted = self.memory.readings.get(BOOTED, (read_at, 0))[0] > read_at
        again = timing.fresh if self.policy.catalogue[fault].effect == "none" and not booted else timing.fold
        known = self.memory.findings.get(self._signature(message, fault))
        confirms = known is not None and self.is_live(time) and not known.live
        if before and before.severity == severity and known and time - read_at < again and not confirms:
            return
        self._set_condition(fault, message.sensor, Condition.firing(time, severity))
        if not self.prolong(time, message, fault, loss):
            id = digest(entry, f"{fault}/{message.sensor}")
            self.count(id, time, message, fault, self.is_live(time), dated=False, loss=loss)

    def _has_persisted(self, fault: str, sensor: str, time: datetime, persists: timedelta) -> bool:
        """Whether the fault has lasted long enough to fire. If it has not, count this poll toward it."""
        before = self.condition(fault, sensor)
        # A file's first reading may be its only one, and is taken at its word.
        if not persists or (before is None and self.signal.as_of):
            return True
        if before and before.state is ConditionState.FIRING:
            return True
        if (
            not before
            or before.state is ConditionState.RESOLVED
            or time - before.since > persists + _FORGIVEN
        ):
            self._set_condition(fault, sensor, Condition.pending(time))
            return False
        if time - before.since < persists:
            self._set_condition(fault, sensor, Condition.pending(before.since, before.polls + 1))
            return False
        return True

    def set_resolved(
        self, time: datetime, message: Message, fault: str, after: timedelta = timedelta()
    ) -> None:
        """Record that a poll finds no fault.

        One that comes and goes is resolved only `after` it was last recorded.
        """
        before = self.condition(fault, message.sensor)
        if before is None:
            self._set_condition(fault, message.sensor, Condition.resolved(time))
        elif before.state is ConditionState.PENDING and time >= before.since:
            self._set_condition(fault, message.sensor, Condition.pending(before.since, before.polls - 1))
        elif before.state is ConditionState.FIRING and time >= before.since + after:
            self._set_condition(fault, message.sensor, Condition.resolved(time))
            self.withdraw(time, message, fault)

    def reset(self, time: datetime, message: Message, fault: str) -> None:
        """Record that a poll finds no fault, and forget the polls that counted toward it."""
        self.set_resolved(time, message, fault)
        if (left := self.condition(fault, message.sensor)) and left.state is ConditionState.PENDING:
            self._set_condition(fault, message.sensor, Condition.resolved(time))

    def prolong(self, time: datetime, message: Message, fault: str, loss: float | None = None) -> bool:
        """Say now and then that a fault still holds, or a boot in between would seem to have cleared it."""
        key = self._signature(message, fault)
        if finding := self.memory.findings.get(key):
            live = finding.live or self.is_live(time)
            news: dict[str, object] = {
                "last": time,
                "live": live,
                "as_of": None if live else self.signal.as_of,
            }
            if loss != finding.loss:
                news |= {"loss": loss, "text": message.text, "count": finding.count + 1}
            self._keep(key, finding.model_copy(update={**news, "received": self.signal.received}))
        return finding is not None

    def count(
        self,
        entry: str,
        time: datetime,
        message: Message,
        fault: str,
        live: bool,
        dated: bool = True,
        loss: float | None = None,
    ) -> None:
        signal, key = self.signal, self._signature(message, fault)
        fold, last = self.policy.correlation.fold, self.end_of(time, message)
        finding = self.memory.findings.get(key)
        if finding and finding.time - fold <= time <= finding.last + fold:
            live = live or finding.live
            finding = finding.model_copy(
                update={
                    "time": min(finding.time, time),
                    "last": max(finding.last, last),
                    "received": signal.received,
                    "count": finding.count + message.count,
                    "live": live,
                    "as_of": None if live else signal.as_of,
                }
            )
        else:
            finding = Finding(
                cluster=signal.cluster,
                id=entry,
                time=time,
                last=last,
                received=signal.received,
                kind=message.kind,
                code=message.code,
                fault=fault,
                count=message.count,
                source=signal.source,
                component=message.component,
                sensor=message.sensor,
                text=plain(message.text) if message.kind in LOGS else message.text,
                live=live,
                dated=dated,
                loss=loss,
                as_of=signal.as_of,
                tenant=signal.tenant,
                job=signal.job,
                due=message.due,
            )
        self._keep(key, finding)

    def _confirm(self, message: Message, fault: str) -> None:
        key = self._signature(message, fault)
        if finding := self.memory.findings.get(key):
            self._keep(
                key,
                finding.model_copy(update={"live": True, "as_of": None, "received": self.signal.received}),
            )

    def withdraw(self, time: datetime, message: Message, fault: str) -> None:
        component = message.component
        if message.sensor:
            self.memory.findings.pop(self._signature(message, fault), None)
            self._recover(time, component.node or component.id, fault, message.sensor)

    def _recover(
        self, time: datetime, node: str, fault: str = "", sensor: str = "", source: str = ""
    ) -> None:
        cluster, received = self.signal.cluster, self.signal.received
        self._recoveries.append(
            Recovery(
                cluster=cluster,
                time=time,
                received=received,
                node=node,
                fault=fault,
                sensor=sensor,
                source=source,
            )
        )

    def emit(self, finding: Finding) -> None:
        self._findings[finding.id] = finding

    def _keep(self, key: str, finding: Finding) -> None:
        remember(self.memory.findings, key, finding, _MOST_FINDINGS)
        self._findings[finding.id] = finding

    def _signature(self, message: Message, fault: str) -> str:
        component = message.component
        return f"{self.signal.source}/{component.id}/{message.kind}/{message.code}/{fault}/{message.sensor}"

    def is_live(self, time: datetime) -> bool:
        signal = self.signal
        trusted = signal.as_of is None and not signal.anonymous
        return trusted and signal.received - time <= self.policy.approval.old_news
