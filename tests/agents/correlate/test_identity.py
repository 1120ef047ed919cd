"""One GPU under many names, in many places, and under some of a node's jobs."""

import json

import pytest

from heeler.sim.demo import formats
from tests.support.fake_cluster import FakeCluster
from tests.support.gpu_identities import NEW, OLD, seen, strike
from tests.support.log_builder import DAY, HOUR, T0, LogBuilder, OwnerDriver, address, causes, facts, read


@pytest.mark.parametrize(
    ("third", "remedy"), [(("n2", 5, OLD), "repair"), (("n1", 0, OLD), "repair"), (("n1", 0, NEW), "none")]
)
def test_strikes_go_with_the_gpu_and_not_with_its_place(third, remedy):
    logs = strike(strike(LogBuilder(), "n1", 0, OLD, -4 * DAY), "n1", 0, OLD, -2 * DAY)
    assert strike(logs, *third, 0).incidents(HOUR)[-1].decision.remedy == remedy


def test_the_record_outlives_the_incidents_that_made_it():
    driver = OwnerDriver(correlation={"review": "6h"})
    for day, node in enumerate(["n1", "n2", "n3"]):
        driver.hear(strike(LogBuilder(), node, day, OLD, 2 * day * DAY), 2 * day * DAY + 600)
    assert [incident.decision.remedy for incident in driver.wait(5 * DAY).incidents] == [
        "none",
        "none",
        "repair",
    ]


def test_replacing_a_gpu_resolves_its_incident_and_the_new_one_starts_its_own():
    logs = seen(seen(LogBuilder(), "n1", 0, OLD, 0).xid("n1", 64), "n1", 0, NEW, HOUR).xid(
        "n1", 92, when=2 * HOUR
    )
    old, new = logs.incidents(3 * HOUR)
    assert (old.status, new.status, new.decision.remedy) == ("resolved", "open", "watch")
    assert old.decision.why.startswith("The GPU was replaced")


def test_a_gpu_that_needs_a_diagnosis_takes_that_to_its_new_node():
    logs = seen(
        seen(seen(LogBuilder(), "n1", 0, OLD, 0).xid("n1", 64), "n1", 0, NEW, HOUR), "n2", 4, OLD, 2 * HOUR
    )
    incident = logs.incident(3 * HOUR)
    assert (incident.status, incident.cause.component.id, incident.decision.nodes) == (
        "open",
        address(4),
        ("n2",),
    )


def test_a_bmcs_slot_leads_to_the_address_by_way_of_the_uuid():
    processors = {
        "Members": [{"Id": "GPU_SXM_2", "ProcessorType": "GPU", "UUID": OLD[4:].upper()}, {"Id": "CPU0"}]
    }
    logs = seen(LogBuilder(), "n1", 6, OLD, -DAY).add("nodes/n1/processors.json", json.dumps(processors))
    conclusions = logs.add("nodes/n1/event.json", formats.redfish_xid(T0, 1, 79, "gone")).conclusions()
    assert [(finding.component.id, finding.identity) for finding in conclusions.findings] == [
        (address(6), OLD)
    ]


def test_an_index_is_the_place_in_pci_order_where_no_source_gives_it():
    logs = (
        LogBuilder()
        .add("nodes/n1/lspci", formats.lspci())
        .add("nodes/n1/page", 'DCGM_FI_DEV_XID_ERRORS{gpu="5"} 79\n')
    )
    assert logs.incident().cause.component.id == address(5)


def guest(logs=None):
    return (logs or LogBuilder()).add(
        "nodes/host/vm.xml",
        "<domain><name>vm</name><devices><hostdev type='pci'><source><address bus='0x9d' slot='0x00'/></source>"
        "<address type='pci' bus='0x1b' slot='0x00'/></hostdev></devices></domain>",
    )


def test_a_guests_fault_is_on_the_hosts_gpu_and_the_host_counts_as_occupied():
    incident = guest().nodes(["host"]).xid("vm", 48, gpu=0).xid("host", 48, gpu=4).incident()
    assert (incident.cause.component.node, incident.cause.component.id) == ("host", address(4))
    assert "No job is known: each node is taken to run a job of its own." in incident.decision.assumptions


def test_a_guests_address_that_is_not_mapped_is_not_taken_for_the_hosts():
    assert guest().xid("vm", 48, gpu=1).incident().cause.component.id == f"vm/{address(1)}"


def test_a_guest_that_the_scheduler_runs_jobs_on_is_a_node():
    assert causes(guest().job("7", ["vm"]).xid("vm", 48).incidents()) == [("double_bit_ecc", "gpu", "vm")]


def shared_node():
    logs = LogBuilder().scrape("n1", GPU_TEMP=60).add("nodes/n1/lspci", formats.lspci())
    for id, indexes in (("7", "0-1,4"), ("8", "5-7")):
        job = formats.slurm_job(T0, id, ["n1"], 20, 48, "kind=training").replace("gres/gpu=8", "gres/gpu=3")
        logs.add(
            "jobs.txt",
            job.replace(
                "   Comment", f"     Nodes=n1 CPU_IDs=0-9 Mem=9 GRES=gpu:h100:3(IDX:{indexes})\n   Comment"
            ),
        )
    return logs.nodes(["n1"], "MIXED")


@pytest.mark.parametrize(("gpu", "jobs", "gpus"), [(4, ("7",), 3), (5, ("8",), 3), (2, (), 1)])
def test_a_fault_stops_only_the_job_that_holds_the_gpu(gpu, jobs, gpus):
    blast = shared_node().xid("n1", 48, gpu).incident().blast_radius
    assert (blast.jobs, blast.gpus) == (jobs, gpus)


def test_the_neighbour_on_a_shared_node_is_priced_for_its_unsaved_work():
    logs = shared_node().nodes(["n2"]).xid("n1", 48, 4)
    option = logs.incident(risk={"validation_finds": 1}).decision.options[0]
    # Both restart, and one loses half an hour.
    assert option.scheduler_usd == pytest.approx(3 * 3 * (0.25 + 0.25 + 0.5), abs=0.1)


def test_an_applications_fault_on_a_shared_node_is_its_own_jobs():
    assert causes(shared_node().xid("n1", 31, 6).incidents()) == [("page_fault", "job", "8")]


def test_a_gpu_that_leaves_its_slot_empty_is_followed_until_it_is_replaced():
    logs = seen(seen(LogBuilder(), "n1", 0, OLD, 0).xid("n1", 64), "n2", 4, OLD, HOUR)
    assert logs.incident(2 * HOUR).decision.nodes == ("n2",)
    assert seen(logs, "n2", 4, NEW, 3 * HOUR).incident(4 * HOUR).status == "resolved"


def test_a_fault_stays_on_its_host_when_the_guest_is_made_again_elsewhere():
    elsewhere = LogBuilder().add("nodes/other/vm.xml", guest().files["nodes/host/vm.xml"])
    driver = (
        OwnerDriver().hear(guest(), 0).hear(LogBuilder().xid("vm", 64, when=100), 100).hear(elsewhere, HOUR)
    )
    assert [incident.decision.nodes for incident in driver.wait(2 * HOUR).incidents] == [("host",)]


def test_a_tree_that_lacks_a_gpu_does_not_shift_the_fault_to_the_next_job():
    logs = shared_node()
    del logs.files["nodes/n1/dcgm.prom"]
    logs.files["nodes/n1/lspci"] = formats.lspci().replace("1b:00.0 3D controller", "1b:00.0 Other")
    assert "8" in logs.xid("n1", 48, 5).incident().blast_radius.jobs


def test_a_guests_buses_are_numbered_as_its_firmware_numbers_them():
    def controller(index, model, bus, slot, target=""):
        address = f"<address type='pci' bus='{bus}' slot='{slot}'/>"
        return f"<controller type='pci' index='{index}' model='{model}'>{target}{address}</controller>"

    def device(host, index):
        source = f"<source><address bus='{host}' slot='0'/></source>"
        return f"<hostdev type='pci'>{source}<address type='pci' bus='{index}' slot='0'/></hostdev>"

    parts = [
        controller(1, "pcie-expander-bus", 0, 9, "<target busNr='128'/>"),
        controller(2, "pcie-root-port", 1, 0),
        controller(3, "pcie-root-port", 1, 1),
        controller(4, "pcie-switch-upstream-port", 2, 0),
        controller(5, "pcie-switch-downstream-port", 4, 0),
        controller(6, "pcie-root-port", 0, 2),
        device("0x1b", 5),
        device("0x3c", 3),
        device("0x9d", 6),
    ]
    (vm,) = facts(read(f"<domain><name>vm</name><devices>{''.join(parts)}</devices></domain>"))
    assert vm.addresses == {
        "0000:83:00.0": "0000:1b:00.0",
        "0000:84:00.0": "0000:3c:00.0",
        "0000:01:00.0": "0000:9d:00.0",
    }


def test_a_guest_that_is_removed_no_longer_occupies_its_host_until_it_is_described_again():
    described = LogBuilder().add("nodes/n01/vm.xml", guest().files["nodes/host/vm.xml"])
    cluster = FakeCluster().see(described).run(60)
    assert cluster.owner.fleet.hosts_guests("n01")
    assert cluster.remove("vm").accepted
    assert not cluster.run(60).owner.fleet.hosts_guests("n01")
    assert cluster.see(described).run(60).owner.fleet.hosts_guests("n01")
