"""Each step on a node, as a look at how things stand. One that is not done asks for what it lacks."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from heeler.agents.execute import drain
from heeler.agents.execute.dossiers import dossier
from heeler.agents.execute.labels_and_caps import KINDS
from heeler.agents.execute.release_check import recheck
from heeler.agents.execute.step_context import (
    StepContext,
    StepResult,
    may_be_cordoned,
    node_task,
    remedy_started,
)
from heeler.agents.execute.task_queue import trouble
from heeler.agents.history import returned_hosts
from heeler.agents.state.rows import NodeRemediation
from heeler.agents.state.writers import node_records
from heeler.events.effects import Dossier, Kind
from heeler.events.facts import OUR_REASON
from heeler.events.record import plain
from heeler.policies.remedies import DONE_TO_NODE, REMEDIES, RESETS

_DONE, _RUNNING = StepResult("done"), StepResult("running")
_MOST_PARTS = 64


def _cordon(remediation: NodeRemediation, context: StepContext) -> StepResult:
    sick = context.sick.get(remediation.node)
    cause = sick[0][1].cause.title if sick and remediation.remedy != "validate" else "validation"
    cordon = context.ask(
        remediation, "contain", reason=plain(f"{OUR_REASON} {remediation.action} {cause}", 120)
    )
    ours = cordon.result == "done" or (remediation.adopted is None and cordon.result != "overruled")
    cordoned_at = remediation.cordoned_at or (cordon.changed if cordon.touched and ours else None)
    result = context.judge(remediation, cordon, boot=cordon.boot)
    if cordon.result == "unsupported" and context.access.is_leased(remediation.node):
        result, cordoned_at = _DONE, None  # no scheduler has it
    return result._replace(changes={**result.changes, "cordoned_at": cordoned_at})


def _mark(step: str, remediation: NodeRemediation, context: StepContext) -> StepResult:
    marking = context.mark(remediation.node, KINDS[step], remediation.action)
    return _DONE if marking.result else _RUNNING


def _uncap(remediation: NodeRemediation, context: StepContext) -> StepResult:
    lifting = context.marks.lift(remediation.node, "power_cap")
    return _DONE if lifting is None or lifting.result else _RUNNING


def _save_evidence(remediation: NodeRemediation, context: StepContext) -> StepResult:
    """Save the evidence, and go on even if that fails: a dead GPU can hang the tools that describe it."""
    return (
        _DONE
        if context.ask(remediation, "save_evidence", **_about(remediation, context)).result
        else _RUNNING
    )


def _remedy(kind: Kind, remediation: NodeRemediation, context: StepContext) -> StepResult:
    remedy = context.ask(remediation, kind, boot=remediation.boot, **_about(remediation, context))
    if remedy.result == "failed":
        return StepResult("failed", trouble(remedy))
    if remedy.result == "unsupported" and kind in RESETS:
        return StepResult("untried", trouble(remedy))
    return context.judge(remediation, remedy, remedied=remedy.changed)


def _repair(remediation: NodeRemediation, context: StepContext) -> StepResult:
    # The ticket is asked for at each tick, for days.
    before = context.state.tasks.get(node_task(remediation, "ticket"))
    ticket = context.ask(
        remediation, "ticket", **({} if before and before.result else _about(remediation, context))
    )
    if remediation.handed:
        return StepResult("done", changes={"remedied": remediation.handed})
    if ticket.succeeded or ticket.result == "unsupported":
        return StepResult(
            "waiting", f"It waits for a technician, and then for `heeler done {remediation.node}`."
        )
    return context.judge(remediation, ticket)


def _stand_by(remediation: NodeRemediation, context: StepContext) -> StepResult:
    """When its source takes the fault back the plan ends, and the node is tested and released."""
    if remediation.handed:
        return StepResult("done", changes={"remedied": remediation.handed})
    return StepResult("waiting", f"It waits for that to be over, or for `heeler done {remediation.node}`.")


def _replace(remediation: NodeRemediation, context: StepContext) -> StepResult:
    node, instance = remediation.node, context.fleet.machines[remediation.node].instance
    asked = context.ask(remediation, "replace", instance=instance, **_about(remediation, context))
    if asked.result == "unsupported":  # a person must do it
        return _repair(remediation, context)
    if asked.succeeded or asked.result == "given_back":
        returned_hosts.remember(context.findings(node), node, asked.changed, context)
    if asked.result != "given_back":
        return context.judge(remediation, asked, remedied=asked.changed)
    if remediation.handed or instance != asked.task.instance:
        return StepResult("done", changes={"remedied": context.now})
    return StepResult("waiting", "It has been given back, and waits to leave the cluster or to be another.")


def _validate(remediation: NodeRemediation, context: StepContext) -> StepResult:
    testing = context.ask(remediation, "validate")
    if remediation.scheduled and testing.result in ("unsupported", "error", "timed_out", "unknown"):
        node_records.mark_validated(context.state, remediation.node, context.now)  # its turn is over
        return StepResult("superseded", trouble(testing))
    return (
        StepResult("failed", trouble(testing))
        if testing.result == "failed"
        else context.judge(remediation, testing)
    )


def _release(remediation: NodeRemediation, context: StepContext) -> StepResult:
    """The evidence is looked at again until the last moment, since a fault can arrive as a remedy ends."""
    state = context.state
    begun = state.tasks.get(node_task(remediation, "release"))
    if not (begun and begun.touched) and (result := recheck(remediation, context)):
        return result
    if remediation.took_spare and not context.ask(remediation, "keep_spare").result:
        return _RUNNING
    until = remediation.since + context.policy.execution.probation
    on_probation = remedy_started(remediation, state) and until > context.now
    if (
        on_probation
        and not context.marks.ensure(remediation.node, "probation", remediation.action, until).result
    ):
        return _RUNNING
    return (
        context.judge(remediation, context.ask(remediation, "release"))
        if may_be_cordoned(remediation, state)
        else _DONE
    )


def _about(remediation: NodeRemediation, context: StepContext) -> dict[str, Any]:
    findings, accounts = context.findings(remediation.node), context.fleet.machines.accounts(remediation.node)
    parts = {finding.component for finding in findings}
    gpus = sorted(part.id for part in parts) if all(part.type == "gpu" for part in parts) else []
    return {
        "gpus": tuple(gpus[:_MOST_PARTS]),
        "nics": tuple(sorted(part.id for part in parts if part.type == "nic")[:_MOST_PARTS]),
        "faulted": max((finding.raw.last for finding in findings if finding.raw.dated), default=None),
        "bmc": next((account.bmc for account in accounts if account.bmc), None),
        "dossier": _dossier(remediation, context),
    }


def _dossier(remediation: NodeRemediation, context: StepContext) -> Dossier | None:
    if not (sick := context.sick.get(remediation.node)):
        return None
    finding, diagnosis = max(sick, key=lambda pair: pair[0].fault.severity)
    return dossier(
        diagnosis, context.summaries.get(remediation.action, ""), remediation.jobs, context, finding
    )


STEPS: dict[str, Callable[[NodeRemediation, StepContext], StepResult]] = {
    "contain": _cordon,
    "power_cap": partial(_mark, "power_cap"),
    "await_job": drain.await_job,
    "move_job": drain.move_job,
    "await_restart": drain.await_restart,
    "restrict": partial(_mark, "restrict"),
    "save_evidence": _save_evidence,
    **{kind: partial(_remedy, kind) for kind in get_args(Kind) if kind in DONE_TO_NODE},
    "repair": _repair,
    "stand_by": _stand_by,
    "replace": _replace,
    "uncap": _uncap,
    "validate": _validate,
    "release": _release,
}
_SPELLED_OUT: dict[str, tuple[str, ...]] = {
    "hold_rollout": (),
    "power_off": (),  # it waits for no other step
    "await_checkpoint": (),  # each job waits for its own, as a part of being moved
    "restrict": ("restrict", "await_restart"),
    **{name: ("save_evidence", name) for name, row in REMEDIES.items() if row.saves_evidence},
    "validate": ("uncap", "validate"),
}


def spelled_out(kinds: list[str], tray: bool) -> tuple[str, ...]:
    """A plan's steps, as one node takes them. No scheduler knows a switch tray, and it runs no test."""
    steps = (step for kind in kinds for step in _SPELLED_OUT.get(kind, (kind,)))
    return tuple(step for step in steps if not tray or step not in ("contain", "validate"))
