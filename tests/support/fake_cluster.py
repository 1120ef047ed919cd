"""A made-up cluster that does what its owner asks, as a scheduler and its connectors would."""

import heapq
from collections import defaultdict
from functools import cache
from itertools import count

from heeler.agents.owner import Owner
from heeler.agents.state.store import State
from heeler.events.commands import Answer, Handback, Inspection, Opinion, Pause, Removal, Reply
from heeler.events.effects import Claim, Outcome, Treatment
from heeler.events.facts import OUR_REASON, Checkpoint, Hints, Job, Node
from heeler.events.inbox import Dated, Snapshot, Tick
from heeler.events.reasons import is_slurms_own
from heeler.policies.remedies import DONE_TO_NODE, RESTARTS
from heeler.topology import hostlist
from tests.support.log_builder import DAY, HOUR, MINUTE, T0, LogBuilder, OwnerDriver, at, nodes

POLL = 10  # seconds until a collector sees a change
TAKES = {"reboot": 5 * MINUTE, "validate": 10 * MINUTE, "diagnose": 30 * MINUTE}
TRAINING = Hints(kind="training", checkpoint_every="60m", restart="15m")
DISRUPTIVE = (*DONE_TO_NODE, "validate")


@cache
def _members(listed):
    return frozenset(hostlist.expand(listed))


class FakeCluster(OwnerDriver):
    """Times are seconds from T0. `script` holds, by kind, the results that come before the true ones."""

    def __init__(self, size=20, restart_each_record=False, marks=None, **settings):
        self.restart_each_record, self.now = restart_each_record, 0
        super().__init__(**{"mode": "auto", **settings})
        self.names, self.marks = nodes(1, size), marks or {}
        self.cordoned, self.jobs, self.labels = {}, {}, defaultdict(set)
        self.script, self.did, self.tasks = defaultdict(list), [], []
        self.disruptions = []  # the ids of the tasks that must not be done twice
        self.idle = False  # no worker claims anything
        self._agenda, self._busy, self._numbers = [], set(), count()
        self._tell(*map(self._node, self.names))

    def step(self, record):
        super().step(record)
        if self.restart_each_record:
            self.state = State(self.owner.rows())
            self.owner = Owner("default", self.state)

    # What happens to the cluster

    def job(self, id, on, hints=TRAINING, ran=2 * HOUR, left=2 * DAY, **more):
        times = {"started": at(self.now - ran), "deadline": at(self.now + left), **more}
        self.jobs[id] = Job(id=id, nodes=hostlist.compress(on), gpus=8 * len(on), hints=hints, **times)
        return self._tell(self.jobs[id], *map(self._node, on))

    def end(self, id):
        job = self.jobs.pop(id)
        return self._tell(job.model_copy(update={"ended": at(self.now)}), *map(self._node, self._on(job)))

    def checkpoint(self, id):
        return self._tell(Checkpoint(job=id))

    def xid(self, node, code=79, **more):
        return self.see(LogBuilder().xid(node, code, when=self.now, **more))

    def leak(self, node):
        row = f"1 | {at(self.now):%m/%d/%Y | %H:%M:%S} | Cooling Device Leak | Coolant leak detected | Asserted\n"
        return self.see(LogBuilder().add(f"nodes/{node}/sel.txt", row))

    def see(self, logs):
        for record in self.records(logs, self.now):
            self.step(record)
        return self

    def cordon(self, node, reason):
        self.cordoned[node] = reason
        return self._poll(node)

    def uncordon(self, node):
        del self.cordoned[node]
        return self._poll(node)

    def mark(self, node, *marks):
        self.marks[node] = marks
        return self._poll(node)

    def listed_for(self, seconds):
        """Time passes, and a collector lists the nodes every few hours."""
        for _ in range(seconds // (3 * HOUR)):
            self.run(3 * HOUR)._tell(*map(self._node, self.names))
        return self.run(seconds % (3 * HOUR))

    # What people say

    def answer(self, approve=True, incident=None, **fields):
        incident = incident or self.incident
        about = {"incident": incident.id, "revision": incident.revision, "approve": approve}
        return self.order(Answer, **about | fields)

    def pause(self, paused=True):
        return self.order(Pause, paused=paused)

    def hand_back(self, node, done=True):
        return self.order(Handback, node=node, done=done)

    def validate(self, names):
        return self.order(Inspection, nodes=names)

    def verdict(self, incident, right=False):
        return self.order(Opinion, incident=incident.id, right=right)

    def remove(self, names):
        return self.order(Removal, nodes=names)

    def switch(self, **settings):
        self.configure(self.now, **settings)
        return self

    def order(self, model, **fields):
        usual = {"id": f"order-{next(self._numbers)}", "by": "operator", "via": "api"}
        self.step(model(cluster="default", time=at(self.now), **usual | fields))
        return self.said(Reply)[-1]

    # What has come of it

    @property
    def incident(self):
        (only,) = self.incidents
        return only

    def done(self, *kinds):
        return [(kind, target) for kind, target in self.did if not kinds or kind in kinds]

    def treatment(self, node):
        return [one for one in self.said(Treatment) if one.node == node][-1]

    # Time

    def run(self, seconds, until=None):
        """With `until`, it stops as soon as a task of that kind has been claimed."""
        end, seen = self.now + seconds, len(self.tasks)
        for _ in range(5000):
            self._claim()
            if any(task.kind == until for task in self.tasks[seen:]):
                return self
            due = (self.owner.due - T0).total_seconds() if self.owner.due else end + 1
            following = self._agenda[0][0] if self._agenda else end + 1
            if min(due, following) > end:
                assert until is None, f"there was no {until}"
                self.now = end
                return self
            self.now = max(self.now, min(due, following))
            if following <= due:
                heapq.heappop(self._agenda)[2]()
            else:
                self.step(Tick(cluster="default", time=at(self.now)))
        raise AssertionError("the owner never comes to rest")

    def later(self, seconds, work):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._numbers), work))

    def _claim(self):
        for one in sorted(self.state.tasks.values(), key=lambda one: (one.changed, one.task.id)):
            task, free = one.task, one.task.node not in self._busy or one.task.kind == "power_off"
            if free and not self.idle and self.owner.may_claim(one, at(self.now)):
                id = f"claim-{next(self._numbers)}"
                self.step(Claim(**self._stamp, id=id, task=task.id, turn=one.turn + 1, worker="fake"))
                self.tasks.append(task)
                self._busy.add(task.node)
                scripted = self.script[task.kind].pop(0) if self.script[task.kind] else None
                result, detail = (scripted, "") if scripted else self._do(task)
                self.later(TAKES.get(task.kind, 1), self._reporter(task, id, result, detail))

    def _reporter(self, task, claim, result, detail):
        def report():
            self._busy.discard(task.node)
            self.step(Outcome(**self._stamp, task=task.id, claim=claim, result=result, detail=detail))
            if result == "blocked" or result == "error":
                self.later(self.policy.execution.retry_after.total_seconds(), lambda: None)

        return report

    def _do(self, task):
        node, kind, reason = task.node, task.kind, self.cordoned.get(task.node)
        ours = reason is not None and (
            reason.startswith(OUR_REASON) or (task.cordoned and is_slurms_own(reason))
        )
        theirs = reason != task.adopted or (reason is None and kind != "contain")
        if kind in ("contain", "move_job", *DISRUPTIVE) and not ours and theirs:
            return "overruled", reason or ""
        if (kind == "contain" and reason is not None) or (kind == "release" and not ours):
            return "needless", ""
        if kind in DISRUPTIVE and self._working(node):
            return "blocked", f"{node} still runs a job"
        if kind == "move_job" and getattr(self.jobs.get(task.job), "started", None) != task.started:
            return "needless", ""
        if task.unsettled and task.id in self.disruptions:  # a connector would see that it was done
            return "done", ""
        self.did.append((kind, task.job or node))
        self.disruptions += [task.id] * (kind in ("move_job", *RESTARTS))
        if kind == "contain":
            self.cordon(node, task.reason)
        elif kind == "release":
            self.uncordon(node)
        elif kind == "move_job":
            self._requeue(self.jobs[task.job])
        elif kind == "reboot":
            self.later(3 * MINUTE, lambda: self.see(LogBuilder().boot(node, self.now)))
        elif kind in ("mark", "unmark"):
            self.labels[node] ^= {task.mark}
        return "done", ""

    def _requeue(self, job):
        def restart():
            busy = set(self.cordoned).union(*(_members(other.nodes) for other in self.jobs.values()))
            free = (node for node in self.names if node not in busy)
            before = self._on(job)
            on = sorted(free, key=lambda node: node not in before)[: len(before)]
            if len(on) < len(before):
                self.later(5 * MINUTE, restart)
            else:
                self.job(job.id, sorted(on), job.hints, ran=0)

        self.end(job.id)
        self.later(MINUTE, restart)

    def _on(self, job):
        return list(hostlist.expand(job.nodes))

    def _working(self, node):
        return any(node in _members(job.nodes) for job in self.jobs.values())

    def _node(self, name):
        state = "out" if name in self.cordoned else "busy" if self._working(name) else "idle"
        told = {"cordon_reason": self.cordoned.get(name), "marks": self.marks.get(name, ())}
        return Node(source="scheduler", name=name, gpus=8, state=state, **told)

    def _poll(self, node):
        self.later(POLL, lambda: self._tell(self._node(node)))
        return self

    def _tell(self, *facts):
        dated = tuple(Dated(time=at(self.now), fact=fact) for fact in facts)
        self.step(Snapshot(**self._stamp, received=at(self.now), facts=dated))
        return self

    @property
    def _stamp(self):
        return {"cluster": "default", "time": at(self.now)}
