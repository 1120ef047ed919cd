"""What came of remedies and of warnings at this site, as tallies that move the policy's chances."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise
from math import expm1

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding, grouped
from heeler.agents.history.fault_history import FaultHistory
from heeler.agents.state.rows import Attempt, Tally
from heeler.agents.state.store import State
from heeler.agents.state.writers import history_records
from heeler.events.duration import hours
from heeler.policies.policy import Policy
from heeler.policies.pricing.probability import given, learned

_ALL = "*/warnings"  # its trials are the crashes that the catalogue expected
_CRASHES_A_TRIAL = 0.1  # so that by default the catalogue counts for one such crash
_WARNED = ("once", "twice", "thrice")
_MEMORY = 200  # trials: beyond this the older ones fade, since drivers and fleets change


def chance(state: State, fault: str, about: str, prior: float, policy: Policy) -> tuple[float, Tally]:
    """A learned chance, and the tally behind it.

    `about` is a remedy, which may work, or so many warnings, which may end in a crash.
    """
    tally = state.tallies.get(f"{fault}/{about}") or Tally()
    return learned(prior, policy.risk.prior_trials, tally.hits, tally.trials), tally


def crash_chance(state: State, finding: EnrichedFinding, repeats: int, policy: Policy) -> tuple[float, Tally]:
    """What is learned of all warnings carries over to each kind, and from that to one that is repeated."""
    site = state.tallies.get(_ALL) or Tally()
    weight = policy.risk.prior_trials * _CRASHES_A_TRIAL
    prior = given(finding.fault.crash_chance, learned(1, weight, site.hits, site.trials))
    found = chance(state, finding.kind, _WARNED[0], prior, policy)
    for about in _WARNED[1 : repeats + 1]:
        found = chance(state, finding.kind, about, given(found[0], policy.risk.repeat_odds), policy)
    return found


def warnings(findings: Iterable[EnrichedFinding], policy: Policy) -> Iterator[tuple[EnrichedFinding, int]]:
    """Each part's first warning of each kind, and how many others soon followed."""
    watched = (c for c in findings if c.node and c.fault.remedy == "watch" and c.fault.crash_chance)
    for alike in grouped(watched, lambda finding: (finding.component, finding.signature)):
        gaps = (later.time - sooner.raw.last for sooner, later in pairwise(alike))
        yield alike[0], sum(policy.correlation.fold < gap <= policy.risk.crash_after for gap in gaps)


def learn_from_remedies(state: State, diagnoses: Iterable[Diagnosis], policy: Policy) -> None:
    """Tally the remedies that have ended.

    A cure counts at once, and is taken back if the fault returns within the lemon window.
    """
    back = {(c.node, c.kind): c.raw.last for one in diagnoses for c in one.unresolved if c.raw.dated}
    on_sick = (key for node, _ in back for key in state.attempts_on.keys(node))
    for key in sorted({*state.attempts_to_tally.keys(True), *on_sick}):
        attempt = state.attempts[key]
        if not attempt.is_trial or attempt.held is False:
            continue
        returns = (back.get((attempt.node, fault)) for fault in attempt.faults)
        until = attempt.ended + policy.risk.lemon_window
        held = attempt.result == "cured" and not any(t and attempt.remedied < t <= until for t in returns)
        if held != attempt.held:
            hits, trials = (held, 1) if attempt.held is None else (-1, 0)
            for fault in attempt.faults:
                _count(state, f"{fault}/{attempt.remedy}", hits, trials)
            history_records.save_attempt(state, key, attempt.model_copy(update={"held": held}))


def learn_from_warnings(
    state: State, closed: Diagnosis, fault_history: FaultHistory, policy: Policy, now: datetime
) -> None:
    """Tally the warnings of an incident that has closed.

    A node that was treated might have crashed later, so it counts only as far as it was tried.
    """
    risk = policy.risk
    for finding, repeats in warnings(
        (c for c in closed.findings if c.caused_by is None and c.raw.live), policy
    ):
        last = max(other.raw.last for other in closed.findings)
        until = min(now, last + policy.correlation.quiet)
        treated = _first_attempt(state, finding, until)
        until = treated.remedied if treated else until
        crashed = any(
            finding.time <= past_fault.time <= until for past_fault in fault_history.on(finding.node)
        )
        tested = treated is not None and treated.remedy == "diagnose"
        sick = crashed or (treated is not None and treated.result == "failed")
        unseen = 1 + expm1(-max(hours(until - finding.time), 0) / hours(risk.crash_after))
        weight = 1 if sick else 1 - unseen * (1 - risk.diagnosis_finds * tested)
        _count(state, _ALL, sick, weight * finding.fault.crash_chance)
        for about in _WARNED[: repeats + 1]:
            _count(state, f"{finding.kind}/{about}", sick, weight)


def _first_attempt(state: State, finding: EnrichedFinding, until: datetime) -> Attempt | None:
    tried = (one for one in state.attempts_on[finding.node] if one.result not in ("untried", "released"))
    since = (one for one in tried if finding.time <= one.remedied <= until)
    return min(since, key=lambda one: (one.remedied, one.ended, one.action), default=None)


def _count(state: State, key: str, hits: float, trials: float) -> None:
    old = state.tallies.get(key) or Tally()
    hits, trials = max(old.hits + hits, 0), old.trials + trials
    fade = _MEMORY / max(trials, _MEMORY)
    state.tallies[key] = Tally(hits=round(hits * fade, 4), trials=round(trials * fade, 4))
