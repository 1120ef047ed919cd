"""Follow a job's step times against those that it had before."""

from datetime import datetime
from statistics import median

from pydantic import Field

from heeler.agents.detect.rules.stragglers import FEWEST, MAD, SIGMAS, Lag
from heeler.events.facts import Step
from heeler.events.record import Model
from heeler.policies.policy import Thresholds

_WARM_UP = 3  # steps that compile, and fill caches
_RESIZED = 50  # a job whose nodes change in number by over one in this many has a new pace
_MOST = 64  # steps in a baseline


class StepBaseline(Model):
    latest: tuple[datetime, int] | None = None
    steps: int = 0
    baseline: tuple[float, ...] = ()
    recent: tuple[float, ...] = ()
    slow_since: datetime | None = None
    slow_steps: int = 0  # since then
    patience: int = 0  # a job that has been slow and recovered, as for an evaluation, is given longer
    nodes: int = 0
    lag: Lag = Field(default_factory=Lag)

    @property
    def loss(self) -> float:
        """The share of its throughput that the job has lost."""
        return 1 - median(self.baseline) / median(self.recent) if self.slow_steps > self.patience else 0

    def after(self, step: Step, time: datetime, rules: Thresholds) -> "StepBaseline":
        if step.seconds <= 0 or (self.latest and (time, step.step) <= self.latest):
            return self
        resized = step.nodes and self.nodes and abs(len(step.nodes) - self.nodes) * _RESIZED > self.nodes
        pace = StepBaseline() if resized else self
        news = {"latest": (time, step.step), "steps": pace.steps + 1, "nodes": len(step.nodes) or self.nodes}
        pace = pace.model_copy(update=news)
        if pace.steps <= _WARM_UP:
            return pace
        lag = self.lag.after(step, rules)
        if self.lag.lagging and not lag.lagging:  # the steps that a straggler slowed say nothing of the job
            pace = pace.model_copy(update={"recent": (), "slow_since": None})
        return pace._timed(step.seconds, time, rules).model_copy(update={"lag": lag})

    def _timed(self, seconds: float, time: datetime, rules: Thresholds) -> "StepBaseline":
        recent, baseline, since = (*self.recent, seconds)[-rules.slow_steps :], self.baseline, self.slow_since
        if not since and len(self.recent) >= rules.slow_steps:
            baseline = (*baseline, self.recent[0])[-_MOST:]
        if len(baseline) >= FEWEST and len(recent) == rules.slow_steps:
            usual = median(baseline)
            margin = max(rules.slow_by * usual, SIGMAS * MAD * median(abs(one - usual) for one in baseline))
            if since and time - since > rules.new_normal:
                baseline, since = (), None
            elif min(recent) > usual + margin:
                since = since or time
            elif median(recent) < usual + margin / 2:
                since = None
        passed = self.slow_steps if not since and self.slow_steps <= _MOST else 0
        slow = {"slow_since": since, "slow_steps": self.slow_steps + 1 if since else 0}
        patience = max(self.patience, passed * 3 // 2)
        return self.model_copy(update={"baseline": baseline, "recent": recent, "patience": patience, **slow})
