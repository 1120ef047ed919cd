"""A site can have a NIC's fault answered by resetting the NIC."""

import pytest

from heeler.sim.demo import formats
from tests.support.fake_cluster import DISRUPTIVE, FakeCluster
from tests.support.log_builder import HOUR, LogBuilder, at

NIC = "0000:1a:00.0"
RESET = {"nic_failure": {"remedy": "reset_nic", "effect": "dead"}}


def nic_fails(**settings):
    line = formats.kernel(at(0), "n03", f"mlx5_core {NIC}: poll_health:834:(pid 0): Fatal error 1 detected")
    return FakeCluster(**settings).see(LogBuilder().add("nodes/n03/dmesg.log", line))


def test_the_nic_is_reset_and_the_node_is_validated_and_uncordoned():
    cluster = nic_fails(faults=RESET).run(HOUR)
    assert cluster.done(*DISRUPTIVE) == [("reset_nic", "n03"), ("validate", "n03")]
    assert [task.nics for task in cluster.tasks if task.kind == "reset_nic"] == [(NIC,)]
    assert cluster.incident.status == "resolved"
    assert cluster.cordoned == {}


@pytest.mark.parametrize("result", ["failed", "unsupported"])
def test_a_reboot_follows_a_reset_that_fails_or_that_no_connector_does(result):
    cluster = nic_fails(faults=RESET)
    cluster.script["reset_nic"] = [result]
    assert cluster.run(2 * HOUR).done(*DISRUPTIVE) == [("reboot", "n03"), ("validate", "n03")]


def test_a_gpu_reset_does_not_mend_a_nic_so_a_node_that_needs_both_is_rebooted():
    cluster = nic_fails(faults=RESET).xid("n03", 63).run(HOUR)
    assert cluster.done(*DISRUPTIVE) == [("reboot", "n03"), ("validate", "n03")]


def test_it_is_no_option_for_a_fault_that_does_not_ask_for_it():
    options = nic_fails().run(10).incident.decision.options
    assert "reset_nic" not in {option.remedy for option in options}
