"""What was lost, on the three ledgers, at the prices in force. Each GPU-hour is in one ledger."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from heeler.events.duration import hours
from heeler.events.effects import Effect
from heeler.events.incidents import Option
from heeler.events.record import UNKNOWN, Model
from heeler.policies.policy import Effort, Weights
from heeler.policies.remedies import REMEDY_OF_TASK, Remedy
from heeler.views.past.history import History
from heeler.views.past.job_impact import JobLoss
from heeler.views.past.lost_time import job_losses
from heeler.views.past.past_incident import PastIncident
from heeler.views.past.spans import EVER, Span, joined

LEAD = timedelta(minutes=30)  # a node may be cordoned this long before the first sign of its fault is dated

_ONCE: tuple[Remedy, ...] = ("notify", "restrict")  # for a plan, however many nodes it has


class Loss(NamedTuple):
    kind: str  # a setback's, or `out_of_service`, `maintenance`, `labour` or `parts`
    ledger: str
    past_incident: PastIncident | None
    model: str
    span: Span
    gpu_hours: float
    usd: float
    assumed: bool = False
    struck: datetime | None = None
    node: str | None = None  # the one that was out of service

    def within(self, period: Span) -> "Loss | None":
        if not self.span.hours:
            return self if period.start <= self.span.start < period.end else None
        span = self.span.within(period)
        share = span.hours / self.span.hours
        part = self._replace(span=span, gpu_hours=self.gpu_hours * share, usd=self.usd * share)
        return part if share else None


class Ledgers(Model):
    name: str
    gpu_hours: float = 0
    scheduler_usd: float
    cfo_usd: float
    operator_usd: float
    total_usd: float


def ledgers(name: str, losses: Iterable[Loss]) -> Ledgers:
    usd, gpu_hours = dict.fromkeys(("scheduler", "cfo", "operator"), 0.0), 0.0
    for loss in losses:
        usd[loss.ledger] += loss.usd
        gpu_hours += loss.gpu_hours
    amounts = {f"{ledger}_usd": round(amount, 2) for ledger, amount in usd.items()}
    return Ledgers(
        name=name, gpu_hours=round(gpu_hours, 2), **amounts, total_usd=round(sum(amounts.values()), 2)
    )


def grouped(losses: list[Loss], name: Callable[[Loss], str]) -> tuple[Ledgers, ...]:
    groups: dict[str, list[Loss]] = defaultdict(list)
    for loss in losses:
        groups[name(loss)].append(loss)
    return tuple(
        sorted((ledgers(*group) for group in groups.items()), key=lambda one: (-one.total_usd, one.name))
    )


def unweighted(option: Option, weights: Weights) -> Ledgers:
    """An option's price in plain dollars. That of a ledger with no weight was never recorded."""
    usd = {
        f"{ledger}_usd": round(getattr(option, f"{ledger}_usd") / weight, 2) if weight else 0
        for ledger, weight in weights
    }
    return Ledgers(name="predicted", **usd, total_usd=round(sum(usd.values()), 2))


class LossTotals:
    def __init__(self, history: History) -> None:
        self._history, self._usage = history, history.usage
        self._past_incidents = [
            past_incident
            for past_incident in history.past_incidents.values()
            if not past_incident.latest.merged_into
        ]
        self.on: dict[str, list[PastIncident]] = defaultdict(list)
        for past_incident in self._past_incidents:
            for node in past_incident.nodes:
                self.on[node].append(past_incident)
        self.cordoned = self._cordoned()
        self.job_losses = list(job_losses(history))
        self.losses = [*self._of_jobs(), *self._of_nodes(), *self._of_remedies()]

    def _cordoned(self) -> dict[str, list[Span]]:
        """By the scheduler's word, or by Heeler's own."""
        spans: dict[str, list[Span]] = defaultdict(list)
        for node, cordons in self._usage.cordons.items():
            spans[node] += (cordon.span for cordon in cordons)
        treatments = {
            one.sequence: one for past_incident in self._past_incidents for one in past_incident.treatments
        }
        since: dict[str, datetime] = {}
        for _, treatment in sorted(treatments.items()):
            if treatment.closed:
                since.setdefault(treatment.node, treatment.time)
            elif treatment.node in since:
                spans[treatment.node].append(Span(since.pop(treatment.node), treatment.time))
        for node, start in since.items():
            spans[node].append(Span(start, EVER))
        return {node: joined(some) for node, some in spans.items()}

    def _of_jobs(self) -> Iterator[Loss]:
        waited: dict[str, list[Span]] = defaultdict(list)
        for job_loss in self.job_losses:
            if job_loss.kind == "waiting":
                yield from self._of_waiting(job_loss, waited)
                continue
            past_run = job_loss.past_run
            for model, nodes in Counter(map(self._model, past_run.nodes)).items():
                gpus = past_run.gpus * job_loss.share * nodes / len(past_run.nodes)
                loss = self._priced(
                    job_loss.kind, "scheduler", job_loss.past_incident, model, job_loss.span, gpus
                )
                yield loss._replace(assumed=job_loss.assumed, struck=job_loss.struck)

    def _of_waiting(self, job_loss: JobLoss, waited: dict[str, list[Span]]) -> Iterator[Loss]:
        """The fleet loses only those of a waiting job's GPUs that nothing else takes up."""
        past_run, idle = job_loss.past_run, Counter[tuple[str, Span]]()
        for node in past_run.nodes:
            spans = [job_loss.span]
            for taken in (self._usage.busy.get(node, []), self.cordoned.get(node, []), waited[node]):
                spans = [part for span in spans for part in span.without(taken)]
            waited[node] = joined([*waited[node], *spans])
            idle.update((self._model(node), span) for span in spans)
        for (model, span), nodes in idle.items():
            gpus = past_run.gpus * nodes / len(past_run.nodes)
            yield self._priced("waiting", "scheduler", job_loss.past_incident, model, span, gpus)

    def _of_nodes(self) -> Iterator[Loss]:
        """The hours that nodes were out of service. A cordoned node is lost only once its work has left."""
        for node, spans in self.cordoned.items():
            planned = [one.span for one in self._usage.cordons.get(node, ()) if one.planned]
            model, gpus, busy = self._model(node), self._usage.gpus(node), self._usage.busy.get(node, [])
            uncounted = joined([*busy, *self._usage.away.get(node, ()), *self._history.unseen])
            for cordoned in spans:
                past_incident = self._blamed(node, cordoned)
                meant = not past_incident and any(window.within(cordoned).hours for window in planned)
                kind = "maintenance" if meant else "out_of_service"
                for span in Span(cordoned.start, min(cordoned.end, self._history.span.end)).without(
                    uncounted
                ):
                    yield self._priced(kind, "cfo", past_incident, model, span, gpus)._replace(node=node)

    def _blamed(self, node: str, cordoned: Span) -> PastIncident | None:
        """The incident that a cordon was for: the first that wanted the node, or else the first."""
        start, end = cordoned.start - LEAD, cordoned.end
        met = [one for one in self.on[node] if one.span.start <= end and start <= one.span.end]
        return min(met, key=lambda one: (one.decided.decision.when == "never", one.span), default=None)

    def _of_remedies(self) -> Iterator[Loss]:
        """Labour and parts.

        Heeler sees no timesheet or invoice, so each remedy that it began costs what the policy says.
        """
        begun: dict[str, tuple[PastIncident, Remedy, Effect]] = {}
        for past_incident in self._past_incidents:
            for key, remedy, effect in _remedies(past_incident):
                begun.setdefault(key, (past_incident, remedy, effect))
        for past_incident, remedy, effect in begun.values():
            policy, model = self._history.policy(effect.time), self._model(effect.node)
            effort, when = policy.remedies.get(remedy, Effort()), Span(effect.time, effect.time)
            if wages := policy.prices.labour_hour * hours(effort.labour):
                yield Loss("labour", "operator", past_incident, model, when, 0, wages, assumed=True)
            if effort.parts_usd:
                yield Loss("parts", "cfo", past_incident, model, when, 0, effort.parts_usd, assumed=True)

    def _priced(
        self, kind: str, ledger: str, past_incident: PastIncident | None, model: str, span: Span, gpus: float
    ) -> Loss:
        price = self._history.policy(span.start).prices.of(model)
        return Loss(kind, ledger, past_incident, model, span, gpus * span.hours, gpus * span.hours * price)

    def _model(self, node: str | None) -> str:
        return (node and self._usage.machines[node].model) or UNKNOWN


def _remedies(past_incident: PastIncident) -> Iterator[tuple[str, Remedy, Effect]]:
    """Each under a key that is the same for all the incidents that share its plan."""
    once = next((remedy for remedy in _ONCE if remedy == past_incident.decided.decision.remedy), None)
    for effect in past_incident.effects:
        # A repair goes ahead though no connector takes its ticket.
        if effect.state in ("done", "failed") or (effect.kind, effect.state) == ("ticket", "unsupported"):
            if effect.kind in REMEDY_OF_TASK:
                is_shared = effect.kind == "ticket" and past_incident.latest.cause.component.node is None
                yield (
                    f"{effect.action}/repair" if is_shared else effect.id,
                    REMEDY_OF_TASK[effect.kind],
                    effect,
                )
            elif once:
                yield effect.action, once, effect
