"""The fleet worlds' faults, one at a time on a small fleet, under the rivals and under Heeler."""

from dataclasses import replace

import pytest

from heeler.events.incidents import Incident
from heeler.policies.policy import load_policy
from heeler.sim.adapter.driver import HeelerAdapter
from heeler.sim.fault_types import FAULT_TYPES, Cure
from heeler.sim.fleet_fault_types import ADDED
from heeler.sim.randomness import DrawnFault, JobOrder
from heeler.sim.rivals.baselines import CrashOnly
from heeler.sim.rivals.runbook import Runbook
from heeler.sim.rivals.runbook_settings import RunbookSettings
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import DAY, HOUR, MINUTE, WORLDS

SMALL = replace(WORLDS["hangs"], nodes=64, days=0.25, spares=4 / 64, write=0, in_stacks=1, in_output=0)
JOB = JobOrder("1", 60, 10 * DAY, interval=HOUR, restart=15 * MINUTE, reporting=True)
GPUS = 480
AT = JOB.restart + 1.5 * HOUR


def fault(name, cure=Cure.TIME, node=3, time=AT, **more):
    return DrawnFault(f"{name}-{node}", time, node, 0, (FAULT_TYPES | ADDED)[name], cure, **more)


def under(policy, *faults, world=SMALL, job=JOB):
    simulation = Simulation(world, 1, faults, [iter([job])], iter(()))
    if policy:
        simulation.listeners.append(policy(simulation.controls).hear)
    return simulation.run()


def runbook(**settings):
    return lambda controls: Runbook(controls, RunbookSettings(**settings))


def under_heeler(*faults, **more):
    """The accounts, and each incident as it last stood open."""
    outputs = []
    accounts = under(lambda controls: HeelerAdapter(controls, load_policy(), outputs.append), *faults, **more)
    incidents = {one.id: one for one in outputs if isinstance(one, Incident) and one.status == "open"}
    return accounts, list(incidents.values())


def drained(accounts):
    return [outage.node for outage in accounts.outages if outage.by == "policy"]


def test_a_job_gets_a_spare_only_once_a_policy_or_a_person_has_freed_one():
    dead = fault("off_bus", Cure.REPAIR, outage=DAY)
    assert under(CrashOnly, dead).gpu_hours["waiting"] == 0
    assert under(None, dead).gpu_hours["waiting"] > 0
    assert under_heeler(dead)[0].gpu_hours["waiting"] < GPUS / 60


def test_an_outage_of_the_file_system_costs_its_length_and_no_work():
    outage = fault("storage_outage", lasts=29 * MINUTE)
    for accounts in (under(runbook(silent_for=5 * MINUTE), outage), under_heeler(outage)[0]):
        assert accounts.by_cause == pytest.approx({"storage_outage": 3 * GPUS / 2})


def test_no_remedy_mends_a_dead_leaf_and_neither_a_breaker_nor_heeler_tries_one():
    leaf = fault("leaf_down", lasts=2 * HOUR)
    accounts, incidents = under_heeler(leaf)
    assert ("switch_down", "leaf1") in {(one.cause.kind, one.cause.component.id) for one in incidents}
    assert (accounts.repairs, drained(accounts), under(runbook(), leaf).repairs) == (0, [], 0)
    assert under(runbook(breaker=99), leaf).repairs == 32


def test_a_watchdog_cuts_a_hang_short_and_throws_away_work_in_a_long_pause():
    watchful = runbook(silent_for=5 * MINUTE)
    assert under(CrashOnly, fault("job_hang")).gpu_hours["hang"] == pytest.approx(GPUS / 2)
    assert under(watchful, fault("job_hang")).gpu_hours["hang"] == pytest.approx(GPUS * 5.25 / 60)
    pause = fault("pause", lasts=40 * MINUTE)
    assert (under(CrashOnly, pause).loss, under(watchful, pause).moves) == (0, 1)


@pytest.mark.parametrize(
    ("name", "cure", "kind"),
    [
        ("kernel_panic", Cure.REBOOT, "kernel_panic"),
        ("cpu_stuck", Cure.REBOOT, "cpu_stuck"),
        ("dead_drive", Cure.REBOOT, "disk_failed"),
        ("nic_firmware", Cure.REBOOT, "nic_failure"),
        ("gpu_wont_start", Cure.RESET, "init_failure"),
        ("host_memory", Cure.TIME, "host_memory_failed"),
        ("pause_storm", Cure.RESET, "pause_storm"),
    ],
)
def test_heeler_finds_each_fault_in_the_raw_text_and_takes_no_victim(name, cure, kind):
    accounts, incidents = under_heeler(fault(name, cure, slowdown=0.4), world=replace(SMALL, loud=True))
    assert (kind, "gpu004") in {(one.cause.kind, one.cause.component.node) for one in incidents}
    assert set(drained(accounts)) <= {"gpu004"}


@pytest.mark.parametrize(("node", "minutes"), [(3, 5), (0, 30)])
def test_heeler_ends_a_hang_on_the_node_that_the_stacks_name_and_gives_rank_0_longer(node, minutes):
    job = JobOrder("1", 30, 10 * DAY, reporting=True)  # a restart of 60 nodes would need approval
    accounts, _ = under_heeler(
        fault("stuck_node", Cure.REBOOT, node), world=replace(SMALL, hang=HOUR), job=job
    )
    assert drained(accounts) == [f"gpu00{node + 1}"]
    assert minutes < accounts.gpu_hours["hang"] / 240 * 60 < minutes + 2


def test_a_job_that_hangs_on_a_dead_drive_waits_for_no_checkpoint():
    accounts, _ = under_heeler(fault("dead_drive", Cure.REBOOT))
    assert accounts.gpu_hours["hang"] / GPUS * 60 < 7


def test_a_tenants_bug_takes_no_node():
    accounts, incidents = under_heeler(fault("exception"))
    assert accounts.interruptions > 0
    assert (drained(accounts), {one.cause.origin for one in incidents}) == ([], {"application"})


def test_work_leaves_before_a_clouds_maintenance_and_loses_nothing_unsaved():
    world, notice = replace(SMALL, days=3.5, rented=True), fault("cloud_maintenance", lasts=30 * MINUTE)
    assert under(CrashOnly, notice, world=world).interruptions == 1
    for accounts in (under(runbook(), notice, world=world), under_heeler(notice, world=world)[0]):
        assert (accounts.interruptions, accounts.outages[0].end is not None) == (0, True)
        assert accounts.gpu_hours["rollback"] < GPUS / 30


def test_a_driver_that_is_rolled_back_fails_no_more():
    world = replace(SMALL, days=6, added=("bad_driver",))
    faults = [fault("bad_driver", Cure.RESET, node, 4.1 * DAY + node * 4 * HOUR) for node in range(10)]
    assert under(CrashOnly, *faults, world=world).interruptions == 10
    assert 3 <= under(runbook(), *faults, world=world).interruptions < 8


def test_heeler_holds_a_rollout_whose_nodes_fail():
    world = replace(SMALL, days=3, added=("bad_driver",))
    # Only the nodes that have the driver fail.
    faults = [fault("bad_driver", Cure.RESET, node, 1.1 * DAY + node * 20 * MINUTE) for node in range(64)]
    accounts, incidents = under_heeler(*faults, world=world)
    assert {one.cause.component.id for one in incidents if one.cohort} == {"driver 580.65.06"}
    assert ("operator", "bad_driver") in accounts.usd
