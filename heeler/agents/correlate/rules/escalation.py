"""What a failed remedy means for the evidence."""

from collections.abc import Iterable

from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.state.rows import Attempt
from heeler.policies.catalogue import REMEDIES, Remedy
from heeler.policies.policy import Policy

_NEXT: dict[Remedy, Remedy] = {"reset_gpu": "reboot"}


def escalate(clues: Iterable[Clue], recoveries: Recoveries, policy: Policy) -> None:
    """A fault that has outlived a remedy needs a stronger one."""
    for clue in clues:
        failed = [one for one in recoveries.attempts_on(clue.node) if _outlived(clue, one, policy)]
        if not failed:
            continue
        clue.outlived = last = max(failed, key=lambda one: (REMEDIES.index(one.remedy), one.ended))
        stronger = _NEXT.get(last.remedy, "diagnose" if clue.cohort else "repair")
        changes: dict[str, object] = {"remedy": max(stronger, clue.fault.remedy, key=REMEDIES.index)}
        if last.result == "failed" and clue.fault.effect != "dead":
            changes["effect"] = "unsafe"
        clue.fault = policy.catalogue.variant(clue.fault, **changes)
        recoveries.clear(clue)


def _outlived(clue: Clue, attempt: Attempt, policy: Policy) -> bool:
    if attempt.result in ("failed", "untried"):
        return clue.finding.id in attempt.findings
    # A reboot costs little more than another reset. A repair costs days, and takes a quicker relapse.
    within = policy.execution.probation if attempt.remedy == "reset_gpu" else policy.execution.relapse
    back = attempt.remedied < clue.finding.last and clue.time <= attempt.ended + within
    same = clue.kind in attempt.faults and clue.fault.lasts
    return attempt.result == "cured" and back and same
