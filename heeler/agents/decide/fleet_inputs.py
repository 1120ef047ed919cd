"""Add to a situation what the rest of the fleet, and its past, mean for the prices."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from operator import attrgetter

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import Clue
from heeler.agents.decide.shared_repairs import shared_parts
from heeler.agents.decide.spares import Placement, Spares
from heeler.agents.history import success_rates
from heeler.agents.history.fault_history import Offences, ages
from heeler.agents.state.node_access import Conduct
from heeler.agents.state.rows import Tally
from heeler.events.duration import hours
from heeler.events.incidents import Decision
from heeler.policies.catalogue import HANDS_ON, Remedy
from heeler.policies.pricing.inputs import Market, Situation, Work
from heeler.policies.pricing.probability import still_coming
from heeler.policies.pricing.wait_for_warning import after_silence


class Outlook:
    """One tick's. What takes a look at the whole fleet is worked out once, and only if it is wanted."""

    def __init__(self, conduct: Conduct, diagnoses: Collection[Diagnosis], spares: Spares) -> None:
        self._conduct, self._diagnoses, self._spares = conduct, diagnoses, spares
        self._state, self._policy = conduct.state, conduct.policy
        self._offences = Offences(conduct.state, diagnoses, conduct.fleet)
        self._running: dict[datetime, tuple[Work | None, int]] = {}
        self._leaving = 0  # closed nodes that will each need a spare when their job restarts
        self._shared = shared_parts(clue for diagnosis in diagnoses for clue in diagnosis.standing)
        self._repairs = self._parts(
            node for node, chart in conduct.state.charts.items() if chart.remedy == "repair"
        )

    def of(
        self,
        situation: Situation,
        group: Sequence[Diagnosis],
        nodes: Sequence[str],
        standing: Sequence[Clue],
        placement: Placement,
    ) -> tuple[Situation, dict[str, Tally]]:
        """The situation, and the outcomes at this site that it rests on, by remedy or as `warning`."""
        if situation.status != "open" or not nodes or situation.least not in ("watch", *HANDS_ON):
            return situation, {}
        clock = max(diagnosis.minute for diagnosis in group)
        tallies: dict[str, Tally] = {}
        gravest = max(standing, key=lambda clue: clue.fault.severity)
        success: dict[Remedy, float] = {}
        for remedy in HANDS_ON:
            prior = self._policy.remedies[remedy].success
            success[remedy], tallies[remedy] = success_rates.chance(
                self._state, gravest.kind, remedy, prior, self._policy
            )
        crash_chance, tallies["warning"] = self._crash_chance(standing, clock)
        earlier = self._offences.before(nodes, group)
        return self._fading(situation, nodes, standing)._replace(
            crash_chance=crash_chance,
            success=success,
            earlier=ages(earlier, clock),
            repeats=ages(self._offences.repeated_by(gravest, earlier) if len(nodes) == 1 else (), clock),
            market=self._market(nodes, placement, max(diagnosis.as_of for diagnosis in group)),
        ), tallies

    def take(self, decision: Decision, situation: Situation) -> None:
        """Plans join the queues for technicians and for spares in the order in which they open."""
        self._repairs |= self._parts(decision.nodes if decision.remedy == "repair" else ())
        if decision.when == "after_job" and situation.is_shared:
            self._leaving += len(decision.nodes)

    def _parts(self, nodes: Iterable[str]) -> set[str]:
        """What would be repaired for these nodes."""
        return {self._shared.get(node, node) for node in nodes}

    def _crash_chance(self, standing: Sequence[Clue], clock: datetime) -> tuple[float, Tally]:
        """A warning means more if it is repeated, and less the longer that nothing has come of it."""
        known = [clue.fault.crash_chance for clue in standing if clue.fault.remedy != "watch"]
        chances, risk = [(max(known, default=0), Tally())], self._policy.risk
        for clue, repeats in success_rates.warnings(standing, self._policy):
            chance, tally = success_rates.crash_chance(self._state, clue, repeats, self._policy)
            age = hours(clock - clue.time)
            last = max(one.finding.last for one in standing if one.component == clue.component)
            chance = still_coming(chance, hours(risk.crash_after), age)
            chances.append((after_silence(chance, hours(clock - last), risk), tally))
        return max(chances, key=lambda pair: pair[0])

    def _fading(self, situation: Situation, nodes: Sequence[str], standing: Sequence[Clue]) -> Situation:
        """What our own power caps, and a slowdown's earlier spells, say of whether it will pass."""
        lingers = self._policy.execution.cap_lingers
        capped = all(f"power_cap/{node}" in self._state.marks for node in nodes)
        if capped and lingers and all(clue.is_measured for clue in standing):
            return situation._replace(passes=1, fades=hours(lingers), under_cap=True)
        if not situation.may_pass:
            return situation
        # One that is back, as heat is when its cap is lifted, has lasted since it first showed.
        fading = {(clue.node, clue.kind) for clue in standing if clue.fault.fades}
        since = max(clue.time for clue in standing if clue.fault.fades)
        lately = since - lingers - self._policy.correlation.follow
        spells = (c for one in self._diagnoses for c in one.clues if c.cleared and c.cleared > lately)
        first = min((clue.time for clue in spells if (clue.node, clue.kind) in fading), default=since)
        return situation.aged(hours(since - first))

    def _market(self, nodes: Sequence[str], placement: Placement, at: datetime) -> Market:
        if at not in self._running:
            self._running[at] = self._typical(at)
        next_job, busy = self._running[at]
        free = self._spares.free(nodes[0], at).difference(placement.spares)
        unreserved = free.difference(self._spares.shelves.get(("marked",), ()))
        return Market(
            # Nodes that stand empty for a large pending job are not idle.
            idle=0 if self._spares.is_wanted(nodes[0], at) else len(unreserved),
            next_job=next_job,
            spares_left=len(free) - self._leaving if placement.spares else None,
            busy_nodes=busy,
            repairs_ahead=len(self._repairs - self._parts(nodes)),
        )

    def _typical(self, at: datetime) -> tuple[Work | None, int]:
        """The job that a busy node is in, on average, and how many nodes are busy."""
        fleet, defaults = self._conduct.fleet, self._policy.jobs
        nodes = gpus = restart = interval = 0.0
        assumed, usual = defaults.gpus_per_node, (hours(defaults.restart), hours(defaults.checkpoint_every))
        for run in sorted(fleet.schedule.running(at), key=attrgetter("id")):
            (takes, every), size = run.habits, len(run.nodes) * fleet.run_gpus(run, assumed)
            nodes, gpus = nodes + len(run.nodes), gpus + size
            restart += size * (usual[0] if takes is None else takes)
            interval += size * (usual[1] if every is None else every)
        return Work(round(gpus / nodes), 0, restart / gpus, interval / gpus) if gpus else None, int(nodes)
