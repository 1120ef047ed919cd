"""What each release has stored opens whole, and what it has promised still holds. `make release` adds one."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from heeler.cli import settings
from tests.compat import story, surface, topics
from tests.compat.keep import RELEASES, unpack
from tests.service.process import Service
from tests.support.needs import until
from tools import schemas


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return request.param


def is_within(old, new):
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and is_within(old[key], new[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def exported(release):
    _header, *records, _trailer = map(
        json.loads, gzip.decompress((release / "audit.jsonl.gz").read_bytes()).splitlines()
    )
    return records


def incident_ids(audit):
    return {one["record"]["id"] for one in audit if one["record"]["type"] == "incident"}


def goes_on_from(audit, service, heeler):
    """The plans end as they would have, on the same chain, and nothing is set aside as unreadable."""
    story.finish(service, incident_ids(audit))
    assert service.topic("audit")[: len(audit)] == audit
    assert heeler("audit", "verify", "--url", service.url).returncode == 0
    assert [one["topic"] for one in service.topic("dead-letters")] == [None]  # the story's own bad line


def test_nothing_public_has_been_removed_or_changed(stand_in):
    now = surface.lines()
    for release in RELEASES.iterdir():
        assert [line for line in (release / "surface.txt").read_text().splitlines() if line not in now] == []


def test_its_backup_is_restored_and_resumes_a_plan_and_a_question(release, stand_in, heeler):
    restored = heeler("audit", "restore", str(release / "audit.jsonl.gz"), "--data-dir", "heeler-data")
    assert (restored.returncode, "paused" in restored.stdout) == (0, False), restored.stderr
    shutil.copy(release / "story.toml", "heeler.toml")
    with Service() as service:
        story.finish(service, incident_ids(exported(release)))
        assert heeler("audit", "verify", "--url", service.url).returncode == 0
        assert heeler("replay", "--url", service.url).returncode == 0


def test_its_settings_are_still_valid(release):
    loaded = {path.stem: settings.load(path).site for path in release.glob("*.toml")}
    assert loaded["slurm"].act.slurm
    assert loaded["kubernetes"].act.kubernetes


def test_its_data_directory_resumes_a_plan_and_a_question(release, stand_in, heeler):
    unpack(release / "heeler-data.tar.xz")
    shutil.copy(release / "story.toml", "heeler.toml")
    with Service() as service:
        goes_on_from(exported(release), service, heeler)


@pytest.mark.kafka
def test_its_topics_resume_a_plan_and_a_question_from_the_snapshot(release, broker, prefix, stand_in, heeler):
    Path("heeler.toml").write_text((release / "story.toml").read_text() + story.on_kafka(broker, prefix))
    with Service("--role", "api"):
        topics.load(broker, prefix, release / "topics.json.gz")
    # With the inbox gone, as it is after a week, only the snapshot can say what was under way.
    topics.expire(broker, f"{prefix}.inbox")
    records = topics.read(release / "topics.json.gz")["records"]
    audit = {one["value"]: json.loads(one["value"]) for one in records if one["topic"] == "audit"}
    with Service() as service:
        goes_on_from(list(audit.values()), service, heeler)


def test_each_of_its_topics_has_records_and_the_public_ones_lose_nothing(release):
    records = [one for one in topics.read(release / "topics.json.gz")["records"] if one["value"]]
    kept = {one["topic"].removesuffix(".default") for one in records}
    assert kept >= {
        *schemas.OUTPUTS,
        "raw.kernel",
        "raw.reports",
        "signals",
        "inbox",
        "memories",
        "snapshots",
    }
    for topic, output in schemas.OUTPUTS.items():
        model = TypeAdapter(output.model)
        for value in (one["value"] for one in records if one["topic"] == topic):
            assert is_within(json.loads(value), json.loads(model.dump_json(model.validate_json(value))))


@pytest.mark.kafka
def test_its_unread_input_is_detected_and_decided(release, broker, prefix):
    """An upgrade may find a backlog, and collectors are upgraded after the service."""
    Path("heeler.toml").write_text(f'[correlation]\nsettle = "1s"\n{story.on_kafka(broker, prefix)}')
    with Service() as service:
        topics.load(broker, prefix, release / "topics.json.gz", only=("raw.", "signals"))
        until(lambda: len(service.incidents()) >= 2 and not service.metric("heeler_lag_records"))
        found = service.incidents()
        assert sorted(one["cause"]["component"]["node"] for one in found) == [story.UNDER_WAY, story.ASKING]
        assert service.topic("dead-letters") == []


def test_its_export_is_verified_and_written_up(release, heeler):
    export, audit = release / "audit.jsonl.gz", exported(release)
    verified = json.loads(heeler("audit", "verify", export, "--json").stdout)
    assert (verified["intact"], verified["head"]) == (True, audit[-1]["hash"])
    assert heeler("audit", "export", export, "-o", "again.jsonl").returncode == 0
    assert list(map(json.loads, Path("again.jsonl").read_text().splitlines()[1:-1])) == audit
    for command in (["review", min(incident_ids(audit))], ["report"], ["shadow"], ["lemons", "--export"]):
        assert json.loads(heeler(*command, export, "--json").stdout)["schema"] >= 1


def test_its_spool_is_delivered_and_its_log_is_not_read_again(release, heeler):
    unpack(release / "heeler-spool.tar.xz")
    shutil.copy(release / "kern.log", "kern.log")
    Path("heeler.toml").write_text(f'[correlation]\nsettle = "1s"\n{story.LOG}')
    with Service() as service:
        assert heeler("collect", "--once", "--node", "n02", "--url", service.url).returncode == 0
        service.settled()
        found = {one["code"]: one["count"] for one in service.topic("findings")}
        assert (found, service.topic("dead-letters")) == ({79: 1, 48: 1}, [])
