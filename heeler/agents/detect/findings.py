"""What one signal adds up to: findings with their repeats folded, recoveries, and news of the fleet."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property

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

MOST_SEEN = 4096  # several signals' worth, so that a log read again after it has grown is not counted twice
MOST_FINDINGS = 256
_MOST_READINGS = 1024
_MOST_TOLD = 64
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

    def end_of(self, time: datetime, message: Message) -> datetime:
        """The time of the last line that a message stands for."""
        return (
            max(time, min(time + timedelta(seconds=message.lasted), self.signal.received))
            if message.lasted
            else time
        )

    def boot(self, entry: str, time: datetime, boot: Boot, later: Sequence[Entry]) -> None:
        """Record a boot.

        A log that is read again may date its boot anew, which must not clear the faults after it.
        """
        seen, findings = self.memory.seen, self.memory.findings
        known = entry in seen or (boot.guessed and any(other.id in seen for other in later))
        remember(seen, entry, True, MOST_SEEN)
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

    def reading(self, key: str) -> float | None:
        return self.memory.readings.get(key, (None, None))[1]

    def set_reading(self, key: str, time: datetime, value: float) -> None:
        remember(self.memory.readings, key, (time, value), _MOST_READINGS)

    def set_bucket(self, key: str, bucket: Bucket) -> None:
        remember(self.memory.buckets, key, bucket, _MOST_READINGS)

    def prolong(self, time: datetime, message: Message, fault: str, loss: float | None = None) -> bool:
        """Say now and then that a fault still holds, or a boot in between would seem to have cleared it."""
        key = self.signature(message, fault)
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
        signal, key = self.signal, self.signature(message, fault)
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

    def confirm(self, message: Message, fault: str) -> None:
        key = self.signature(message, fault)
        if finding := self.memory.findings.get(key):
            self._keep(
                key,
                finding.model_copy(update={"live": True, "as_of": None, "received": self.signal.received}),
            )

    def withdraw(self, time: datetime, message: Message, fault: str) -> None:
        component = message.component
        if message.sensor:
            self.memory.findings.pop(self.signature(message, fault), None)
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
        remember(self.memory.findings, key, finding, MOST_FINDINGS)
        self._findings[finding.id] = finding

    def signature(self, message: Message, fault: str) -> str:
        component = message.component
        return f"{self.signal.source}/{component.id}/{message.kind}/{message.code}/{fault}/{message.sensor}"

    def is_live(self, time: datetime) -> bool:
        signal = self.signal
        trusted = signal.as_of is None and not signal.anonymous
        return trusted and signal.received - time <= self.policy.approval.old_news
