"""A job that Slurm has requeued gets a spare for each node that it has lost."""

import pytest

from heeler.events.commands import Silence
from heeler.events.facts import Queue
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, at, facts, nodes, read

PENDING = "JobId={id} JobName=x\n   JobState=PENDING Reason={reason}\n   Restarts={restarts}\n   Partition=gpu\n   NumNodes={id}-{id}\n\n"


class WithSpares(FakeCluster):
    """Job 7 has n01 to n04, n05 and n06 are reserved, and nothing else is free."""

    def __init__(self, **settings):
        self.reserved = {"n05", "n06"}
        super().__init__(size=6, **settings)
        self.job("7", nodes(1, 4)).run(MINUTE)

    def _node(self, name):
        return super()._node(name).model_copy(update={"spare": name in self.reserved})

    def loses(self, *lost, **queue):
        for node in lost:
            self.cordon(node, "Not responding")
        return self.end("7").waits(**queue)

    def waits(self, requeued=("7",), next_sizes=()):
        return self._tell(Queue(source="scheduler", requeued=requeued, next_sizes=next_sizes)).run(5 * MINUTE)

    @property
    def exchanges(self):
        return self.done("free_spare", "keep_spare")

    @property
    def freed(self):
        return {task.replaces: task.node for task in self.tasks if task.kind == "free_spare"}


@pytest.mark.parametrize("restart_each_record", [False, True])
def test_each_lost_node_is_exchanged_once_for_a_spare_of_its_own(restart_each_record):
    cluster = WithSpares(restart_each_record=restart_each_record).loses("n02", "n03").listed_for(DAY)
    assert cluster.freed == {"n02": "n05", "n03": "n06"}
    assert (cluster.done("keep_spare"), len(cluster.exchanges)) == (
        [("keep_spare", "n02"), ("keep_spare", "n03")],
        4,
    )


def test_a_node_that_was_cordoned_to_wait_for_the_job_is_made_good_too():
    cluster = WithSpares().xid("n02", 63).run(10 * MINUTE)
    assert (cluster.incident.decision.when, list(cluster.cordoned)) == ("after_job", ["n02"])
    assert cluster.loses().freed == {"n02": "n05"}


def test_a_requeued_jobs_run_is_over_although_slurm_lists_no_end():
    cluster = WithSpares().xid("n02", 63).run(10 * MINUTE)
    assert cluster.done("reset_gpu") == []
    del cluster.jobs["7"]
    assert cluster.waits().done("reset_gpu") == [("reset_gpu", "n02")]


def test_a_run_stands_if_it_is_read_together_with_an_undated_listing_of_its_job_as_pending():
    logs = LogBuilder().xid("n02", 79).job("7", nodes(1, 4))
    logs.add("earlier.txt", PENDING.format(id=7, reason="Resources", restarts=1))
    incident = logs.incident()
    assert (incident.decision.when, incident.blast_radius.jobs) == ("now", ("7",))


@pytest.mark.parametrize("is_in_an_incident", [False, True])
def test_a_run_whose_end_was_never_listed_stays_over_once_the_next_run_is_forgotten(is_in_an_incident):
    cluster = FakeCluster(size=6, mode="observe").job("7", nodes(1, 4), left=60 * DAY).run(HOUR)
    if is_in_an_incident:
        cluster.xid("n02", 79).run(HOUR)
    cluster.job("7", nodes(3, 6), ran=0, requeued=True).run(HOUR).end("7")
    for name in cluster.names:
        cluster.cordon(name, "an upgrade")
    cluster.listed_for(10 * DAY)
    assert cluster.owner.fleet.schedule.running(at(cluster.now)) == []


def test_the_next_job_of_a_chain_gets_a_spare():
    assert WithSpares().loses("n02", requeued=(), next_sizes=(4,)).freed == {"n02": "n05"}


def test_no_spare_is_freed_where_there_are_too_few_to_start_the_job():
    assert WithSpares().loses("n01", "n02", "n03").exchanges == []


def test_a_job_that_a_plan_has_moved_gets_no_second_spare():
    cluster = WithSpares().xid("n02").run(MINUTE, until="move_job").run(20)
    cluster._tell(Queue(source="scheduler", requeued=("7",))).run(30)
    assert [task.node for task in cluster.tasks if task.kind == "free_spare"] == ["n05"]


@pytest.mark.parametrize(
    ("settings", "loss"),
    [
        ({"mode": "observe"}, {}),
        ({"mode": "approve"}, {}),
        ({"marks": {"n02": ("ignore",)}}, {}),
        ({}, {"requeued": (), "next_sizes": (3,)}),
        ({"marks": {"n02": ("leased",)}}, {}),
        ({}, {"requeued": ()}),
    ],
)
def test_no_spare_is_freed_unless_heeler_may_act_and_the_job_waits(settings, loss):
    assert WithSpares(**settings).loses("n02", **loss).run(HOUR).exchanges == []


def test_a_silence_of_the_node_holds_it_back():
    cluster = WithSpares()
    assert cluster.order(Silence, nodes="n02", end=at(HOUR), note="known").accepted
    assert cluster.loses("n02").exchanges == []


def test_a_job_that_has_long_been_pending_gets_none_when_one_of_its_old_nodes_fails():
    assert WithSpares().loses().run(5 * HOUR).cordon("n02", "Not responding").waits().exchanges == []


def test_a_pause_holds_it_back_until_the_resume():
    cluster = WithSpares()
    cluster.pause()
    assert cluster.loses("n02").exchanges == []
    cluster.pause(False)
    assert cluster.run(MINUTE).freed == {"n02": "n05"}


def test_the_queue_lists_the_jobs_that_will_run_again_and_the_sizes_of_those_first_in_line():
    jobs = [(1, "BeginTime", 1), (2, "Resources", 2), (3, "Resources", 0), (4, "JobHeldAdmin", 1)]
    text = "".join(PENDING.format(id=id, reason=reason, restarts=restarts) for id, reason, restarts in jobs)
    (queue,) = facts(read(text))
    assert (queue.requeued, queue.next_sizes) == (("1", "2"), (2, 3))


@pytest.mark.parametrize(
    ("ran", "end", "kind"), [("00:00:00", "Unknown", "queue"), ("00:05:00", "2026-03-01T09:55:00", "job")]
)
def test_a_requeued_job_that_is_still_completing_has_not_started_again(ran, end, kind):
    text = (
        f"JobId=7 JobName=x\n   JobState=COMPLETING Reason=None\n   Restarts=1\n   RunTime={ran}\n"
        f"   StartTime=2026-03-01T09:50:00 EndTime={end}\n   Partition=gpu\n   NodeList=n01\n"
    )
    assert [fact.type for fact in facts(read(text))] == [kind]
