"""The world's accounts, on cases small enough to work out by hand."""

from dataclasses import replace

import pytest

from heeler.policies.policy import load_policy
from heeler.sim.fault_types import FAULT_TYPES, Cure
from heeler.sim.observations import Observed
from heeler.sim.randomness import DrawnFault, JobOrder
from heeler.sim.rivals.baselines import CrashOnly
from heeler.sim.rivals.registry import RIVALS
from heeler.sim.runner import simulate
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import DAY, HOUR, MINUTE, TEST_SEEDS, TUNING_SEEDS, WORLDS

SMALL = replace(WORLDS["typical"], nodes=12, days=1, spares=2 / 12, write=0, botched=0)
JOB = JobOrder("1", 10, 10 * DAY, interval=HOUR, restart=15 * MINUTE)
GPUS = 80
RUNNING = JOB.restart


def staged(*faults, world=SMALL, job=JOB):
    return Simulation(world, 1, faults, [iter([job])], iter(()))


def fault(name, time, cure=Cure.REBOOT, node=0, **more):
    return DrawnFault(f"{name}-{node}", time, node, 0, FAULT_TYPES[name], cure, **more)


def pull(simulation, time, when, remedy="reboot", node="gpu001"):
    def later():
        yield simulation.controls.env.timeout(time)
        yield from CrashOnly(simulation.controls).pull(node, when, [remedy], validate=False)

    simulation.controls.env.process(later())


def test_a_crash_costs_the_unsaved_work_the_hang_and_the_restart():
    accounts = staged(fault("off_bus", RUNNING + 2.5 * HOUR)).run()
    hours = {use: accounts.gpu_hours[use] / GPUS for use in ("rollback", "hang", "restart", "waiting")}
    assert hours == pytest.approx({"rollback": 0.5, "hang": 1 / 6, "restart": 0.25, "waiting": 0})
    assert accounts.by_ledger["scheduler"] == pytest.approx(3 * GPUS * (0.5 + 1 / 6 + 0.25))
    assert (accounts.interruptions, list(accounts.by_cause)) == (1, ["off_bus"])


def test_with_no_spare_the_job_holds_its_other_nodes_until_the_dead_one_is_back():
    accounts = staged(fault("off_bus", 2 * HOUR), world=replace(SMALL, nodes=10, spares=0)).run()
    (outage,) = accounts.outages
    assert accounts.gpu_hours["waiting"] == pytest.approx(72 * (outage.end - outage.start) / HOUR)


@pytest.mark.parametrize(("when", "lost"), [("now", 0.5), ("at_checkpoint", 0)])
def test_a_move_loses_what_is_unsaved_and_without_a_fault_is_needless(when, lost):
    pull(simulation := staged(), RUNNING + 1.5 * HOUR - 15, when)
    accounts = simulation.run()
    assert accounts.gpu_hours["rollback"] == pytest.approx(GPUS * lost, abs=1e-6)
    assert (accounts.moves, accounts.needless_drains, accounts.interruptions) == (1, 1, 0)


def test_a_checkpoint_on_request_costs_its_writing_and_saves_the_rest():
    simulation = staged(world=replace(SMALL, write=MINUTE), job=replace(JOB, on_request=True))
    pull(simulation, 2 * HOUR, "at_checkpoint")
    hours = simulation.run().gpu_hours
    assert hours["restart"] + hours["rollback"] == pytest.approx(GPUS * 16 / 60, abs=GPUS * 16 / 3600)


def test_one_slow_node_slows_the_whole_job_while_it_lasts():
    accounts = staged(fault("busy_host", HOUR, Cure.TIME, slowdown=0.2, lasts=2 * HOUR)).run()
    assert accounts.by_cause == pytest.approx({"busy_host": 3 * GPUS * 0.2 * 2})


def test_repairs_queue_for_a_technician_and_are_charged_past_the_end():
    def repairs(days):
        simulation = staged(
            *(fault("off_bus", HOUR, Cure.REPAIR, node, outage=30 * HOUR) for node in (10, 11)),
            world=replace(SMALL, technicians=1, days=days),
        )
        for node in ("gpu011", "gpu012"):
            pull(simulation, HOUR, "now", "repair", node)
        return simulation.run()

    assert [(one.end - one.start) / HOUR for one in repairs(2).outages] == pytest.approx([30, 32])
    assert repairs(1).by_ledger == pytest.approx({"scheduler": 0, "cfo": 2 * 30 * 24, "operator": 600})


def test_an_idle_node_costs_nothing_where_no_work_is_queued():
    accounts = staged(fault("off_bus", HOUR, node=11), world=replace(SMALL, backlog=False)).run()
    assert accounts.gpu_hours["out"] > 0
    assert accounts.by_ledger["cfo"] == 0


@pytest.mark.parametrize("world", WORLDS)
def test_under_every_rival_each_gpu_hour_is_counted_once(world):
    for name in RIVALS:
        accounts = simulate(replace(WORLDS[world], nodes=128, days=8), 1, name, load_policy())
        assert sum(accounts.gpu_hours.values()) == pytest.approx(128 * 8 * 8 * 24), name
        assert min(accounts.gpu_hours.values()) >= 0


def test_every_policy_meets_the_same_luck():
    def alarms(name):
        simulation, heard = Simulation(replace(WORLDS["no_faults"], days=10), 1), []
        env = simulation.controls.env
        simulation.listeners += [RIVALS[name](simulation).hear, lambda news: heard.append((env.now, news))]
        moves = simulation.run().moves
        return moves, [(time, news) for time, news in heard if isinstance(news, Observed) and news.xid == 92]

    (calm, heard), (busy, also_heard) = alarms("crash_only"), alarms("drain_on_alert")
    assert calm < busy
    assert heard
    assert [(pytest.approx(time), news) for time, news in heard] == also_heard


def test_most_failures_give_no_warning():
    faults = Simulation(replace(WORLDS["typical"], days=365), 1).faults
    leads = [fault.lead for fault in faults if fault.fault_type.nature in ("dead", "crash")]
    assert 0.15 < sum(map(bool, leads)) / len(leads) < 0.25


def test_knowing_the_future_beats_a_runbook_which_beats_doing_nothing():
    def loss(name):
        return sum(simulate(WORLDS["typical"], seed, name, load_policy()).loss for seed in (11, 12, 13))

    assert loss("clairvoyant") < loss("runbook") < loss("crash_only")


def test_no_seed_is_for_both_tuning_and_testing():
    assert not set(TUNING_SEEDS) & set(TEST_SEEDS)


def test_putting_off_a_repair_that_will_fail_gains_nothing():
    def books(days):
        world = replace(SMALL, days=days, botched=0.8)
        simulation = staged(fault("bad_cooling", HOUR, Cure.REPAIR, node=11), world=world)
        pull(simulation, 2 * HOUR, "now", "repair", "gpu012")
        accounts = simulation.run()
        return accounts.repairs, accounts.by_ledger

    (put_off, ledgers), begun = books(1.5 / 24), books(3 / 24)
    assert put_off > 1
    assert begun == (put_off, pytest.approx(ledgers))
