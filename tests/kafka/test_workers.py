import asyncio
import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import RecordsToDelete
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from heeler.streams.kafka.topic_layout import TopicLayout
from heeler.streams.topics import Topic
from tests.kafka import wire
from tests.service.process import Service, fresh_xid, settling_together
from tests.support.log_builder import LogBuilder, cascade, nodes
from tests.support.needs import until
from tools import kafka

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("prefix")]


def post(service, text):
    assert service.http.post("/v1/ingest", content=text).status_code == 202


def test_detection_scales_apart_from_deciding_and_any_worker_answers():
    with Service("--role", "api") as api, Service("--role", "detect") as detect:
        post(api, fresh_xid("n1"))
        until(lambda: api.metric("heeler_lag_records") == detect.metric("heeler_processed_total") == 1)
        assert (api.incidents(), api.metric("heeler_processed_total")) == ([], 0)
        with Service("--role", "decide") as decide:
            assert len(decide.settled()) == 1
            assert api.incidents() == detect.incidents() == decide.incidents()
            assert [worker.metric("heeler_owner") for worker in (api, detect, decide)] == [0, 0, 1]


def test_clusters_that_share_every_partition_keep_apart():
    settings = Path("heeler.toml").read_text().replace("partitions = 3", "partitions = 1")
    for cluster in ("east", "west"):
        Path(cluster).write_text(f'cluster = "{cluster}"\n{settings}')
    with Service("--config", "east") as east, Service("--config", "west") as west:
        post(east, fresh_xid("n1", 79))
        post(west, fresh_xid("n1", 48))
        causes = [(i["cluster"], i["cause"]["kind"]) for service in (east, west) for i in service.settled()]
        assert causes == [("east", "gpu_off_bus"), ("west", "double_bit_ecc")]
        assert {entry["cluster"] for entry in west.topic("audit")} == {"west"}


def test_a_detector_that_restarts_neither_repeats_a_gauge_nor_misses_its_change():
    def scrape(service, when, code):
        post(service, LogBuilder().scrape("n1", when, XID_ERRORS=code).files["nodes/n1/dcgm.prom"])

    with Service() as service:
        scrape(service, 0, 0)
        scrape(service, 10, 119)
        service.settled()
    with Service("--role", "api") as api:
        scrape(api, 20, 119)
        scrape(api, 30, 79)
    with Service() as service:
        (incident,) = service.settled()
        assert sorted((symptom["code"], symptom["count"]) for symptom in incident["symptoms"]) == [
            (79, 1),
            (119, 1),
        ]


def test_a_clean_stop_leaves_a_snapshot_from_which_the_chain_goes_on(broker, prefix):
    for count, node in enumerate(("n1", "n2"), 1):  # the second snapshot must keep what the first held
        with Service() as service:
            post(service, fresh_xid(node, 119))
            until(lambda count=count: len(service.settled()) == count)
        assert service.process.returncode == 0
    inbox = TopicLayout(prefix, "default", 3).place(Topic.INBOX)
    end = len(wire.consume(broker, inbox.topic))
    wire.administer(broker, lambda admin: admin.delete_records({inbox: RecordsToDelete(end)}))
    with Service() as service:
        post(service, fresh_xid("n1", 79))
        assert sorted(incident["revision"] for incident in service.settled()) == [1, 2]
        audit = [json.loads(record.value) for record in wire.consume(broker, f"{prefix}.audit")]
        assert [entry["previous"] for entry in audit[1:]] == [entry["hash"] for entry in audit[:-1]]


def test_an_owner_that_cannot_rebuild_its_state_says_so_and_does_not_start_afresh(broker, prefix, heeler):
    with Service() as service:
        post(service, fresh_xid("n1"))
        service.settled()
        service.process.kill()
    inbox = TopicLayout(prefix, "default", 3).place(Topic.INBOX)
    wire.administer(broker, lambda admin: admin.delete_records({inbox: RecordsToDelete(1)}))
    result = heeler("run", "--role", "decide", "--listen", "127.0.0.1:0")
    assert (result.returncode, "no snapshot covers them" in result.stderr) == (2, True)


@pytest.mark.parametrize("group", ["owners", "detectors"])
def test_a_group_whose_leader_assigns_nothing_is_joined_afresh(broker, prefix, group):
    class Blind(RoundRobinPartitionAssignor):
        """Knows of no partitions, as a leader does that asked a broker while it was starting."""

        @classmethod
        def assign(cls, cluster, members):
            return {member: ConsumerProtocolMemberAssignment(0, [], b"") for member in members}

    async def lead():
        options = {
            "group_id": f"{prefix}.default.{group}",
            "partition_assignment_strategy": [Blind],
            "heartbeat_interval_ms": 500,
        }
        async with AIOKafkaConsumer(
            f"{prefix}.inbox", bootstrap_servers=f"127.0.0.1:{broker.port}", **options
        ):
            worker = await asyncio.to_thread(stack.enter_context, Service(ready=False))
            await asyncio.to_thread(
                until, lambda: f"{group} has left some partitions with no worker" in worker.log
            )
            return worker

    with Service("--role", "api") as api, ExitStack() as stack:
        post(api, fresh_xid("n1"))
        worker = asyncio.run(lead())
        assert len(until(worker.incidents)) == 1


def test_the_fleets_stories_end_as_they_do_in_triage():
    logs = (
        cascade()
        .job("7", nodes(21, 26))
        .job("8", nodes(27, 28))
        .xid("n27", 48)
        .xid("n27", 63)
        .xid("n28", 79, when=1)
    )
    for node in nodes(21, 26):
        logs.xid(node, 31).xid(node, 43, when=1).scrape(node, GPU_TEMP=60, XID_ERRORS=31)

    def feed(service):
        delivery = logs.delivery(700).model_dump_json()
        assert service.http.post("/private/deliveries", content=delivery).status_code == 202

    with settling_together("kafka", feed, detectors=2) as service:
        decided = {incident["id"]: incident["decision"] for incident in service.settled()}
    assert decided == {i.id: i.decision.model_dump(mode="json") for i in logs.incidents(700)}
    assert len(decided) == 4


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads /proc, so it needs Linux")
def test_a_worker_listens_on_its_own_port_and_no_other():
    with Service() as service:
        sockets = {
            str(link.readlink())
            for link in Path(f"/proc/{service.process.pid}/fd").iterdir()
            if link.exists()
        }
        tables = (table for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if table.exists())
        rows = [row.split() for table in tables for row in table.read_text().splitlines()[1:]]
        listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
        assert listening == [f"0100007F:{service.http.base_url.port:04X}"]


def test_with_no_broker_it_says_so_is_not_ready_and_acknowledges_nothing():
    (port,) = kafka.free_ports(1)
    with Service("--broker", f"kafka://127.0.0.1:{port}", ready=False) as service:
        until(lambda: "trying again with backoff" in service.log)
        answers = [service.http.post("/v1/ingest", content=fresh_xid("n1")), service.http.get("/readyz")]
        assert [
            (answer.status_code, f"127.0.0.1:{port}" in answer.json()["error"]) for answer in answers
        ] == [(503, True)] * 2
        assert (
            service.http.get("/healthz").status_code,
            "heeler_ready 0.0" in service.http.get("/metrics").text,
        ) == (200, True)
    assert service.process.returncode == 0


def test_the_example_consumer_prints_each_plan_once(broker, prefix):
    example = Path(__file__).parents[2] / "examples" / "consumer.py"
    assert len(example.read_text().splitlines()) < 30
    with Service() as service:
        post(service, fresh_xid("n1"))
        service.settled()
        (first,) = wire.consume(broker, f"{prefix}.actions")
        wire.produce(
            broker,
            first.topic,
            first.value,
            key=first.key,
            partition=first.partition,
            headers=list(first.headers),
        )
        post(service, fresh_xid("n2", 48))
        service.settled()
    command = [sys.executable, example, f"127.0.0.1:{broker.port}", prefix]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer:
        lines = [consumer.stdout.readline().split()[1:] for _ in range(2)]
        consumer.kill()
    assert lines == [["now", "reboot", "n1"], ["now", "reset_gpu", "n2"]]
