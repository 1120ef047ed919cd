"""News of nodes, jobs and checkpoints. What bears on no open incident waits for the owner's next tick.

The owner keeps only a job's last two checkpoints, so they are sent only when that job is in trouble.
"""

from collections.abc import Collection

from heeler.agents.owner import Owner
from heeler.events.facts import Queue
from heeler.sim.adapter import facts, texts
from heeler.sim.adapter.intake import Intake, Timed
from heeler.sim.controls import Controls
from heeler.sim.hardware import Process
from heeler.sim.observations import ListedNode, ListedRun, News, Observed, PaceChange, Stalled, Waiting

_MOST = 256  # facts in a signal


class Listings:
    def __init__(self, controls: Controls, intake: Intake) -> None:
        self._controls, self._env, self._intake = controls, controls.env, intake
        self._waiting: dict[object, tuple[float, ListedNode | ListedRun]] = {}
        self._listed: dict[str, ListedNode] = {}
        self._saved: dict[str, float] = {}  # each job's last checkpoint that has been reported
        self._watched: Collection[str] = ()
        self._awaiting: Collection[str] = ()
        self._followed: set[str] = set()
        self._hurried = False
        self._started: set[str] = set()  # the jobs that have run, and are not over
        self._pending: dict[str, int] = {}  # the sizes of those that lack nodes
        self._queue = Queue(source="scheduler")  # as last listed

    def hear(self, news: News) -> None:
        match news:
            case ListedNode():
                self._waiting[news.node] = self._env.now, news
                before = self._listed.get(news.node)
                if news.node in self._watched or before is None or before.cordon_reason != news.cordon_reason:
                    self._hurry()
            case ListedRun():
                self._waiting[news.job, news.started] = self._env.now, news
                self._note(news)
            case Waiting() if news.job not in self._pending:
                self._pending[news.job] = self._controls.size(news.job)
                self._hurry()
            case Observed() if run := self._controls.run_on(news.node):
                self._report(run.job)
            case PaceChange() | Stalled():
                self._report(news.run.job)

    def watch(self, owner: Owner) -> None:
        """Follow the nodes that the owner blames or treats. A plan that awaits a checkpoint hears at once."""
        incidents = (incident for incident in owner.incidents() if incident.status == "open")
        blamed = (one.cause.component.node for one in incidents if one.decision.remedy != "notify")
        statuses = owner.node_statuses()
        self._watched = {*filter(None, blamed), *statuses}
        self._awaiting = {node for node, status in statuses.items() if status.when == "at_checkpoint"}
        for node in sorted(self._awaiting):
            if (run := self._controls.run_on(node)) and run.job not in self._followed:
                self._followed.add(run.job)
                self._env.process(self._follow(run, node))

    def flush(self) -> None:
        waiting, self._waiting, self._hurried = self._waiting, {}, False
        said: list[Timed] = []
        for time, news in waiting.values():
            if isinstance(news, ListedRun):
                said.append((time, facts.job(news)))
            elif news != self._listed.get(news.node):
                self._listed[news.node] = news
                said.append((time, facts.node(news)))
        requeued, sizes = self._started & self._pending.keys(), set(self._pending.values()) - {1}
        queue = Queue(source="scheduler", requeued=tuple(sorted(requeued)), next_sizes=tuple(sorted(sizes)))
        if queue != self._queue:
            self._queue = queue
            said.append((self._env.now, queue))
        said.sort(key=lambda timed: timed[0])
        for start in range(0, len(said), _MOST):
            self._intake.post_listing(said[start : start + _MOST])
        for run in filter(None, map(self._controls.run_on, sorted(self._watched))):
            self._report(run.job)

    def _note(self, run: ListedRun) -> None:
        (self._started.discard if self._controls.has_ended(run.job) else self._started.add)(run.job)
        self._pending.pop(run.job, None)
        if run.ended is not None and not self._controls.has_ended(run.job):
            self._report(run.job)
        if len(self._waiting) >= _MOST or any(node in self._watched for node in run.nodes):
            self._hurry()

    def _hurry(self) -> None:
        if not self._hurried:
            self._hurried = True
            self._env.timeout(1).callbacks.append(lambda _: self.flush())

    def _follow(self, run: ListedRun, node: str) -> Process:
        while node in self._awaiting and self._controls.run_on(node) == run:
            self._report(run.job)
            yield from self._controls.await_checkpoint(node)
            if not self._report(run.job):
                break
        self._followed.remove(run.job)

    def _report(self, job: str) -> bool:
        new = [time for time in self._controls.checkpoints(job) if time > self._saved.get(job, 0)]
        if new:
            self._saved[job] = new[-1]
            self._intake.post("".join(texts.report(time, job, "checkpoint") for time in new))
        return bool(new)
