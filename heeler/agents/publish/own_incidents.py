"""Incidents about Heeler's own work: what it has quarantined, and steps that are stuck with no open plan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from heeler.agents.state.rows import NodeRemediation
from heeler.agents.state.store import State
from heeler.events.component import Component, node_component
from heeler.events.inbox import Quarantine
from heeler.events.incidents import BlastRadius, Cause, Decision, Incident, Option
from heeler.events.plan_state import PlanState
from heeler.events.record import digest, plain
from heeler.events.size_limits import NODES_ROOM, fitted
from heeler.wording import named_nodes

_NOTHING = Option(
    when="never",
    remedy="none",
    allowed=True,
    scheduler_usd=0,
    cfo_usd=0,
    operator_usd=0,
    total_usd=0,
    own_usd=0,
)


class _Trouble(NamedTuple):
    kind: str
    title: str
    nodes: Sequence[str]
    detail: str
    advice: str
    why: str = "One failure must not stop the service, so Heeler has set it aside."


def publish(state: State, cluster: str, now: datetime) -> Iterator[Incident]:
    """Those that have opened, changed or ended since the last call."""
    troubles = {id: _quarantined(row.record) for id, row in state.quarantined.items()} | _stuck(state)
    for id in sorted(troubles.keys() | state.own_incidents.keys()):
        old, trouble = state.own_incidents.get(id), troubles.get(id)
        if trouble:
            new = _incident(id, trouble, cluster, now, old)
            if old is None or (old.action_detail, old.blast_radius) != (new.action_detail, new.blast_radius):
                state.own_incidents[id] = new
                yield new
        elif old:
            del state.own_incidents[id]
            ended = {"status": "resolved", "action_state": None, "action_detail": ""}
            yield old.model_copy(update={**ended, "time": now, "sequence": old.sequence + 1})


def _quarantined(record: Quarantine) -> _Trouble:
    if record.record:
        detail = f"Heeler failed on {record.record}, and skipped it: {record.reason}."
        advice = "Report this as a bug. The audit trail has the start of the record."
        return _Trouble("quarantine", "Heeler skipped a record", (), detail, advice)
    about = record.incident or named_nodes(record.nodes) or "some findings"
    detail = f"Heeler failed on {about}, and does nothing more about it: {record.reason}."
    advice = f"Look after it by hand, and report this as a bug. `heeler retry {record.id}` tries again."
    return _Trouble("quarantine", "Heeler quarantined an incident", record.nodes, detail, advice)


def _stuck(state: State) -> dict[str, _Trouble]:
    by_action: dict[str, list[NodeRemediation]] = defaultdict(list)
    for remediation in state.remediations.values():
        published = state.incidents.get(remediation.action)
        if (
            remediation.shown
            and remediation.shown.state == "stuck"
            and not (published and published.incident.status == "open")
        ):
            by_action[remediation.action].append(remediation)
    troubles = {}
    for action, remediations in by_action.items():
        first, nodes = remediations[0], [remediation.node for remediation in remediations]
        id = next(
            (id for id, one in state.own_incidents.items() if one.decision.why == _why(action)),
            f"inc-{digest(action, first.shown and first.shown.sequence)[:10]}",
        )
        detail = f"{first.node}: {first.shown and first.shown.detail}"
        advice = f"Do the step and say `heeler done {first.node}`, or say `heeler retry {first.node}`."
        troubles[id] = _Trouble("stuck_step", "A step needs a person", nodes, detail, advice, _why(action))
    return troubles


def _why(action: str) -> str:
    return f"The step belongs to {action}, which no open incident shows."


def _incident(id: str, trouble: _Trouble, cluster: str, now: datetime, old: Incident | None) -> Incident:
    nodes = trouble.nodes
    part = node_component(nodes[0]) if len(nodes) == 1 else Component(type="fleet", id=trouble.kind)
    return Incident(
        cluster=cluster,
        time=now,
        id=id,
        sequence=old.sequence + 1 if old else 1,
        status="open",
        opened_at=old.opened_at if old else now,
        revision=1,
        cause=Cause(kind=trouble.kind, title=trouble.title, origin="unknown", confidence=1, component=part),
        blast_radius=BlastRadius(
            gpus=0, nodes=fitted(tuple(nodes), NODES_ROOM), jobs=(), node_count=len(nodes)
        ),
        decision=Decision(
            when="never",
            remedy="none",
            nodes=(),
            spares=(),
            needs_approval=False,
            summary=trouble.advice,
            why=trouble.why,
            options=(_NOTHING,),
        ),
        symptoms=(),
        action_state=PlanState.STUCK,
        action_detail=plain(trouble.detail),
    )
