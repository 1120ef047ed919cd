"""Add to the pricing inputs what depends on the rest of the fleet and on its history."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from operator import attrgetter

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.decide.shared_repairs import shared_parts
from heeler.agents.decide.spares import Placement, SpareAllocator
from heeler.agents.history import repair_times, success_rates
from heeler.agents.history.fault_history import FaultHistory, ages
from heeler.agents.state.rows import Tally
from heeler.agents.state.tick_context import TickContext
from heeler.events.duration import hours
from heeler.events.incidents import Decision
from heeler.policies.pricing.inputs import FleetCapacity, PricingInputs, Work
from heeler.policies.pricing.probability import still_coming
from heeler.policies.pricing.wait_for_warning import after_silence
from heeler.policies.remedies import NEEDS_EMPTY_NODE, Remedy, candidates


class FleetInputs:
    """One tick's. What takes a look at the whole fleet is worked out once, and only if it is wanted."""

    def __init__(
        self, context: TickContext, diagnoses: Collection[Diagnosis], spares: SpareAllocator
    ) -> None:
        self._context, self._diagnoses, self._spares = context, diagnoses, spares
        self._state, self._policy = context.state, context.policy
        self._fault_history = FaultHistory(context.state, diagnoses, context.fleet)
        self._running: dict[datetime, tuple[Work | None, int]] = {}
        self._leaving = 0  # cordoned nodes that will each need a spare when their job restarts
        self._shared = shared_parts(finding for diagnosis in diagnoses for finding in diagnosis.unresolved)
        self._repairs = self._parts(
            node for node, remediation in context.state.remediations.items() if remediation.remedy == "repair"
        )

    def of(
        self,
        inputs: PricingInputs,
        group: Sequence[Diagnosis],
        nodes: Sequence[str],
        unresolved: Sequence[EnrichedFinding],
        placement: Placement,
    ) -> tuple[PricingInputs, dict[str, Tally]]:
        """The inputs, and the outcomes at this site that they rest on, by remedy or as `warning`."""
        if inputs.status != "open" or not nodes or inputs.min_remedy not in ("watch", *NEEDS_EMPTY_NODE):
            return inputs, {}
        clock = max(diagnosis.minute for diagnosis in group)
        tallies: dict[str, Tally] = {}
        gravest = max(unresolved, key=lambda finding: finding.fault.severity)
        success: dict[Remedy, float] = {}
        for remedy in candidates(inputs.min_remedy):
            prior = self._policy.remedies[remedy].success
            success[remedy], tallies[remedy] = success_rates.chance(
                self._state, gravest.kind, remedy, prior, self._policy
            )
        crash_chance, tallies["warning"] = self._crash_chance(unresolved, clock)
        earlier = self._fault_history.before(nodes, group)
        return self._fading(inputs, nodes, unresolved)._replace(
            crash_chance=crash_chance,
            success=success,
            repair_takes=self._repair_takes,
            earlier=ages(earlier, clock),
            capacity=self._capacity(nodes, placement, max(diagnosis.as_of for diagnosis in group)),
        ), tallies

    @cached_property
    def _repair_takes(self) -> float | None:
        return repair_times.mean_hours(self._state)

    def take(self, decision: Decision, inputs: PricingInputs) -> None:
        """Count a plan's repairs and spares against later plans.

        Plans join the queues for technicians and for spares in the order in which they open.
        """
        self._repairs |= self._parts(decision.nodes if decision.remedy == "repair" else ())
        if decision.when == "after_job" and inputs.is_shared:
            self._leaving += len(decision.nodes)

    def _parts(self, nodes: Iterable[str]) -> set[str]:
        """What would be repaired for these nodes."""
        return {self._shared.get(node, node) for node in nodes}

    def _crash_chance(self, unresolved: Sequence[EnrichedFinding], clock: datetime) -> tuple[float, Tally]:
        """The chance of a crash, and the tally behind it.

        A warning means more if it is repeated, and less the longer that nothing has come of it.
        """
        known = [finding.fault.crash_chance for finding in unresolved if finding.fault.remedy != "watch"]
        chances, risk = [(max(known, default=0), Tally())], self._policy.risk
        for finding, repeats in success_rates.warnings(unresolved, self._policy):
            chance, tally = success_rates.crash_chance(self._state, finding, repeats, self._policy)
            age = hours(clock - finding.time)
            last = max(one.raw.last for one in unresolved if one.component == finding.component)
            chance = still_coming(chance, hours(risk.crash_after), age)
            chances.append((after_silence(chance, hours(clock - last), risk), tally))
        return max(chances, key=lambda pair: pair[0])

    def _fading(
        self, inputs: PricingInputs, nodes: Sequence[str], unresolved: Sequence[EnrichedFinding]
    ) -> PricingInputs:
        """What our own power caps, and a slowdown's earlier spells, say of whether it will pass."""
        lingers = self._policy.execution.cap_lingers
        capped = all(f"power_cap/{node}" in self._state.marks for node in nodes)
        if capped and lingers and all(finding.is_measured for finding in unresolved):
            return inputs._replace(passes=1, fades=hours(lingers), under_cap=True)
        if not inputs.may_pass:
            return inputs
        # One that is back, as heat is when its cap is lifted, has lasted since it first showed.
        fading = {(finding.node, finding.kind) for finding in unresolved if finding.fault.fades}
        since = max(finding.time for finding in unresolved if finding.fault.fades)
        lately = since - lingers - self._policy.correlation.follow
        spells = (c for one in self._diagnoses for c in one.findings if c.cleared and c.cleared > lately)
        first = min(
            (finding.time for finding in spells if (finding.node, finding.kind) in fading), default=since
        )
        return inputs.aged(hours(since - first))

    def _capacity(self, nodes: Sequence[str], placement: Placement, at: datetime) -> FleetCapacity:
        if at not in self._running:
            self._running[at] = self._typical(at)
        next_job, busy = self._running[at]
        free = self._spares.free(nodes[0], at).difference(placement.spares)
        unreserved = free.difference(self._spares.shelves.get(("marked",), ()))
        return FleetCapacity(
            # Nodes that stand empty for a large pending job are not idle.
            idle=0 if self._spares.is_wanted(nodes[0], at) else len(unreserved),
            next_job=next_job,
            spares_left=len(free) - self._leaving if placement.spares else None,
            busy_nodes=busy,
            repairs_ahead=len(self._repairs - self._parts(nodes)),
        )

    def _typical(self, at: datetime) -> tuple[Work | None, int]:
        """The job that a busy node is in, on average, and how many nodes are busy."""
        fleet, defaults = self._context.fleet, self._policy.jobs
        nodes = gpus = restart = interval = 0.0
        assumed, usual = defaults.gpus_per_node, (hours(defaults.restart), hours(defaults.checkpoint_every))
        for run in sorted(fleet.schedule.running(at), key=attrgetter("id")):
            (takes, every), size = run.habits, len(run.nodes) * fleet.run_gpus(run, assumed)
            nodes, gpus = nodes + len(run.nodes), gpus + size
            restart += size * (usual[0] if takes is None else takes)
            interval += size * (usual[1] if every is None else every)
        return Work(round(gpus / nodes), 0, restart / gpus, interval / gpus) if gpus else None, int(nodes)
