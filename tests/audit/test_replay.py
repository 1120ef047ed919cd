import json
from contextlib import closing
from pathlib import Path

import pytest

from heeler.agents.state.store import State
from heeler.errors import HeelerError
from heeler.events.audit import AuditRecord
from heeler.policies.policy import load_policy
from heeler.streams.audit.export import Export
from heeler.streams.audit.reader import from_snapshot
from heeler.streams.audit.replay import replay
from heeler.streams.audit.restore import restore
from heeler.streams.audit.what_if import what_if
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.runtime import OWNER, Embedded
from heeler.streams.topics import Topic
from tests.audit.trails import exported, resealed
from tests.service.process import Service
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import DAY, LogBuilder, OwnerDriver, at, cascade, nodes


def stored(log):
    return [AuditRecord.model_validate_json(one.value) for one in log.read(Topic.AUDIT, 0, 10**6, 10**9)]


def test_the_whole_demo_verifies_and_replays_on_each_runtime_until_a_byte_is_changed(heeler, runtime):
    with Service() as service:
        assert heeler("demo", "--url", service.url).returncode == 0
        assert len(service.settled()) > 3
        assert heeler("audit", "verify", "--url", service.url).stdout.startswith("Intact")
        assert heeler("audit", "export", "--url", service.url, "-o", "demo.jsonl").returncode == 0
    # The service has stopped, and its port is no longer ours.
    kept = ["--data-dir", "heeler-data"] if runtime == "embedded" else ["--broker", _broker()]
    for place in (kept, ["demo.jsonl"]):
        result = heeler("replay", "--json", *place)
        replayed = json.loads(result.stdout)
        assert (result.returncode, replayed["differing"], replayed["left_out"]) == (0, 0, 0)
        assert replayed["outputs"] > 500

    lines = Path("demo.jsonl").read_bytes().splitlines(keepends=True)
    number = next(n for n, line in enumerate(lines) if b'"remedy":"reboot","nodes"' in line)
    lines[number] = lines[number].replace(b'"reboot"', b'"rebooT"', 1)
    Path("demo.jsonl").write_bytes(b"".join(lines))
    for command in (["audit", "verify"], ["replay"]):
        result = heeler(*command, "demo.jsonl")
        assert result.returncode == 2
        assert f"record {number} (line {number + 1}) has been edited" in result.stderr


def _broker():
    return next(
        line.split('"')[1] for line in Path("heeler.toml").read_text().splitlines() if "broker" in line
    )


def test_a_decision_that_the_inbox_does_not_lead_to_is_a_difference(heeler, days):
    def forged(record):
        decision = record.get("decision")
        return {**record, "decision": {**decision, "remedy": "repair"}} if decision else record

    result = heeler("replay", exported(resealed(days, forged)))
    assert result.returncode == 2
    assert "had decision.remedy = 'repair', and now has 'reboot'" in result.stdout


def test_a_trail_replays_whatever_has_expired_so_long_as_a_snapshot_is_left(days):
    last = max(n for n, entry in enumerate(days) if entry.begins_state)
    for start in range(0, last + 1, 3):
        result = replay(days[start:])
        assert result.inputs
        assert not result.differing
        assert bool(result.left_out) == bool(start)
    with pytest.raises(HeelerError, match="no snapshot"):
        replay(days[last + 1 :])


def test_another_release_is_not_passed_off_as_a_difference(days):
    older = resealed(days[:20], lambda r: {**r, "release": "0.0.0"} if "release" in r else r)
    with pytest.raises(HeelerError, match=r"written by Heeler 0\.0\.0"):
        replay(older)


def test_the_recorded_policy_changes_nothing_and_the_recorded_mode_is_kept():
    records = OwnerDriver(mode="approve").hear(cascade(), 700).wait(800).said(AuditRecord)
    same = what_if(records, load_policy(), keep_mode=True)
    assert (same.incidents, same.settings, same.changed, same.repriced) == (1, (), (), ())


def test_another_policy_shows_the_decisions_that_change_and_by_how_much(heeler):
    logs = LogBuilder().job("900", nodes(1, 16)).nodes(nodes(17, 20)).xid("n03", 119)
    driver = OwnerDriver().hear(logs, 1).wait(60)
    Path("other.toml").write_text("[remedies.reset_gpu]\nsuccess = 0.01\n[detection]\nslow_by = 0.5\n")
    arguments = ["replay", exported(driver.said(AuditRecord)), "--config", "other.toml"]
    result = json.loads(heeler(*arguments, "--json").stdout)
    (change,) = result["changed"]
    assert (change["recorded"]["remedy"], change["other"]["remedy"]) == ("reset_gpu", "reboot")
    (other,) = OwnerDriver(remedies={"reset_gpu": {"success": 0.01}}).hear(logs, 1).wait(60).incidents
    prices = {option.remedy: option.total_usd for option in other.decision.options if option.when == "now"}
    assert result["saves_usd"] == pytest.approx(prices["reset_gpu"] - prices["reboot"])
    assert result["not_replayed"] == ["detection.slow_by"]
    shown = heeler(*arguments)
    assert shown.returncode == 0
    assert "What would have followed is unknown" in shown.stdout


def test_another_policy_takes_over_from_a_snapshot(days):
    later = from_snapshot(days, at(2 * DAY))
    result = what_if(later, load_policy({"correlation": {"review": "6h"}, "prices": {"gpu_hour": 6}}), True)
    assert [change.other.total_usd > change.recorded.total_usd for change in result.repriced] == [True] * 2


@pytest.mark.parametrize("since", [None, at(2 * DAY)])
def test_a_restored_service_goes_on_as_the_first_would_have(days, since):
    cut = max(n for n, entry in enumerate(days) if entry.record["type"] == "recovery")  # a GPU is still down
    with closing(SqliteLog(Path("data"))) as log:
        restore(Export(exported(from_snapshot(days[:cut], since))), log)
        runtime = Embedded(log, "default", load_policy({"correlation": {"review": "6h"}}), at(3 * DAY + 600))
        runtime.accept(
            LogBuilder().boot("n04", 3 * DAY + 660).delivery(3 * DAY + 661, False), at(3 * DAY + 661)
        )
        while runtime.step(at(3 * DAY + 666)):
            pass
        restored = stored(log)
    assert len(restored) > len(days) - cut
    assert restored == days[-len(restored) :]


def test_a_backup_taken_in_the_middle_of_a_step_is_completed(days):
    cut = max(n for n, entry in enumerate(days) if entry.record["type"] == "incident")
    with closing(SqliteLog(Path("data"))) as log:
        restore(days[:cut], log)
        assert stored(log) == days[: log.end(Topic.AUDIT)]
        assert log.end(Topic.AUDIT) > cut


def test_a_backup_is_restored_and_served_but_never_over_a_log(heeler, demo):
    heeler("audit", "export", demo, "-o", "backup.jsonl.gz")
    Path("cut.gz").write_bytes(Path("backup.jsonl.gz").read_bytes()[:-500])
    assert "cannot be unpacked" in heeler("audit", "restore", "cut.gz", "--data-dir", "new").stderr
    assert heeler("audit", "restore", "backup.jsonl.gz", "--data-dir", "new").returncode == 0
    assert "already holds a log" in heeler("audit", "restore", "backup.jsonl.gz", "--data-dir", "new").stderr
    with Service("--data-dir", "new") as service:
        served = {incident["id"] for incident in service.incidents()}
    assert served == {incident["id"] for incident in json.loads(heeler("demo", "--json").stdout)["incidents"]}
    assert heeler("replay", "new").stdout.startswith("No difference")


def test_a_plan_that_was_carried_out_replays_and_is_restored_in_its_middle():
    cluster = FakeCluster(mode="approve").job("900", nodes(1, 16)).xid("n03").run(60)
    cluster.answer()
    midway = list(cluster.run(600, until="reboot").said(AuditRecord))
    tasks = dict(cluster.state.tasks)
    assert not replay(cluster.run(DAY).said(AuditRecord)).differing
    with closing(SqliteLog(Path("data"))) as log:
        restore(midway, log)
        assert dict(State(log.rows(OWNER, "default")).tasks) == tasks
        assert (
            json.loads(log.read(Topic.OUTCOMES, log.end(Topic.OUTCOMES) - 1, 1)[0].value)["state"]
            == "claimed"
        )
