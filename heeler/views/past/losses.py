"""What was lost, on the three ledgers, at the prices in force. Each GPU-hour is in one ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from heeler.events.incidents import Option
from heeler.events.record import UNKNOWN, Model
from heeler.policies.catalogue import Remedy
from heeler.policies.policy import Weights
from heeler.views.past.harm import Setback
from heeler.views.past.history import History
from heeler.views.past.setbacks import setbacks
from heeler.views.past.spans import EVER, Span, joined
from heeler.views.past.story import Story

LEAD = timedelta(minutes=30)  # a node may be closed this long before the first sign of its fault is dated

_REMEDIES: dict[str, Remedy] = {
    "ticket": "repair",
    "diagnose": "diagnose",
    "reboot": "reboot",
    "reset_gpu": "reset_gpu",
    "power_cap": "power_cap",
}
_ONCE: tuple[Remedy, ...] = ("notify", "restrict")  # for a plan, however many nodes it has


class Loss(NamedTuple):
    kind: str  # a setback's, or `out_of_service`, `maintenance`, `labour` or `parts`
    ledger: str
    story: Story | None
    model: str
    span: Span
    gpu_hours: float
    usd: float
    assumed: bool = False
    struck: datetime | None = None

    def within(self, period: Span) -> "Loss | None":
        if not self.span.hours:
            return self if period.start <= self.span.start < period.end else None
        span = self.span.within(period)
        share = span.hours / self.span.hours
        return (
            self._replace(span=span, gpu_hours=self.gpu_hours * share, usd=self.usd * share)
            if share
            else None
        )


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


def unweighted(option: Option, weights: Weights) -> Ledgers:
    """An option's price in plain dollars. That of a ledger with no weight was never recorded."""
    usd = {
        f"{ledger}_usd": round(getattr(option, f"{ledger}_usd") / weight, 2) if weight else 0
        for ledger, weight in weights
    }
    return Ledgers(name="predicted", **usd, total_usd=round(sum(usd.values()), 2))


class Accounts:
    def __init__(self, history: History) -> None:
        self._history, self._usage = history, history.usage
        self._stories = [story for story in history.stories.values() if not story.latest.merged_into]
        self.on: dict[str, list[Story]] = defaultdict(list)
        for story in self._stories:
            for node in story.nodes:
                self.on[node].append(story)
        self.closed = self._closed()
        self.setbacks = list(setbacks(history))
        self.losses = [*self._of_jobs(), *self._of_nodes(), *self._of_remedies()]

    def _closed(self) -> dict[str, list[Span]]:
        """By the scheduler's word, or by Heeler's own."""
        spans = defaultdict(
            list, {node: [one.span for one in some] for node, some in self._usage.closures.items()}
        )
        treatments = {one.sequence: one for story in self._stories for one in story.treatments}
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
        for setback in self.setbacks:
            if setback.kind == "waiting":
                yield from self._of_waiting(setback, waited)
                continue
            stint = setback.stint
            for model, nodes in Counter(map(self._model, stint.nodes)).items():
                gpus = stint.gpus * setback.share * nodes / len(stint.nodes)
                loss = self._priced(setback.kind, "scheduler", setback.story, model, setback.span, gpus)
                yield loss._replace(assumed=setback.assumed, struck=setback.struck)

    def _of_waiting(self, setback: Setback, waited: dict[str, list[Span]]) -> Iterator[Loss]:
        """The fleet loses only those of a waiting job's GPUs that nothing else takes up."""
        stint, idle = setback.stint, Counter[tuple[str, Span]]()
        for node in stint.nodes:
            spans = [setback.span]
            for taken in (self._usage.busy.get(node, []), self.closed.get(node, []), waited[node]):
                spans = [part for span in spans for part in span.without(taken)]
            waited[node] = joined([*waited[node], *spans])
            idle.update((self._model(node), span) for span in spans)
        for (model, span), nodes in idle.items():
            yield self._priced(
                "waiting", "scheduler", setback.story, model, span, stint.gpus * nodes / len(stint.nodes)
            )

    def _of_nodes(self) -> Iterator[Loss]:
        """A closed node is lost only once its work has left."""
        for node, spans in self.closed.items():
            planned = [one.span for one in self._usage.closures.get(node, ()) if one.planned]
            for closed in spans:
                early = Span(closed.start - LEAD, closed.end)
                met = [
                    one
                    for one in self.on[node]
                    if one.span.start <= early.end and early.start <= one.span.end
                ]
                story = min(
                    met, key=lambda one: (one.decided.decision.when == "never", one.span), default=None
                )
                kind = (
                    "maintenance"
                    if not story and any(p.within(closed).hours for p in planned)
                    else "out_of_service"
                )
                for span in Span(closed.start, min(closed.end, self._history.span.end)).without(
                    self._usage.busy.get(node, [])
                ):
                    yield self._priced(kind, "cfo", story, self._model(node), span, self._usage.gpus(node))

    def _of_remedies(self) -> Iterator[Loss]:
        """Heeler sees no timesheet or invoice, so each remedy that it began costs what the policy says."""
        counted = set()
        for story in self._stories:
            decided = story.decided.decision.remedy
            for effect in (effect for effect in story.effects if effect.state in ("done", "failed")):
                remedy = _REMEDIES.get(effect.kind) or next((one for one in _ONCE if one == decided), None)
                key = effect.id if effect.kind in _REMEDIES else effect.action
                if remedy is None or key in counted:
                    continue
                counted.add(key)
                policy, model, when = (
                    self._history.policy(effect.time),
                    self._model(effect.node),
                    Span(effect.time, effect.time),
                )
                if effort := policy.remedies.get(remedy):
                    wages = policy.prices.labour_hour * effort.labour / timedelta(hours=1)
                    for kind, ledger, usd in (
                        ("labour", "operator", wages),
                        ("parts", "cfo", effort.parts_usd),
                    ):
                        yield from [Loss(kind, ledger, story, model, when, 0, usd, assumed=True)] * bool(usd)

    def _priced(
        self, kind: str, ledger: str, story: Story | None, model: str, span: Span, gpus: float
    ) -> Loss:
        price = self._history.policy(span.start).prices.of(model)
        return Loss(kind, ledger, story, model, span, gpus * span.hours, gpus * span.hours * price)

    def _model(self, node: str | None) -> str:
        return (node and self._usage.roster[node].model) or UNKNOWN
