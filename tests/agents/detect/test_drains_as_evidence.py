"""Other automation's drains and conditions are evidence."""

import json

import pytest

from heeler.events.inbox import Finding, Recovery
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, causes, nodes
from tests.support.slurm_listing import slurm

NHC = "NHC: check_hw_ib: mlx5_0 is down"


def kubernetes(*true, cordoned=False, reason="", names=("n01",), logs=None):
    conditions = [{"type": name, "status": "True", "message": "task blocked"} for name in true]
    items = [
        {
            "metadata": {"name": name, "annotations": {"heeler/reason": reason}},
            "spec": {"unschedulable": cordoned},
            "status": {"conditions": conditions, "capacity": {"nvidia.com/gpu": "8"}},
        }
        for name in names
    ]
    path = f"{names[0]}.json"
    return (logs or LogBuilder()).add(path, json.dumps({"kind": "NodeList", "items": items}))


def test_a_drain_by_known_automation_is_a_notice_until_the_node_is_resumed():
    driver = OwnerDriver().hear(slurm({"n01": NHC}), 0).hear(slurm({"n01": NHC}), 10 * MINUTE)
    (incident,) = driver.incidents
    assert (incident.cause.kind, incident.status) == ("drained_by_automation", "open")
    assert (incident.decision.when, incident.decision.remedy) == ("never", "notify")
    assert {(finding.text, finding.polled) for finding in driver.said(Finding)} == {(NHC, True)}
    driver.hear(slurm({"n01": ""}), 11 * MINUTE).wait(12 * MINUTE)
    assert [incident.status for incident in driver.incidents] == ["resolved"]


@pytest.mark.parametrize("reason", ["heeler: NHC said so", "swapping a fan", "fan\nNHC: failed"])
def test_heelers_own_drain_and_a_persons_are_no_finding(reason):
    assert slurm({"n01": reason}).conclusions().findings == []


def test_heelers_own_reason_is_no_finding_whatever_a_site_matches():
    assert slurm({"n01": "heeler: Xid 79"}).conclusions(owners={"all": {"match": "."}}).findings == []


@pytest.mark.parametrize("when", [MINUTE, 3 * HOUR])
def test_a_drain_joins_the_fault_that_caused_it(when):
    incident = slurm({"n01": NHC}, LogBuilder().xid("n01", 79)).incident(when)
    assert [symptom.fault for symptom in incident.symptoms] == ["gpu_off_bus", "drained_by_automation"]


def test_a_changed_reason_is_the_same_incident_with_the_new_reason():
    driver = (
        OwnerDriver().hear(slurm({"n01": NHC}), 0).hear(slurm({"n01": "NHC: load"}), MINUTE).wait(2 * MINUTE)
    )
    assert [incident.status for incident in driver.incidents] == ["open"]
    assert driver.said(Finding)[-1].text == "NHC: load"


def test_a_late_listing_neither_clears_a_drain_nor_brings_one_back():
    driver = OwnerDriver()
    assert [type(record) for record in driver.records(slurm({"n01": NHC}), 100)].count(Finding) == 1
    assert Recovery not in map(type, driver.records(slurm({"n01": ""}), 50))
    assert Recovery in map(type, driver.records(slurm({"n01": ""}), 200))
    assert Finding not in map(type, driver.records(slurm({"n01": NHC}), 150))


@pytest.mark.parametrize("node", [{}, {"cordoned": True}, {"cordoned": True, "reason": "heeler: Xid 79"}])
def test_a_condition_is_one_finding_whoever_has_cordoned_the_node(node):
    driver = OwnerDriver().hear(kubernetes("KernelDeadlock", **node), 0).wait(MINUTE)
    assert [finding.text for finding in driver.said(Finding)] == ["KernelDeadlock: task blocked"]
    assert causes(driver.incidents) == [("node_condition", "node", "n01")]
    assert driver.hear(kubernetes(**node), 2 * MINUTE).wait(3 * MINUTE).incidents[0].status == "resolved"


def test_one_scheduler_does_not_take_back_what_the_other_shows():
    driver = (
        OwnerDriver().hear(kubernetes("KernelDeadlock"), 0).hear(slurm({"n01": ""}), MINUTE).wait(2 * MINUTE)
    )
    assert [incident.status for incident in driver.incidents] == ["open"]


def test_a_site_can_give_a_reason_a_remedy():
    row = {"title": "IB", "kinds": ["drain"], "match": "check_hw_ib", "origin": "hardware", "effect": "risk"}
    logs = slurm({"n01": NHC, "n02": "NHC: check_fs_mount"})
    incidents = logs.incidents(faults={"nhc_ib": {**row, "remedy": "reboot", "crash_chance": 0.5}})
    assert {i.cause.component.node: i.decision.remedy for i in incidents} == {
        "n01": "reboot",
        "n02": "notify",
    }


def test_a_mass_drain_is_one_incident_that_clears_and_leaves_nothing_behind():
    names, driver = nodes(1, 300), OwnerDriver()
    for when in (0, 6 * MINUTE):
        driver.hear(slurm(dict.fromkeys(names, NHC)), when)
    driver.hear(slurm(dict.fromkeys(names, "")), 7 * MINUTE).wait(DAY)
    assert [incident.status for incident in driver.incidents] == ["resolved"]
    assert (len(driver.state.evidence), len(driver.state.recoveries)) == (0, 0)


def pod(logs, node):
    metadata = {"name": node, "namespace": "vision", "creationTimestamp": "2026-03-01T09:00:00Z"}
    spec = {"nodeName": node, "containers": [{"resources": {"limits": {"nvidia.com/gpu": "8"}}}]}
    return logs.add(f"pod-{node}.json", json.dumps({"kind": "Pod", "metadata": metadata, "spec": spec}))


def test_a_kubernetes_node_with_no_pod_and_no_problem_is_a_spare_once_the_pods_are_known():
    logs = kubernetes(names=("n01", "n02", "n04"), logs=LogBuilder().xid("n01", 79))
    kubernetes("KernelDeadlock", names=("n03",), logs=logs)

    def spares():
        return [spare for incident in logs.incidents() for spare in incident.decision.spares]

    assert spares() == []
    pod(pod(logs, "n01"), "n02")
    assert spares() == ["n04"]
