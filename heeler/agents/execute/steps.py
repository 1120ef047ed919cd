"""Each step on a node, as a look at how things stand. One that is not done asks for what it lacks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from heeler.agents.execute import drain
from heeler.agents.execute.dossiers import dossier
from heeler.agents.execute.labels_and_caps import KINDS
from heeler.agents.execute.release_check import recheck
from heeler.agents.execute.step_context import Verdict, Ward, is_treated, may_be_closed, node_task
from heeler.agents.execute.task_queue import trouble
from heeler.agents.state.rows import Chart, Stamp
from heeler.events.effects import Dossier, Kind
from heeler.events.facts import OUR_REASON
from heeler.events.record import plain

_DONE, _RUNNING = Verdict("done"), Verdict("running")
_MOST_GPUS = 64


def _contain(chart: Chart, ward: Ward) -> Verdict:
    sick = ward.sick.get(chart.node)
    cause = sick[0][1].cause.title if sick and chart.remedy != "validate" else "validation"
    closing = ward.ask(chart, "contain", reason=plain(f"{OUR_REASON} {chart.action} {cause}", 120))
    ours = closing.result == "done" or (chart.adopted is None and closing.result != "overruled")
    closed = chart.closed or (closing.changed if closing.touched and ours else None)
    verdict = ward.judge(chart, closing, boot=closing.boot)
    if closing.result == "unsupported" and ward.conduct.is_leased(chart.node):
        verdict, closed = _DONE, None  # no scheduler has it
    return verdict._replace(changes={**verdict.changes, "closed": closed})


def _mark(step: str, chart: Chart, ward: Ward) -> Verdict:
    marking = ward.marks.want(chart.node, KINDS[step], chart.action)
    return _DONE if marking.result else _RUNNING


def _uncap(chart: Chart, ward: Ward) -> Verdict:
    lifting = ward.marks.lift(chart.node, "power_cap")
    return _DONE if lifting is None or lifting.result else _RUNNING


def _save_evidence(chart: Chart, ward: Ward) -> Verdict:
    """A dead GPU can hang the tools that would describe it, which is no reason to leave it dead."""
    return _DONE if ward.ask(chart, "save_evidence", **_about(chart, ward)).result else _RUNNING


def _remedy(kind: Kind, chart: Chart, ward: Ward) -> Verdict:
    treating = ward.ask(chart, kind, boot=chart.boot, **_about(chart, ward))
    if treating.result == "failed":
        return Verdict("failed", trouble(treating))
    if treating.result == "unsupported" and kind == "reset_gpu":
        return Verdict("untried", trouble(treating))
    return ward.judge(chart, treating, remedied=treating.changed)


def _repair(chart: Chart, ward: Ward) -> Verdict:
    before = ward.conduct.state.tasks.get(node_task(chart, "ticket"))  # it is asked for at each tick for days
    ticket = ward.ask(chart, "ticket", **({} if before and before.result else _about(chart, ward)))
    if chart.handed:
        return Verdict("done", changes={"remedied": chart.handed})
    if ticket.succeeded or ticket.result == "unsupported":
        return Verdict("waiting", f"It waits for a technician, and then for `heeler done {chart.node}`.")
    return ward.judge(chart, ticket)


def _validate(chart: Chart, ward: Ward) -> Verdict:
    testing = ward.ask(chart, "validate")
    if chart.scheduled and testing.result in ("unsupported", "error", "timed_out", "unknown"):
        ward.conduct.state.validated[chart.node] = Stamp(time=ward.conduct.now)  # its turn is over
        return Verdict("superseded", trouble(testing))
    return Verdict("failed", trouble(testing)) if testing.result == "failed" else ward.judge(chart, testing)


def _release(chart: Chart, ward: Ward) -> Verdict:
    """The evidence is looked at again until the last moment, since a fault can arrive as a remedy ends."""
    state = ward.conduct.state
    begun = state.tasks.get(node_task(chart, "release"))
    if not (begun and begun.touched) and (verdict := recheck(chart, ward)):
        return verdict
    if chart.took_spare and not ward.ask(chart, "keep_spare").result:
        return _RUNNING
    until = chart.since + ward.conduct.policy.execution.probation
    on_probation = is_treated(chart, state) and until > ward.conduct.now
    if on_probation and not ward.marks.want(chart.node, "probation", chart.action, until).result:
        return _RUNNING
    return ward.judge(chart, ward.ask(chart, "release")) if may_be_closed(chart, state) else _DONE


def _about(chart: Chart, ward: Ward) -> dict[str, Any]:
    clues, accounts = ward.clues(chart.node), ward.conduct.fleet.roster.accounts(chart.node)
    parts = {clue.component for clue in clues}
    gpus = sorted(part.id for part in parts) if all(part.type == "gpu" for part in parts) else []
    return {
        "gpus": tuple(gpus[:_MOST_GPUS]),
        "faulted": max((clue.finding.last for clue in clues if clue.finding.dated), default=None),
        "bmc": next((account.bmc for account in accounts if account.bmc), None),
        "dossier": _dossier(chart, ward),
    }


def _dossier(chart: Chart, ward: Ward) -> Dossier | None:
    if not (sick := ward.sick.get(chart.node)):
        return None
    clue, diagnosis = max(sick, key=lambda pair: pair[0].fault.severity)
    return dossier(diagnosis, ward.summaries.get(chart.action, ""), chart.jobs, ward.conduct, clue)


STEPS: dict[str, Callable[[Chart, Ward], Verdict]] = {
    "contain": _contain,
    "power_cap": partial(_mark, "power_cap"),
    "await_job": drain.await_job,
    "move_job": drain.move_job,
    "await_restart": drain.await_restart,
    "restrict": partial(_mark, "restrict"),
    "save_evidence": _save_evidence,
    "reset_gpu": partial(_remedy, "reset_gpu"),
    "reboot": partial(_remedy, "reboot"),
    "diagnose": partial(_remedy, "diagnose"),
    "repair": _repair,
    "uncap": _uncap,
    "validate": _validate,
    "release": _release,
}
_SPELLED_OUT = {
    "hold_rollout": (),
    "power_off": (),  # it waits for no other step
    "await_checkpoint": (),  # each job waits for its own, as a part of being moved
    "restrict": ("restrict", "await_restart"),
    "reboot": ("save_evidence", "reboot"),
    "repair": ("save_evidence", "repair"),
    "validate": ("uncap", "validate"),
}


def spelled_out(kinds: list[str], tray: bool) -> tuple[str, ...]:
    """A plan's steps, as one node takes them. No scheduler knows a switch tray, and it runs no test."""
    steps = (step for kind in kinds for step in _SPELLED_OUT.get(kind, (kind,)))
    return tuple(step for step in steps if not tray or step not in ("contain", "validate"))
