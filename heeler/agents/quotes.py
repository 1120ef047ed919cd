"""A decision to wait stands on its prices for a while, unless the facts that they rest on change."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from heeler.agents.clues import Clue
from heeler.agents.conduct import Conduct
from heeler.agents.dealings import Mandate, Quote
from heeler.agents.state import ONLY
from heeler.agents.work import Load
from heeler.events.incidents import Decision
from heeler.events.record import digest
from heeler.policies.situation import Situation

_LIFE = timedelta(hours=4)


def basis(
    nodes: Sequence[str], standing: Iterable[Clue], load: Load, situation: Situation, conduct: Conduct
) -> str | None:
    """A digest of those facts. None where time alone may soon turn the decision."""
    if situation.status != "open" or situation.may_pass or any(work.hung for work in load.work):
        return None
    evidence = [(c.finding.id, c.finding.count, c.finding.loss, c.kind, c.fault.severity) for c in standing]
    work = [(work.gpus, work.interval, work.stopped, work.slowdown) for work in load.work]
    configuration = conduct.state.configuration.get(ONLY)
    return digest(configuration and configuration.time, nodes, evidence, load.heard, work)


def quote(basis: str | None, decision: Decision, situation: Situation, conduct: Conduct) -> Quote | None:
    """None where the work may be staying only for want of a spare, or because of Heeler's own power cap."""
    stranded = bool(situation.work) and not situation.spared and situation.least not in ("none", "notify")
    if basis is None or decision.when not in ("never", "after_job") or stranded or situation.under_cap:
        return None
    return Quote(basis=basis, until=conduct.now + _LIFE)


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
