import json
from random import Random

import pytest

from tests.support.log_builder import MINUTE, LogBuilder, OwnerDriver, causes, nodes

NODES, RAILS = nodes(1, 8), range(4)


def lldp(node, leaf=lambda node, rail: f"leaf-{rail}", down=()):
    cabled = {f"ens{rail}": leaf(node, rail) for rail in RAILS if (node, rail) not in down} | {
        "eno1": "office"
    }
    interfaces = [
        {
            "name": name,
            "chassis": [{"id": [{"type": "mac", "value": f"02:{switch}"}], "name": [{"value": switch}]}],
        }
        for name, switch in cabled.items()
    ]
    return json.dumps({"lldp": [{"interface": interfaces}]})


def sysfs(node, down=(), changes=lambda node, rail: 2, **counters):
    files = []
    for rail in RAILS:
        files.append(f"mlx5_{rail}/ports/1/state:{'1: DOWN' if (node, rail) in down else '4: ACTIVE'}")
        files.append(f"mlx5_{rail}/device/net/ens{rail}/carrier_changes:{changes(node, rail)}")
        files += [
            f"mlx5_{rail}/ports/1/hw_counters/{name}:{value(node, rail)}" for name, value in counters.items()
        ]
    return "".join(f"/sys/class/infiniband/{file}\n" for file in files)


def polled(down=(), pauses=None, **more):
    logs = LogBuilder()
    for node in NODES:
        logs.add(f"nodes/{node}/lldp", lldp(node, down=down)).add(
            f"nodes/{node}/sysfs", sysfs(node, down, **more)
        )
        for rail in RAILS if pauses else ():
            sent, received = pauses(node, rail)
            stats = f"NIC statistics:\n     tx_prio5_pause_duration: {sent}\n     rx_prio5_pause_duration: {received}\n"
            logs.add(f"nodes/{node}/ethtool", f"ethtool -S ens{rail}\n{stats}")
    return logs


def followed(poll, other, minutes=5):
    """The incidents of some minutes of polls, less that of an Xid on another node."""
    driver = OwnerDriver().hear(LogBuilder().job("7", NODES), 0).hear(polled(), 0)
    for minute in range(1, minutes + 1):
        driver.hear(poll(minute).xid(other, 63, when=MINUTE), minute * MINUTE)
    live = [one for one in driver.wait((minutes + 1) * MINUTE).incidents if one.status == "open"]
    assert [one.cause.component.node for one in live if one.cause.kind == "row_remap_pending"] == [other]
    return [one for one in live if one.cause.kind != "row_remap_pending"]


@pytest.fixture(params=range(4))
def picked(request):
    random = Random(request.param)
    return *random.sample(NODES, 2), random.choice(RAILS)


def test_a_dead_leaf_is_one_incident_though_its_neighbours_have_vanished(picked):
    _, other, rail = picked
    incidents = followed(lambda _: polled(down=[(node, rail) for node in NODES]), other)
    assert causes(incidents) == [("switch_down", "switch", f"leaf-{rail}")]


def test_a_flapping_optic_is_its_nics(picked):
    sick, other, rail = picked
    (incident,) = followed(
        lambda minute: polled(changes=lambda *nic: 2 + 2 * minute * (nic == (sick, rail))), other
    )
    assert (incident.cause.kind, incident.cause.component.node, incident.cause.component.id) == (
        "port_flapping",
        sick,
        f"mlx5_{rail}",
    )


def test_in_a_pause_storm_the_sender_is_the_cause_and_the_paused_are_its_symptoms(picked):
    sick, other, rail = picked

    def poll(minute):
        paused = 50_000_000 * minute
        return polled(
            pauses=lambda node, own: (0, 0) if own != rail else (paused, 0) if node == sick else (9, paused)
        )

    (incident,) = followed(poll, other)
    assert (incident.cause.kind, incident.cause.component.node, incident.cause.component.id) == (
        "pause_storm",
        sick,
        f"mlx5_{rail}",
    )
    assert (incident.decision.nodes, incident.decision.remedy) == ((sick,), "reset_nic")
    assert [one.nodes for one in incident.symptoms if one.fault == "port_paused"] == [7]


def test_many_senders_are_congestion_and_a_little_pausing_is_nothing():
    (incident,) = followed(lambda minute: polled(pauses=lambda *_: (50_000_000 * minute, 0)), "n01")
    assert (incident.cause.kind, incident.decision.nodes) == ("roce_congestion", ())
    assert followed(lambda minute: polled(pauses=lambda *_: (900_000 * minute,) * 2), "n01") == []


def test_efas_counters_blame_the_device_that_drops_and_not_those_that_miss_it():
    def poll(minute):
        return polled(
            rx_drops=lambda *nic: 900 * minute * (nic == ("n02", 0)),
            unresponsive_remote_events=lambda node, _: 900 * minute * (node != "n02"),
        )

    assert causes(followed(poll, "n01")) == [("efa_errors", "nic", "n02")]


def test_a_miscabled_nic_is_a_conflict_and_the_office_network_is_no_rail(picked):
    sick, _, rail = picked
    logs = polled()
    logs.files[f"nodes/{sick}/lldp"] = lldp(sick, lambda _, own: f"leaf-{(own + (own == rail)) % 4}")
    fleet = logs.conclusions().owner.fleet
    carried = (rail + 1) % 4
    assert [one.text for node in NODES for one in fleet.conflicts(node)] == [
        f"mlx5_{rail} of {sick} is cabled to leaf-{carried}, which carries rail {carried}."
    ]
    assert fleet.fabric.named("switch") == [f"leaf-{one}" for one in RAILS]
