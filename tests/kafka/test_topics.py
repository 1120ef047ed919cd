import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from heeler.events.record import MAX_RECORD_BYTES
from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.topics import Topic
from tests.kafka import wire
from tests.service.process import Service, fresh_xid
from tests.support.log_builder import LogBuilder
from tests.support.needs import need, until
from tools import schemas

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("prefix")]


def test_topics_are_made_as_configured(broker, prefix):
    Path("heeler.toml").write_text(
        Path("heeler.toml").read_text() + 'input_retention = "2h"\noutput_retention = "3d"\n'
    )
    with Service("--role", "api"):
        names = [f"{prefix}.{name}" for name in ("raw.kernel.default", "inbox", "outcomes", "snapshots")]
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
        (answer,) = wire.administer(broker, lambda admin: admin.describe_configs(resources))
        configs = {name: {entry[0]: entry[1] for entry in entries} for *_, name, entries in answer.resources}
        assert [configs[name]["retention.ms"] for name in names[:3]] == ["7200000", "7200000", "259200000"]
        assert configs[names[3]]["cleanup.policy"] == "compact"
        assert {
            len(topic["partitions"]) for topic in wire.administer(broker, lambda a: a.describe_topics(names))
        } == {3}


@pytest.mark.parametrize(
    ("name", "partitions", "config", "fix"),
    [
        ("signals", 5, {}, "has 5 partitions, not 3: set kafka.partitions = 5"),
        ("audit", 3, {"cleanup.policy": "compact"}, "--add-config cleanup.policy=delete"),
        ("snapshots", 3, {}, "--add-config cleanup.policy=compact"),
        ("inbox", 3, {"max.message.bytes": "1000"}, "--add-config max.message.bytes="),
    ],
)
def test_a_topic_of_the_wrong_shape_is_refused_with_the_fix(
    broker, prefix, heeler, name, partitions, config, fix
):
    topic = NewTopic(f"{prefix}.{name}", partitions, 1, topic_configs=config)
    wire.administer(broker, lambda admin: admin.create_topics([topic]))
    result = heeler("run", "--listen", "127.0.0.1:0")
    assert (result.returncode, f"the topic {prefix}.{name} " in result.stderr, fix in result.stderr) == (
        2,
        True,
        True,
    )


def test_more_replicas_than_brokers_is_refused(heeler):
    Path("heeler.toml").write_text(Path("heeler.toml").read_text() + "replication = 3\n")
    result = heeler("run", "--listen", "127.0.0.1:0")
    assert (result.returncode, "InvalidReplicationFactor" in result.stderr) == (2, True)


def test_lines_and_reports_that_another_program_ships_become_incidents(broker, prefix):
    need(shutil.which("kcat"), "needs kcat: apt-get install kcat")

    def ship(topic, text, *options):
        command = [
            "kcat",
            "-P",
            "-b",
            f"127.0.0.1:{broker.port}",
            "-t",
            f"{prefix}.{topic}.default",
            *options,
        ]
        subprocess.run(command, input=text, text=True, check=True, timeout=60)

    with Service("--mode", "auto") as service:
        ship("raw.kernel", "Jan  1 00:00:00 n1 kernel: eth0: link is up\n" + fresh_xid("n1"))
        ship("raw.kernel", "n2\t[ 5.0] NVRM: Xid (PCI:0000:01:00): 48, lost a bit\n", "-K", "\t")
        report = {
            "type": "corruption",
            "time": datetime.now(UTC).isoformat(),
            "job": "7",
            "node": "n3",
            "gpu": 1,
        }
        ship("raw.reports", json.dumps(report) + "\n")
        until(lambda: len(service.incidents()) == 3)
        assert sorted(
            (i["cause"]["component"]["node"], i["decision"]["remedy"]) for i in service.incidents()
        ) == [
            ("n1", "reboot"),
            ("n2", "reset_gpu"),
            ("n3", "diagnose"),
        ]
        assert [finding["live"] for finding in service.topic("findings")] == [True] * 3
    for topic, output in schemas.OUTPUTS.items():
        for record in wire.consume(broker, f"{prefix}.{topic}"):
            assert set(wire.headers(record)) == {"cluster", "type", "version", *output.headers}
            assert record.key.decode().split("/")[0] == wire.headers(record)["cluster"] == "default"


def test_bad_records_become_dead_letters_and_their_partitions_move_on(broker, prefix, heeler):
    layout = TopicLayout(prefix, "default", 3)
    signals, inbox = layout.place(Topic.SIGNALS, "default/node/n1"), layout.place(Topic.INBOX)
    from_the_future = LogBuilder().xid("n1", 48).delivery().signals[0].model_copy(update={"version": 2})
    with Service() as service:
        bad = (b"\xff{", from_the_future.model_dump_json().encode(), b"x" * (MAX_RECORD_BYTES + 1))
        wire.produce(broker, signals.topic, *bad, partition=signals.partition)
        wire.produce(broker, signals.topic, None, key=b"a tombstone", partition=signals.partition)
        wire.produce(broker, inbox.topic, b'{"type": "gossip"}', partition=inbox.partition)
        wire.produce(broker, layout.name(Topic.RAW_REPORTS), b'{"type": "step"}', partition=0)
        wire.produce(broker, layout.name(Topic.INCIDENTS), b"junk", partition=inbox.partition)
        service.http.post("/v1/ingest", content=fresh_xid("n1"))
        assert [incident["cause"]["kind"] for incident in service.settled()] == ["gpu_off_bus"]
        letters = json.loads(heeler("dead-letters", "--json", "--url", service.url).stdout)["dead_letters"]
        reasons = [
            letter["reason"]
            for letter in sorted(letters, key=lambda letter: (letter["topic"], letter["offset"]))
        ]
        expected = [
            "'gossip'",
            "job: missing",
            "Invalid JSON",
            "version: ",
            "the limit is 524,288",
            "Invalid JSON",
        ]
        assert [part in reason for part, reason in zip(expected, reasons, strict=True)] == [True] * 6
        again = heeler("dead-letters", "--retry", "--json", "--url", service.url)
        assert sorted(one["problem"] for one in json.loads(again.stdout)["retried"]) == sorted(reasons)


def test_a_dead_letter_from_a_topic_is_read_again_from_its_offset(broker, prefix, heeler):
    settings = Path("heeler.toml").read_text()
    Path("heeler.toml").write_text(settings.replace("[limits]\n", "[limits]\nnesting = 1\n"))
    record = {"msg": "NVRM: Xid (PCI:0000:01:00): 79, gone", "labels": {"padding": "x" * 5000}}
    with Service() as service:
        wire.produce(broker, f"{prefix}.raw.kernel.default", json.dumps(record).encode(), key=b"n4")
        (letter,) = until(lambda: service.topic("dead-letters"))
        assert (letter["cut"], "limits.nesting" in letter["reason"]) == (True, True)
    Path("heeler.toml").write_text(settings)
    with Service() as service:
        assert heeler("dead-letters", letter["id"], "--retry", "--url", service.url).returncode == 0
        assert [incident["decision"]["nodes"] for incident in service.settled()] == [["n4"]]
