"""Whether a node may go back: it has stayed quiet under test, and its symptom has been looked for again."""

from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.execute.step_context import Verdict, Ward
from heeler.agents.state.rows import Chart
from heeler.policies.catalogue import HANDS_ON, REMEDIES


def recheck(chart: Chart, ward: Ward) -> Verdict | None:
    """None if nothing stands in the way."""
    limits, clues = ward.conduct.policy.execution, ward.clues(chart.node)
    if "validate" in chart.done and not ward.has_come(chart.since + limits.soak):
        return Verdict("waiting", "It must stay quiet for a while.")
    if chart.remedy == "validate":
        return _judge_test(chart, clues, ward)
    if chart.remedied is None:
        return None
    events = [c for c in clues if not c.is_rechecked and c.fault.remedy in HANDS_ON]
    if back := [c for c in events if c.finding.last > chart.remedied and c.kind in chart.faults]:
        return Verdict("failed", f"The fault came back: {back[0].finding.text}")
    states = [c for c in clues if c.is_rechecked and not c.well]
    ours = [] if chart.handed else [c for c in states if c.finding.id in chart.findings]
    others = [c for c in states if c.finding.id not in chart.findings and c.fault.remedy in HANDS_ON]
    if (ours or others) and not ward.has_come(chart.since + limits.recheck):
        return Verdict("waiting", f"It waits for {(ours or others)[0].finding.source} to see the fault gone.")
    if still := [c for c in ours if c.finding.last > chart.remedied]:
        return Verdict("failed", f"The fault is still there: {still[0].finding.text}")
    if ours:
        return Verdict("stuck", f"Nothing has looked again at this: {ours[0].finding.text}")
    if new := [*others, *(c for c in events if _is_beyond(c, chart))]:
        return Verdict("superseded", f"Another fault has come: {new[0].fault.title}.")
    return None


def _is_beyond(clue: Clue, chart: Chart) -> bool:
    """Whether the remedy cannot have answered it."""
    if chart.remedied is None or clue.finding.last > chart.remedied:
        return True
    stronger = REMEDIES.index(clue.fault.remedy) > REMEDIES.index(chart.remedy)
    return stronger and clue.finding.id not in chart.findings


def _judge_test(chart: Chart, clues: list[Clue], ward: Ward) -> Verdict | None:
    if chart.action in ward.unvalidated:
        return Verdict("waiting", "It waits for its peers' results.")
    if found := [clue for clue in clues if clue.finding.last >= chart.started]:
        return Verdict("failed", f"{found[0].fault.title}: {found[0].finding.text}")
    return None
