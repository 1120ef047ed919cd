"""Keep what sources say of nodes, jobs and topology."""

from collections.abc import Iterator

from heeler.agents import departures
from heeler.agents.execute import external_changes, validation
from heeler.agents.state.listings import repeated_facts
from heeler.agents.state.store import State
from heeler.agents.state.writers import fact_records, pace_records, template_records
from heeler.events.facts import Job, Node, Paced, Queue, UnknownError
from heeler.events.hardware import Versions
from heeler.events.inbox import Dated, Snapshot
from heeler.events.listings import Departure, Listing
from heeler.policies.policy import Policy
from heeler.topology.fleet import Fleet


def fleet_of(state: State) -> Fleet:
    fleet = Fleet()
    for known in state.facts.values():
        fleet.learn(known.dated)
    return fleet


def learn_facts(snapshot: Snapshot, state: State, fleet: Fleet, policy: Policy) -> Iterator[Dated]:
    """Store the snapshot's facts, and yield those that are new."""
    for dated in (*repeated_facts(snapshot, state), *snapshot.facts):
        if isinstance(dated.fact, Departure):
            departures.depart(dated.fact, dated.time, snapshot.received, state, fleet)
            yield dated
        elif isinstance(dated.fact, UnknownError):
            template_records.add(state, dated.fact, fleet.machines.name(dated.fact.node), dated.time)
        elif isinstance(dated.fact, Paced):
            pace_records.add(state, dated.fact, dated.time, snapshot.received)
        elif _may_be_kept(dated, state, fleet):
            for fact in (dated, *_requeued_runs_ended(dated, snapshot, state, fleet)):
                yield from _keep(fact, snapshot, state, fleet, policy)


def _requeued_runs_ended(dated: Dated, snapshot: Snapshot, state: State, fleet: Fleet) -> Iterator[Dated]:
    """End the last run of each job that a queue lists as requeued.

    Slurm has one record for a job, and that record no longer shows the run. Of files that are read together,
    it is not known whether the queue's or the run's is the later, so there the run stands.
    """
    for job in dated.fact.requeued if isinstance(dated.fact, Queue) else ():
        for run in fleet.schedule.runs_of(job, dated.time):
            if run.job.ended is None and run.seen < dated.time:
                over = run.job.model_copy(update={"ended": dated.time, "deadline": None})
                ending = Dated(time=dated.time, fact=over)
                if state.facts[ending.key].received < snapshot.received:
                    yield ending


def _may_be_kept(dated: Dated, state: State, fleet: Fleet) -> bool:
    if _says_less(dated, state, fleet):
        return False
    if isinstance(dated.fact, Node) and fleet.machines.has_left(dated.fact.name):
        return departures.comes_back(dated.fact, dated.time, state, fleet)
    return not isinstance(dated.fact, Listing)


def _says_less(dated: Dated, state: State, fleet: Fleet) -> bool:
    """Whether a line of `sinfo` or `squeue` would replace a full account, and lose its marks or its hints."""
    fact = dated.fact
    if isinstance(fact, Job) and fact.brief:
        return any(
            not run.job.brief and not run.job.ended for run in fleet.schedule.runs_of(fact.id, dated.time)
        )
    if isinstance(fact, Node) and fact.brief and (old := state.facts.get(dated.key)):
        return isinstance(old.dated.fact, Node) and not old.dated.fact.brief
    return False


def _keep(dated: Dated, snapshot: Snapshot, state: State, fleet: Fleet, policy: Policy) -> Iterator[Dated]:
    old = state.facts.get(dated.key)
    if old is None or (dated.time >= old.dated.time and dated != old.dated):
        former = _outdated_versions(old.dated, dated) if old else None
        if old and isinstance(dated.fact, Node):
            external_changes.notice(old.dated, dated, state, policy)
        if isinstance(dated.fact, Node):
            validation.notice_replacement(dated.fact, snapshot.received, state, fleet)
        for fact in filter(None, [former, dated]):
            fact_records.add(state, fleet, fact, snapshot.received)
        yield dated


def _outdated_versions(old: Dated, new: Dated) -> Dated | None:
    """The versions that a node was listed with until now.

    A fault is held against the versions that its node was listed with then, and not now.
    """
    before, after = old.fact, new.fact
    if not isinstance(before, Node) or not isinstance(after, Node) or old.time == new.time:
        return None
    if not before.versions or before.versions == after.versions:
        return None
    former = Versions(node=before.name, source=before.source, versions=dict(before.versions), ended=True)
    return Dated(time=new.time, fact=former)
