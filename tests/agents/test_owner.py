import hashlib
import json
from datetime import timedelta

from heeler.events.audit import AuditRecord
from heeler.events.inbox import Tick
from heeler.events.incidents import Incident
from heeler.events.record import MAX_RECORD_BYTES
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, at, cascade, nodes


def test_nothing_is_published_until_it_has_settled_however_many_ticks_come():
    driver = OwnerDriver().hear(LogBuilder().boot("n1", 0), 0).hear(LogBuilder().xid("n2", 74, when=4), 4)
    assert driver.wait(8).incidents == []
    driver.hear(LogBuilder().xid("n2", 79, gpu=1, when=3), 8).wait(9)
    assert [incident.cause.kind for incident in driver.said(Incident)] == ["gpu_off_bus"]


def test_a_stream_of_other_faults_delays_no_live_one():
    driver = OwnerDriver()
    for second in range(0, 12, 3):
        driver.hear(LogBuilder().xid(f"n{second}", 1000 + second, when=second), second)
    assert [incident.cause.component.node for incident in driver.wait(11.1).incidents] == ["n0", "n3", "n6"]


def test_late_evidence_joins_the_incident_without_revising_its_plan():
    driver = (
        OwnerDriver()
        .hear(LogBuilder().job("7", nodes(1, 4)).xid("n01", 79), 0)
        .hear(LogBuilder().watchdog("7", 1800), 1800)
        .wait(HOUR)
    )
    first, second = driver.said(Incident)
    assert (second.id, second.sequence, second.revision, len(second.symptoms)) == (first.id, 2, 1, 2)
    assert [(job.job, job.outcome) for job in second.jobs] == [("7", "hung")]
    assert len(driver.actions) == 1


def test_a_late_cause_revises_the_incident_that_its_symptom_opened():
    driver = (
        OwnerDriver()
        .hear(LogBuilder().xid("n1", 74, gpu=1), 0)
        .hear(LogBuilder().xid("n1", 79), MINUTE)
        .wait(HOUR)
    )
    (incident,) = driver.incidents
    assert (incident.cause.kind, incident.revision) == ("gpu_off_bus", 2)
    assert [(action.revision, action.remedy) for action in driver.actions] == [
        (1, "reset_gpu"),
        (2, "reboot"),
    ]


def test_a_wider_cause_absorbs_incidents_and_withdraws_their_plans():
    driver = OwnerDriver()
    for index, node in enumerate(nodes(1, 5)):
        driver.hear(LogBuilder().xid(node, 119, when=index * 20), index * 20)
    wide, *absorbed = driver.wait(HOUR).incidents
    assert (wide.cause.component.type, wide.decision.nodes) == ("fleet", tuple(nodes(1, 5)))
    assert [(incident.status, incident.merged_into) for incident in absorbed] == [("merged", wide.id)] * 3
    assert [action.state for action in driver.actions[4:]] == ["withdrawn"] * 3 + ["observed"]


def test_a_boot_resolves_the_incident_and_frees_its_spare():
    fleet = LogBuilder().job("7", nodes(1, 10)).job("8", nodes(11, 20)).nodes(["n21"])
    driver = (
        OwnerDriver()
        .hear(fleet.xid("n01", 79), 0)
        .hear(LogBuilder().xid("n11", 48, when=30), 30)
        .wait(MINUTE)
    )
    assert [incident.decision.spares for incident in driver.incidents] == [("n21",), ()]
    driver.hear(LogBuilder().boot("n01", 600), 600).wait(700)
    assert [(i.status, i.decision.spares) for i in driver.incidents] == [("resolved", ()), ("open", ("n21",))]


def test_an_older_snapshot_never_replaces_a_newer_one():
    driver = OwnerDriver().hear(LogBuilder().job("7", nodes(1, 4)), 0)
    older = LogBuilder().job("7", nodes(1, 2))
    older.files["jobs.txt"] = older.files["jobs.txt"].replace("RunTime=0-20", "RunTime=0-19")
    assert driver.hear(older.xid("n01", 79), 1).wait(MINUTE).incidents[0].blast_radius.gpus == 32


def test_a_job_that_another_has_replaced_is_no_longer_hit():
    driver = (
        OwnerDriver()
        .hear(LogBuilder().job("7", nodes(1, 4)), 0)
        .hear(LogBuilder().job("8", nodes(1, 2), when=HOUR), HOUR)
    )
    assert driver.hear(LogBuilder().xid("n01", 79, when=HOUR), HOUR).wait(2 * HOUR).incidents[
        0
    ].blast_radius.jobs == ("8",)


def test_a_tick_that_is_a_little_late_does_not_turn_the_time_back():
    driver = OwnerDriver().hear(LogBuilder().xid("n1", 79), 0).wait(HOUR)
    latest = driver.state.last_tick
    driver.step(Tick(cluster="default", time=latest - timedelta(minutes=4)))
    assert driver.state.last_tick == latest


def test_a_notice_expires_but_a_dead_gpu_does_not():
    driver = OwnerDriver().hear(LogBuilder().xid("n1", 13).xid("n2", 79), 0).wait(2 * DAY)
    assert {i.cause.kind: i.status for i in driver.incidents} == {
        "graphics_exception": "expired",
        "gpu_off_bus": "open",
    }


def test_an_incident_that_the_policy_no_longer_counts_is_closed():
    driver = OwnerDriver().hear(LogBuilder().xid("n1", 92), 0).wait(HOUR)
    driver.configure(HOUR, faults={"single_bit_ecc": {"effect": "none"}})
    *earlier, last = (incident.status for incident in driver.wait(DAY).said(Incident))
    assert (set(earlier), last) == ({"open"}, "expired")
    assert (driver.actions[-1].state, len(driver.state.incidents)) == ("withdrawn", 0)


def test_closed_incidents_are_forgotten_but_their_strikes_are_not():
    driver = OwnerDriver()
    for day in (0, 3):
        driver.hear(LogBuilder().xid("n1", 79, when=day * DAY), day * DAY).hear(
            LogBuilder().boot("n1", day * DAY + 900), day * DAY + 900
        )
    state = driver.wait(6 * DAY).state
    assert (len(state.evidence), len(state.incidents), len(state.actions), driver.owner.due) == (
        0,
        0,
        0,
        None,
    )
    assert (
        driver.hear(LogBuilder().xid("n1", 79, when=6 * DAY), 6 * DAY)
        .wait(6 * DAY + 9)
        .incidents[-1]
        .decision.remedy
        == "repair"
    )


def test_a_fault_that_repeats_for_ever_holds_bounded_state_and_a_true_count():
    driver = OwnerDriver()
    for repeat in range(60):
        driver.hear(
            LogBuilder().xid("n1", 119, when=repeat * 600).checkpoint("7", repeat * 600), repeat * 600
        )
    (incident,) = driver.wait(DAY).incidents
    assert (incident.symptoms[0].count, incident.revision, incident.opened_at) == (60, 1, at(0))
    assert (len(driver.state.evidence), len(driver.state.facts)) == (9, 2)


def test_the_audit_chain_holds_every_record_and_can_be_checked_with_the_standard_library():
    driver = OwnerDriver().hear(cascade(), 700).wait(HOUR)
    chain = [json.loads(record.model_dump_json()) for record in driver.said(AuditRecord)]
    previous = ""
    for number, entry in enumerate(chain, 1):
        claimed = entry.pop("hash")
        assert (entry["sequence"], entry["previous"]) == (number, previous)
        assert (
            hashlib.sha256(json.dumps(entry, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
            == claimed
        )
        previous = claimed
    published = [
        output.model_dump(mode="json") for output in driver.outputs if not isinstance(output, AuditRecord)
    ]
    assert [entry["record"] for entry in chain if entry["direction"] == "out"] == published
    assert {e["record"]["type"] for e in chain if e["direction"] == "in"} == {
        "configuration",
        "snapshot",
        "finding",
        "tick",
    }


def test_a_new_release_starts_a_new_segment():
    driver = OwnerDriver()
    driver.configure(0, mode="auto")
    driver.step(driver.owner.configuration.model_copy(update={"release": "99"}))
    assert [(record.segment, record.direction) for record in driver.said(AuditRecord)][:4] == [
        (1, "in"),
        (1, "in"),
        (2, "in"),
        (2, "state"),
    ]


def test_no_record_passes_the_limit_however_many_nodes_fail():
    names = [f"{'long-' * 45}{number}" for number in range(1200)]
    logs = LogBuilder().nodes(names)
    for name in names:
        logs.xid(name, 79)
    driver = OwnerDriver().hear(logs, 0).wait(MINUTE)
    (incident,) = driver.incidents
    assert max(len(output.model_dump_json()) for output in driver.outputs) <= MAX_RECORD_BYTES
    assert len(incident.blast_radius.nodes) < incident.blast_radius.node_count == 1200
    assert [node for action in driver.actions for node in action.nodes] == sorted(names)
    assert [action.part for action in driver.actions] == list(range(1, driver.actions[0].parts + 1))


def test_a_live_fault_waits_only_for_one_that_came_a_moment_after_it():
    driver = OwnerDriver()
    for node, second in (("n1", 0), ("n2", 0.04), ("n3", 1)):
        driver.hear(LogBuilder().xid(node, 79), second)
    assert [one.time for one in driver.wait(7).incidents] == [at(5.04), at(5.04), at(6)]


def with_many_closed_incidents():
    cluster = FakeCluster(size=40, mode="observe", correlation={"burst_nodes": 100, "settle": "1s"})
    logs = LogBuilder()
    for node in cluster.names:
        logs.xid(node, 79, when=-20).boot(node, when=-10)
    return cluster.see(logs).run(5)


def test_a_late_listing_reaches_each_of_many_closed_incidents_within_a_minute():
    cluster = with_many_closed_incidents()
    assert [(one.status, one.blast_radius.jobs) for one in cluster.owner.incidents()] == [
        ("resolved", ())
    ] * 40
    cluster.job("7", cluster.names).run(MINUTE)
    assert [one.blast_radius.jobs for one in cluster.owner.incidents()] == [("7",)] * 40


def test_one_of_many_closed_incidents_takes_a_new_line_at_once():
    cluster = with_many_closed_incidents().see(LogBuilder().xid("n01", 45, when=-19)).run(5)
    assert sorted(len(one.symptoms) for one in cluster.owner.incidents()) == [1] * 39 + [2]
