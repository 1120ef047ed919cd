"""News of nodes, jobs and checkpoints. What bears on no open incident waits for the owner's next tick.

The owner keeps only a job's last two checkpoints, so they are sent only when that job is in trouble.
"""

from collections.abc import Collection, Iterator

from heeler.agents.owner import Owner
from heeler.sim.adapter import slurm_json, texts
from heeler.sim.adapter.intake import Intake
from heeler.sim.controls import Controls
from heeler.sim.hardware import Process
from heeler.sim.observations import ListedNode, ListedRun, News, Observed, PaceChange, Stalled, Waiting
from heeler.sim.worlds import MINUTE

_MOST = 256  # changes that may wait
_QUEUE_EVERY = 5 * MINUTE  # as the collector repeats it, but only when the owner is about to tick


class Listings:
    def __init__(self, controls: Controls, intake: Intake) -> None:
        self._controls, self._env, self._intake = controls, controls.env, intake
        self._changed_nodes: dict[str, ListedNode] = {}
        self._changed_jobs: dict[str, ListedRun] = {}
        self._listed: dict[str, ListedNode] = {}
        self._saved: dict[str, float] = {}  # each job's last checkpoint that has been reported
        self._watched: Collection[str] = ()
        self._awaiting: Collection[str] = ()
        self._followed: set[str] = set()
        self._hurried = False
        self._started: set[str] = set()  # the jobs that have run, and are not over
        self._pending: dict[str, int] = {}  # the sizes of those that lack nodes
        self._queue_changed = False
        self._queue_listed = 0.0

    def hear(self, news: News) -> None:
        match news:
            case ListedNode():
                self._changed_nodes[news.node] = news
                before = self._listed.get(news.node)
                if news.node in self._watched or before is None or before.cordon_reason != news.cordon_reason:
                    self._hurry()
            case ListedRun():
                self._note(news)
            case Waiting() if news.job not in self._pending:
                self._wait(news.job)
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
        self._hurried = False
        self._list_nodes()
        self._list_jobs()
        for run in filter(None, map(self._controls.run_on, sorted(self._watched))):
            self._report(run.job)

    def _list_nodes(self) -> None:
        changed = {name: new for name, new in self._changed_nodes.items() if new != self._listed.get(name)}
        self._listed |= changed
        self._changed_nodes = {}
        # Heeler takes a listing of most of the nodes for a listing of all.
        nodes = self._listed if 2 * len(changed) > len(self._listed) else changed
        if nodes:
            records = (slurm_json.node(node, self._controls.has_reservation) for node in nodes.values())
            self._intake.post(slurm_json.listing("nodes", records, self._env.now))

    def _list_jobs(self) -> None:
        now = self._env.now
        if self._changed_jobs or self._queue_changed or now - self._queue_listed > _QUEUE_EVERY:
            records = [*map(slurm_json.job, self._changed_jobs.values()), *self._queue()]
            self._changed_jobs, self._queue_changed, self._queue_listed = {}, False, now
            self._intake.post_jobs(slurm_json.listing("jobs", records, now))

    def _queue(self) -> Iterator[slurm_json.Record]:
        for job, size in self._pending.items():
            yield slurm_json.pending_job(job, size, "Resources", has_run=job in self._started)
        if next_in_backlog := self._controls.next_in_backlog:
            yield slurm_json.pending_job(*next_in_backlog, "Priority", has_run=False)

    def _note(self, run: ListedRun) -> None:
        is_over = self._controls.has_ended(run.job)
        (self._started.discard if is_over else self._started.add)(run.job)
        if run.ended is not None and not is_over:  # it has been requeued
            self._changed_jobs.pop(run.job, None)
            self._report(run.job)
            self._wait(run.job)
        else:
            self._changed_jobs[run.job] = run
            self._pending.pop(run.job, None)
        if len(self._changed_jobs) >= _MOST or any(node in self._watched for node in run.nodes):
            self._hurry()

    def _wait(self, job: str) -> None:
        self._pending[job], self._queue_changed = self._controls.size(job), True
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
