"""What the jobs on some nodes stand to lose, and what had to be assumed to say so."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from heeler.agents import wording
from heeler.agents.clues import Clue
from heeler.policies.costs import hours
from heeler.policies.policy import Policy
from heeler.policies.situation import Work
from heeler.topology.fleet import Fleet, Run


@dataclass
class Load:
    work: list[Work] = field(default_factory=list)
    jobs: set[str] = field(default_factory=set)
    busy: set[str] = field(default_factory=set)  # the nodes that hold some of it
    assumptions: list[str] = field(default_factory=list)


def load_on(nodes: Iterable[str], clues: list[Clue], at: datetime, fleet: Fleet, policy: Policy) -> Load:
    fatal: dict[str | None, list[Clue]] = defaultdict(list)
    for clue in clues:
        if clue.fault.effect in ("dead", "crash"):
            fatal[clue.node].append(clue)
    load = Load()
    running: dict[Run, bool] = {}
    for node in sorted(nodes):
        runs = fleet.runs_on(node, at)
        # Where jobs share a node we cannot tell whose GPU it was, so each is priced as if it still ran.
        for run in runs:
            stopped = len(runs) == 1 and any(_has_stopped(clue, run, at, policy) for clue in fatal[node])
            running[run] = running.get(run, False) or stopped
        if runs:
            load.busy.add(node)
        elif fleet.hides_work(node):
            stopped = any(_has_stopped(clue, None, at, policy) for clue in fatal[node])
            load.work.append(_assumed(fleet.gpus(node, policy.jobs.gpus_per_node), stopped, policy))
            load.busy.add(node)
            load.assumptions.append("No job is known: each node is taken to run a job of its own.")
    for run, stopped in running.items():
        load.jobs.add(run.job.id)
        load.work.append(_known(run, stopped, at, fleet, policy, load.assumptions))
    return load


def _has_stopped(clue: Clue, run: Run | None, at: datetime, policy: Policy) -> bool:
    """A job that is still there long after a crash has survived it, or has restarted in place."""
    if run is not None and run not in clue.runs:
        return False
    return clue.fault.effect == "dead" or at - clue.finding.last <= policy.correlation.follow


def _assumed(gpus: int, stopped: bool, policy: Policy) -> Work:
    defaults = policy.jobs
    interval = hours(defaults.checkpoint_every)
    return Work(
        gpus,
        hours(defaults.time_left),
        hours(defaults.restart),
        interval,
        interval / 2,
        interval / 2,
        False,
        stopped,
    )


def _known(
    run: Run, stopped: bool, at: datetime, fleet: Fleet, policy: Policy, assumptions: list[str]
) -> Work:
    job, hints, defaults = run.job, run.job.hints, policy.jobs
    assumed = []
    restart = defaults.restart if hints.restart is None else hints.restart
    if hints.restart is None:
        assumed.append(f"restarts in {wording.span(restart)}")
    left = max(job.deadline - at, timedelta()) if job.deadline else defaults.time_left
    if not job.deadline:
        assumed.append(f"has {wording.span(left)} left")
    interval = unsaved = until = timedelta()
    if hints.kind != "inference":
        saved = fleet.checkpoints(run, at)
        reported = saved[-1] - saved[-2] if len(saved) > 1 else None
        interval = hints.checkpoint_every or reported or defaults.checkpoint_every
        if not hints.checkpoint_every:
            assumed.append(
                f"checkpoints every {wording.span(interval)}{', as it last did' if reported else ''}"
            )
        unsaved = at - saved[-1] if saved else min(interval / 2, at - job.started)
        until = interval - unsaved if unsaved < interval else interval / 2
        if not saved and not stopped:
            assumed.append(f"has {wording.span(unsaved)} of unsaved work")
    if assumed:
        assumptions.append(f"Job {job.id} {wording.listed(assumed)}.")
    return Work(
        gpus=fleet.run_gpus(run, defaults.gpus_per_node),
        left=hours(left),
        restart=hours(restart),
        interval=hours(interval),
        unsaved=hours(unsaved),
        until_checkpoint=hours(until),
        saves_on_request=hints.checkpoint_signal is not None,
        stopped=stopped,
    )
