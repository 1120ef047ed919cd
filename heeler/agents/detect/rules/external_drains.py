"""What other automation holds against a node is evidence: its drains, and Kubernetes' conditions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from heeler.agents.detect import conditions
from heeler.agents.detect.findings import FindingBuilder
from heeler.events.component import node_component
from heeler.events.facts import OUR_REASON, Message, Node
from heeler.events.inbox import Finding
from heeler.events.record import digest, plain
from heeler.policies.policy import Policy
from heeler.policies.remedies import NEEDS_EMPTY_NODE

_KINDS = ("drain", "condition")
_MOST_NOTICES = 192  # at once. A finding that was pushed out of the memory could never be taken back.


def judge_cordons(builder: FindingBuilder, nodes: Iterable[tuple[str, datetime, Node]]) -> None:
    """Make findings of other automation's drains and conditions.

    `nodes` are a scheduler's accounts, each with the id and the time of its entry.
    """
    policy = builder.policy
    unresolved: dict[tuple[str, str], dict[tuple[str, str], Finding]] = defaultdict(dict)
    room = _MOST_NOTICES
    for finding in builder.memory.findings.values():
        if finding.kind in _KINDS:
            source = finding.sensor.partition("/")[0]  # Slurm may run on nodes that Kubernetes also lists
            unresolved[source, finding.component.id][finding.fault, finding.sensor] = finding
            # A node that has left the cluster is never spoken of again.
            room -= builder.signal.received - finding.received < policy.correlation.fresh
    for entry, time, node in nodes:
        before = unresolved.pop((node.source, node.name), {})
        for message in _troubles(node, policy):
            fault = policy.catalogue.classify(message.kind, None, message.text)
            known = before.pop((fault, message.sensor), None) is not None
            if known or room > 0 or policy.catalogue[fault].remedy in NEEDS_EMPTY_NODE:
                conditions.set_firing(builder, entry, time, message, fault)
                room -= not known
        for gone in before.values():
            message = Message(kind=gone.kind, component=gone.component, text="", sensor=gone.sensor)
            conditions.set_resolved(builder, time, message, gone.fault)


def _troubles(node: Node, policy: Policy) -> Iterator[Message]:
    def trouble(kind: str, name: str, text: str) -> Message:
        sensor = f"{node.source}/{digest(node.name, name)}"
        return Message(kind=kind, component=node_component(node.name), text=plain(text), sensor=sensor)

    for name, message in node.conditions:
        yield trouble("condition", name, f"{name}: {message}" if message else name)
    reason = node.cordon_reason
    told = any(reason == f"condition {name}" for name, _ in node.conditions)
    if reason and not told and not reason.startswith(OUR_REASON) and policy.automation_for(reason):
        yield trouble("drain", reason, reason)
