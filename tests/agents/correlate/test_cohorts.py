from collections import Counter
from math import comb
from random import Random

import pytest

from heeler.agents.correlate.rules import cohorts
from heeler.events.facts import Node
from heeler.events.hardware import Versions
from heeler.events.inbox import Dated
from heeler.sim.demo import formats
from heeler.topology.fleet import Fleet
from tests.support.log_builder import DAY, HOUR, LogBuilder, OwnerDriver, at, causes, nodes
from tests.support.versions import NEW, SITE, fleet


def struck(logs, names, code=119):
    for hour, node in enumerate(names):
        logs.xid(node, code, when=hour * HOUR)
    return logs


def test_a_version_with_more_than_its_share_of_a_fault_is_the_cause():
    incident = struck(fleet(), NEW[:5]).incident(DAY)
    assert (causes([incident]), incident.cause.origin) == (
        [("gsp_failure", "cohort", "driver 580.1")],
        "firmware",
    )
    cohort = incident.cohort
    assert (cohort.members, cohort.affected, cohort.exposed) == (8, 5, tuple(NEW[5:]))
    assert cohort.chance == pytest.approx(2 * comb(8, 5) / comb(64, 5), rel=0.05)
    assert incident.decision.summary.startswith(
        "Hold the rollout of driver 580.1; still exposed: n[41,49,57]."
    )


@pytest.mark.parametrize("code", [119, 54, 79])
def test_no_member_is_sent_for_repair(code):
    logs = struck(fleet(), NEW[:4], code)
    for day in (4, 2):  # a lemon, were it not for its driver
        logs.xid(NEW[0], code, when=-day * DAY).boot(NEW[0], -day * DAY + 600)
    options = logs.incident(DAY).decision.options
    assert [option.allowed for option in options if option.remedy == "repair"] == [False]


@pytest.mark.parametrize("names", [NEW[:2], SITE.nodes[1:7], [*NEW[:3], *SITE.nodes[1:8], *SITE.nodes[9:16]]])
def test_too_few_or_the_usual_share_is_no_cohort(names):
    assert {incident.cause.component.type for incident in struck(fleet(), names).incidents(DAY)} == {"gpu"}


def test_faults_that_strike_at_random_seldom_make_a_cohort():
    random, alarms = Random(4), 0
    for _ in range(100):
        columns = {name: lambda _: random.choice("abc") for name in ("driver", "vbios", "bios", "kernel")}
        incidents = struck(fleet(**columns), random.sample(SITE.nodes, 6)).incidents(DAY)
        alarms += any(incident.cohort for incident in incidents)
    assert alarms <= 2


def test_a_node_outside_the_cohort_keeps_its_own_incident():
    incidents = struck(fleet(), [*NEW[:6], "n02"]).incidents(DAY)
    assert causes(incidents) == [("gsp_failure", "cohort", "driver 580.1"), ("gsp_failure", "gpu", "n02")]


def test_two_versions_may_fail_only_together():
    both = fleet(
        driver=lambda node: SITE.number[node] % 2, vbios=lambda node: f"v{SITE.number[node] % 8 // 2}"
    )
    both.files["inventory.csv"] = both.files["inventory.csv"].replace(",0,v", ",a,v").replace(",1,v", ",b,v")
    assert struck(both, NEW[:6]).incident(DAY).cohort.versions == {"driver": "a", "vbios": "V0"}


def test_live_values_overrule_the_inventory():
    logs = fleet(power_limit=lambda node: "700 W")
    for node in SITE.nodes:
        logs.add(
            f"nodes/{node}/page",
            formats.dcgm_page(at(-60), node, {"POWER_MGMT_LIMIT": [750 if node in NEW else 700] * 8}),
        )
    incident = struck(logs, NEW[:5], 79).incident(DAY)
    assert (incident.cause.component.id, incident.cause.origin) == ("power limit 750 W", "configuration")
    assert "n01 reports power_limit 750 W, and the inventory lists 700 W." in incident.decision.assumptions


def test_a_fault_of_one_model_is_not_put_down_to_its_vbios():
    logs = fleet(
        model=lambda node: "B200" if node in NEW else "H100", vbios=lambda node: 97 if node in NEW else 96
    )
    assert not any(incident.cohort for incident in struck(logs, NEW[:5], 79).incidents(DAY))


def loading(logs, node, version, when):
    line = f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {version}  Mon Dec 30"
    return logs.add(f"nodes/{node}/dmesg.log", formats.kernel(at(when), node, line))


def test_a_rollback_does_not_move_the_blame_and_the_hold_outlasts_the_reboots():
    logs = fleet()
    for node in NEW:
        loading(logs, node, "580.1", -DAY)
    struck(logs, NEW[:5])
    for node in NEW[:6]:
        loading(logs.boot(node, 6 * HOUR), node, "570.2", 6 * HOUR + 1)
    incident = logs.incident(7 * HOUR)
    assert (incident.status, incident.cause.component.id, incident.cohort.exposed) == (
        "open",
        "driver 580.1",
        tuple(NEW[6:]),
    )
    assert (incident.decision.nodes, logs.incident(2 * DAY).status) == ((), "resolved")


def test_it_absorbs_the_first_incidents_when_the_evidence_is_enough():
    driver = OwnerDriver().hear(fleet(), -1)
    for hour, node in enumerate(NEW[:4]):
        driver.hear(LogBuilder().xid(node, 54, when=hour * HOUR), hour * HOUR).wait(hour * HOUR + 10)
    assert [action.remedy for action in driver.actions[:2]] == ["repair", "repair"]
    (action,) = (a for a in {a.id: a for a in driver.actions}.values() if a.state != "withdrawn")
    assert (action.nodes, action.remedy, action.steps[0].kind) == (tuple(NEW[:4]), "diagnose", "hold_rollout")
    assert [incident.status for incident in driver.incidents] == ["open", "merged"]


def test_failures_days_apart_still_add_up():
    driver = OwnerDriver(correlation={"review": "3h"}).hear(fleet(), -1)
    for day, node in enumerate(NEW[:4]):
        driver.hear(LogBuilder().xid(node, 119, when=2 * day * DAY), 2 * day * DAY)
        driver.hear(LogBuilder().boot(node, 2 * day * DAY + 600), 2 * day * DAY + 600)
    assert driver.incidents[-1].cohort.affected == 4


def test_a_jobs_bug_is_not_its_nodes_drivers():
    logs = fleet(driver=lambda node: "580.1" if node in nodes(1, 6) else "570.2").job("7", nodes(1, 6))
    assert causes(struck(logs, nodes(1, 6), 31).incidents(DAY)) == [("page_fault", "job", "7")]


def test_an_inventory_that_is_brought_up_to_date_does_not_dissolve_it():
    driver = OwnerDriver().hear(fleet(), -1).hear(struck(LogBuilder(), NEW[:4]), 4 * HOUR)
    driver.hear(fleet(driver=lambda node: "570.2"), 5 * HOUR).wait(6 * HOUR)
    assert [(i.cause.component.id, i.cohort.exposed) for i in driver.incidents] == [("driver 580.1", ())]


@pytest.mark.parametrize("seed", range(20))
def test_the_kept_version_index_is_what_a_count_of_every_node_would_give(seed):
    random, known, names = Random(seed), Fleet(), nodes(1, 6)
    for name in names[1:]:
        known.learn(Dated(time=at(0), fact=Node(name=name, source="inventory", gpus=8)))
    for _ in range(12):
        node, source = (
            random.choice(names) + random.choice(["", "", ".site"]),
            random.choice(["dcgm", "kernel"]),
        )
        said = Versions(node=node, source=source, versions={"driver": random.choice("123")})
        known.learn(Dated(time=at(random.randrange(100)), fact=said))
        first, latest = sorted(at(random.randrange(100)) for _ in range(2))
        expected = {
            node: known.counted_versions(node, first if node == "n02" else latest)
            for node in known.version_index.nodes
        }
        then = cohorts._at_the_time(known.version_index, {"n02": first}, latest, known)
        assert (dict(then.nodes), then.counts) == (expected, Counter(expected.values()))


@pytest.mark.parametrize(("healthy_logs", "is_cohort"), [([], False), (SITE.nodes[1:4], True)])
def test_an_inventory_that_the_sick_nodes_contradict_makes_no_cohort_until_a_node_confirms_it(
    healthy_logs, is_cohort
):
    logs = fleet(driver=lambda node: "570.2")
    for node in (*NEW[:4], *healthy_logs):
        version = "580.1" if node in NEW else "570.2"
        line = f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {version}  Mon Jan  5 10:00:00 UTC 2026"
        logs.add(f"nodes/{node}/dmesg.log", formats.kernel(at(-HOUR), node, line))
    assert any(incident.cohort for incident in struck(logs, NEW[:4]).incidents(DAY)) == is_cohort


@pytest.mark.parametrize(("first_wave", "is_blamed"), [(2, True), (30, False)])
def test_a_version_that_is_going_out_is_judged_by_its_share_of_the_node_hours(first_wave, is_blamed):
    """Half of the nodes have it by the third fault, so a count of nodes would blame nothing."""

    def load(node, version, when):
        logs.add(
            f"nodes/{node}/boots", formats.kernel(at(when), node, f"NVRM: loading NVIDIA UNIX {version} x")
        )

    logs = LogBuilder()
    for number, node in enumerate(SITE.nodes):
        load(node, "570.1", -5 * DAY)
        if number < 32:
            load(node, "580.1", -3 * DAY if number < first_wave else -0.5 * DAY)
    for number in range(3):
        logs.xid(SITE.nodes[number], 119, when=-3600 * number)
    assert any(incident.cohort for incident in logs.incidents(0)) == is_blamed
