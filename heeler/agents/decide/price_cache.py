"""A decision stands on its prices for a while, unless the facts that they rest on change.

One to wait stands for hours. Any other stands for seconds, which spares a busy cluster's owner most pricing.
"""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.decide.job_impact import Load
from heeler.agents.decide.spares import Placement
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Mandate, Quote
from heeler.agents.state.store import ONLY
from heeler.events.incidents import Decision
from heeler.events.record import digest
from heeler.policies.pricing.inputs import Situation

_LONG, _BRIEF = timedelta(hours=4), timedelta(seconds=30)


def basis(
    nodes: Sequence[str], standing: Iterable[Clue], load: Load, situation: Situation, conduct: Conduct
) -> str | None:
    """A digest of those facts. None where time alone may soon turn the decision."""
    if situation.status != "open" or situation.may_pass or any(work.hung for work in load.work):
        return None
    evidence = [(c.finding.id, c.finding.count, c.finding.loss, c.kind, c.fault.severity) for c in standing]
    work = [(work.gpus, work.interval, work.stopped, work.slowdown) for work in load.work]
    configuration = conduct.state.configuration.get(ONLY)
    heard = [(run, seen.timestamp()) for run, seen in load.heard]
    return digest(configuration and configuration.time.timestamp(), nodes, evidence, heard, work)


def narrowed(basis: str | None, placement: Placement, load: Load, situation: Situation) -> str | None:
    """With what else a brief quote rests on: where the work would go, and what it has saved."""
    saved = [time.timestamp() for time in load.saved]
    return basis and digest(basis, placement.found, placement.spares, saved, situation.missed_checkpoint)


def quote(
    basis: str | None, narrow: str | None, decision: Decision, situation: Situation, conduct: Conduct
) -> Quote | None:
    """Brief, too, where the work may be staying only for want of a spare. None under Heeler's own cap."""
    if basis is None or narrow is None or situation.under_cap:
        return None
    stranded = bool(situation.work) and not situation.spared and situation.least not in ("none", "notify")
    if decision.when in ("never", "after_job") and not stranded:
        return Quote(basis=basis, until=conduct.now + _LONG)
    return Quote(basis=narrow, until=conduct.now + _BRIEF, lasts=False)


def standing(
    action: str, nodes: tuple[str, ...], basis: str | None, mandate: Mandate, conduct: Conduct
) -> Decision | None:
    """The published decision, while its quote holds and no one is being asked about its price."""
    quote, case = mandate.quote, conduct.state.cases.get(action)
    if not (quote and case) or quote.basis != basis or conduct.now >= quote.until or mandate.waiting:
        return None
    decision = case.incident.decision
    is_whole = (decision.nodes or decision.targets or nodes) == nodes  # a long list is cut to be published
    return decision if is_whole and case.incident.action == action else None


def covers(state: str, mandate: Mandate) -> bool:
    """No question is put on a quote, and no plan starts on a brief one."""
    starts = state == "ready" and not mandate.begun
    return bool(mandate.quote and not mandate.waiting and (mandate.quote.lasts or not starts))
