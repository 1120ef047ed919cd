"""Run the agents over a finite input, in memory, and keep what they conclude."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.agents.owner import Owner, configuration
from heeler.agents.state.store import State
from heeler.events.inbox import Finding, Tick
from heeler.events.incidents import Incident
from heeler.events.signals import Signal
from heeler.policies.policy import Policy


@dataclass(frozen=True)
class Conclusions:
    findings: list[Finding]
    incidents: list[Incident]
    owner: Owner


def informed(signals: Iterable[Signal], cluster: str, policy: Policy, at: datetime) -> Owner:
    """An owner that has heard everything, and decided nothing."""
    owner = Owner(cluster, State())
    owner.apply(configuration(cluster, policy, at))
    memories: dict[str, SubjectState] = defaultdict(SubjectState)
    for signal in signals:
        memories[signal.subject], records = detect(memories[signal.subject], signal, policy)
        for record in records:
            owner.apply(record)
    return owner


def conclude(signals: Iterable[Signal], cluster: str, policy: Policy, at: datetime) -> Conclusions:
    """All signals count as received at `at`, so one tick settles them together."""
    owner = informed(signals, cluster, policy, at)
    outputs = owner.apply(Tick(cluster=cluster, time=at + policy.correlation.settle))
    findings = [output for output in outputs if isinstance(output, Finding)]
    incidents = [output for output in outputs if isinstance(output, Incident)]
    return Conclusions(
        sorted(findings, key=lambda finding: (finding.time, finding.id)),
        sorted(incidents, key=lambda incident: (incident.opened_at, incident.id)),
        owner,
    )
