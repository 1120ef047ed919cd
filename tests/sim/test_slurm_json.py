"""What Heeler's reader makes of the simulated scheduler's listings."""

from datetime import timedelta

from heeler.events.facts import Hints
from heeler.sim.adapter import slurm_json
from heeler.sim.adapter.clock import when
from heeler.sim.demo import feed
from heeler.sim.demo.formats import RawInput
from heeler.sim.observations import Habits, ListedNode, ListedRun


def read(of, *records):
    reading = feed.read(RawInput(when(100), slurm_json.listing(of, records, 100)))
    assert (reading.format, reading.rejects) == ("slurm-json", [])
    return [one.fact for one in reading.observations]


def test_nodes():
    listed = (
        ListedNode("gpu001", busy=True, cordon_reason=None, spare=False),
        ListedNode("gpu002", busy=True, cordon_reason="heeler: inc-1", spare=False),
        ListedNode("gpu003", busy=False, cordon_reason=None, spare=True),
    )
    nodes = read("nodes", *(slurm_json.node(one, has_reservation=True) for one in listed))
    assert [(one.state, one.cordon_reason, one.spare, one.reservation, one.gpus) for one in nodes] == [
        ("busy", None, False, None, 8),
        ("out", "heeler: inc-1", False, None, 8),
        ("idle", None, True, "spares", 8),
    ]


def test_a_running_job_has_its_hints_and_a_requeued_one_is_only_in_the_queue():
    habits = Habits(interval=1800, restart=600.4, pcie_share=0.05, on_request=True, restart_if_hung=True)
    run = ListedRun("7", ("gpu001", "gpu002"), 10.9, 5000, requeued=False, habits=habits, account="team1")
    job, queue = read("jobs", slurm_json.job(run), slurm_json.pending_job("8", 4, "Resources", has_run=True))
    assert (job.nodes, job.gpus, job.tenant) == ("gpu[001-002]", 16, "team1")
    assert (job.started, job.ended, job.deadline) == (when(10), None, when(5000))
    assert job.hints == Hints(
        kind="training",
        checkpoint_every=timedelta(minutes=30),
        checkpoint_signal="USR1",
        restart=timedelta(minutes=10),
        pcie_share=0.05,
        restart_if_hung=True,
    )
    assert (queue.requeued, queue.next_sizes) == (("8",), (4,))
