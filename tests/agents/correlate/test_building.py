import json
from random import Random

import pytest

from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import HOUR, MINUTE, LogBuilder, at, causes, nodes
from tests.support.site import Site

SITE = Site(units=6, unit=4)
PUMP = "Pump 'Pump1' has a fault."
NO_FLOW = "Flow rate 'SecondaryFlow' reading of 11 L/min is below the 60 lower critical threshold."


def events(*texts, when=0, severity="Critical"):
    listed = [{"EventTimestamp": at(when + n).isoformat(), "MessageSeverity": severity, "MessageId": "E.1", "Message": text} for n, text in enumerate(texts)]  # fmt: skip
    return json.dumps({"Events": listed})


def loop(node):
    return f"cdu{SITE.number[node] // 8}"


def feeds(node):
    return f"A{SITE.number[node] // 12};B{SITE.number[node] // 4}"


def building(**columns):
    return LogBuilder().add("inventory.csv", SITE.inventory(**columns or {"cdu": loop, "power_feed": feeds}))


@pytest.fixture(params=range(3))
def scene(request):
    """A loop, its nodes, and a fleet in which some other node has a fault of its own."""
    random = Random(request.param)
    name = loop(random.choice(SITE.nodes))
    cooled = [node for node in SITE.nodes if loop(node) == name]
    other = random.choice([node for node in SITE.nodes if node not in cooled])
    return name, cooled, building().nodes(SITE.nodes).job("7", cooled).xid(other, 79)


def shared(logs):
    (incident,) = [one for one in logs.incidents(5 * MINUTE) if one.cause.kind != "gpu_off_bus"]
    return incident


def test_a_failed_pump_is_one_incident_over_the_racks_that_it_cools_and_they_are_capped(scene):
    name, cooled, logs = scene
    incident = shared(
        SITE.heat(logs, [(node, 0) for node in cooled[:5]], 90).add(f"nodes/{name}/e", events(PUMP))
    )
    cause, decision = incident.cause, incident.decision
    assert (cause.kind, cause.origin, cause.component.type, cause.component.id) == (
        "pump_failed",
        "facility",
        "cooling_loop",
        name,
    )
    assert (list(incident.blast_radius.nodes), incident.blast_radius.jobs) == (cooled, ("7",))
    assert (decision.remedy, list(decision.targets), decision.nodes) == ("power_cap", cooled, ())


def test_hot_racks_of_one_loop_blame_the_loop_and_one_hot_rack_does_not(scene):
    name, cooled, logs = scene
    hot = [(node, gpu) for node in cooled for gpu in range(8)]
    assert shared(SITE.heat(logs, hot)).cause.component.id == name
    alone = SITE.heat(building(), hot[:32], nodes=cooled[:4]).incident()
    assert (alone.cause.kind, alone.cause.component.type) == ("hot_rack", "rack")


def test_lost_flow_empties_the_nodes_in_time_and_they_return_with_it():
    cluster = FakeCluster(size=24).see(building()).job("7", nodes(1, 8))
    cluster.see(LogBuilder().add("nodes/cdu0/e", events(PUMP, NO_FLOW))).run(3 * MINUTE)
    assert (cluster.incident.cause.kind, sorted(cluster.cordoned), cluster.done("move_job")) == (
        "cooling_lost",
        nodes(1, 8),
        [("move_job", "7")],
    )
    back = events(
        "Pump 'Pump1' was restored.",
        "Flow rate 'SecondaryFlow' is within normal range.",
        when=HOUR,
        severity="OK",
    )
    cluster.run(HOUR).see(LogBuilder().add("nodes/cdu0/e", back)).run(HOUR)
    assert (cluster.incident.status, cluster.cordoned, len(cluster.done("validate"))) == ("resolved", {}, 8)
    assert cluster.done("ticket", "reboot") == []
    assert not cluster.listed_for(12 * HOUR).state.evidence


def test_the_equipment_may_say_what_it_cools_and_is_polled():
    resources = [
        {
            "@odata.type": "#CoolingLoop.v1_0_2.CoolingLoop",
            "Id": "1",
            "ConsumingEquipmentNames": ["R1", "n24", "Chiller"],
        },
        {"@odata.type": "#Pump.v1_0_0.Pump", "Name": "Pump1", "Status": {"Health": "Critical"}},
    ]
    incident = (
        building(model=lambda _: "H100").add("nodes/cdu9/s", json.dumps({"Members": resources})).incident()
    )
    assert (incident.cause.component.id, list(incident.blast_radius.nodes)) == ("cdu9", [*nodes(5, 8), "n24"])


def test_a_cdu_that_nothing_lists_is_told_of_and_is_never_drained():
    incident = building().add("nodes/cdu-x/e", events(PUMP, NO_FLOW)).incident()
    assert (incident.cause.component.type, incident.decision.remedy, incident.decision.nodes) == (
        "cooling_loop",
        "notify",
        (),
    )
    assert "which nodes it serves" in incident.decision.assumptions[0]


def test_a_leak_in_a_known_cdu_endangers_its_nodes():
    incident = building().add("nodes/cdu1/e", events("Leak detected: critical")).incident()
    assert (incident.danger, list(incident.decision.nodes)) == (True, nodes(9, 16))


@pytest.mark.parametrize(("feed", "fed"), [("B2", nodes(9, 12)), ("A1", nodes(13, 24))])
def test_power_supplies_that_lose_their_input_together_blame_their_feed(feed, fed):
    logs = building().xid("n01", 79)
    for node in fed:
        logs.add(f"nodes/{node}/e", events("Power supply 2 lost its input"))
    incident = shared(logs)
    assert (incident.cause.kind, incident.cause.component.id, incident.decision.nodes) == (
        "power_feed_failed",
        feed,
        (),
    )


@pytest.mark.parametrize(("severity", "kinds"), [("Critical", ["bmc_critical"]), ("Warning", [])])
def test_a_critical_event_that_no_row_knows_is_a_notice(severity, kinds):
    incidents = LogBuilder().add("nodes/n01/e", events("The flux is odd", severity=severity)).incidents()
    assert [one.cause.kind for one in incidents] == kinds


@pytest.mark.parametrize(("column", "origin"), [("lot", "hardware"), ("position", "facility")])
@pytest.mark.parametrize("seed", range(3))
def test_a_bad_lot_or_place_is_a_cohort_that_is_repaired_and_holds_no_rollout(column, origin, seed):
    site, random = Site(units=16), Random(seed)
    logs = LogBuilder().add("inventory.csv", site.inventory(**{column: lambda node: site.number[node] % 4}))
    sick = random.sample(site.nodes[1::4], 7)
    for number, node in enumerate(sick):
        logs.xid(node, 64, when=-number * 3 * HOUR)
    conclusions = logs.xid(site.nodes[0], 79).conclusions()
    (incident,) = [one for one in conclusions.incidents if one.cohort]
    assert (incident.cohort.versions, incident.cause.origin, len(causes(conclusions.incidents))) == (
        {column: "1"},
        origin,
        2,
    )
    assert (incident.decision.remedy, sorted(incident.decision.nodes)) == ("repair", sorted(sick))
    assert "rollout" not in incident.decision.summary
