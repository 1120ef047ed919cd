"""The topics, and which record goes where under which key."""

from enum import StrEnum

from heeler.agents.owner import Output
from heeler.events.audit import AuditRecord
from heeler.events.commands import Reply
from heeler.events.effects import Effect, Treatment
from heeler.events.inbox import Finding
from heeler.events.incidents import Action, Incident
from heeler.events.signals import Signal


class Topic(StrEnum):
    RAW_KERNEL = "raw.kernel"
    RAW_REPORTS = "raw.reports"
    SIGNALS = "signals"
    INBOX = "inbox"
    FINDINGS = "findings"
    INCIDENTS = "incidents"
    ACTIONS = "actions"
    OUTCOMES = "outcomes"
    AUDIT = "audit"
    DEAD_LETTERS = "dead-letters"
    MEMORIES = "memories"
    SNAPSHOTS = "snapshots"


PUBLIC = (Topic.FINDINGS, Topic.INCIDENTS, Topic.ACTIONS, Topic.OUTCOMES, Topic.AUDIT, Topic.DEAD_LETTERS)
RAW = (Topic.RAW_KERNEL, Topic.RAW_REPORTS)
STATE = (Topic.MEMORIES, Topic.SNAPSHOTS)


def signal_key(signal: Signal) -> str:
    return f"{signal.cluster}/{signal.subject}"


def outcome_key(cluster: str, type: str, id: str) -> str:
    return f"{cluster}/{type}/{id}"


def route(output: Output) -> tuple[Topic, str]:
    match output:
        case Finding():
            return Topic.FINDINGS, f"{output.cluster}/{output.id}"
        case Incident():
            return Topic.INCIDENTS, f"{output.cluster}/{output.id}"
        case Action():
            return Topic.ACTIONS, f"{output.cluster}/{output.id}"
        case Effect() | Reply():
            return Topic.OUTCOMES, outcome_key(output.cluster, output.type, output.id)
        case Treatment():
            return Topic.OUTCOMES, outcome_key(output.cluster, output.type, output.node)
        case AuditRecord():
            return Topic.AUDIT, output.cluster
