import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from heeler.cli.client.connection import Connection
from heeler.cli.client.sinks import HttpSink
from heeler.cli.settings import Site
from heeler.console.load_shedding import LoadShedder
from heeler.console.settings import ServiceSettings
from heeler.errors import Busy
from heeler.events.signals import TELEMETRY_HEADER
from heeler.reporter import Reporter
from heeler.sim.demo import formats
from heeler.sources.collectors.forwarder import Forwarder
from heeler.sources.collectors.spool import Spool
from heeler.streams.runtime import Offsets, Unavailable
from heeler.streams.topics import Topic
from tests.collect.rig import serving
from tests.service.process import Service, fresh_xid
from tests.support.log_builder import LogBuilder
from tests.support.needs import until

STORED = (202, {"stored": 1})


def page():
    return formats.dcgm_page(datetime.now(UTC), "n1", {"GPU_TEMP": [60] * formats.GPUS})


def admitted(shedder):
    kinds = []
    for kind, refusal in (("telemetry", Busy), ("events", Unavailable)):
        try:
            shedder.admit(kind)
            kinds.append(kind)
        except refusal:
            continue
    return kinds


def test_a_backlog_turns_telemetry_away_first_and_fault_events_last(caplog):
    caplog.set_level("INFO")
    now = 0
    shedder = LoadShedder(ServiceSettings(), lambda: now)

    def at(seconds, position, end):
        nonlocal now
        now = seconds
        shedder.look(Offsets({}, {Topic.SIGNALS: position}, {Topic.SIGNALS: end - position}))
        return admitted(shedder)

    both = ["telemetry", "events"]
    assert all(at(second, 1000 * second, 1000 * second + 5000) == both for second in range(60))  # it keeps up
    assert [at(70, 60_000, 70_000), at(400, 60_000, 70_000)] == [["events"], []]
    assert at(401, 70_000, 70_000) == at(440, 70_000, 70_000) == both
    assert shedder.refused == {"telemetry": 2, "events": 1}
    assert [record.levelname for record in caplog.records] == ["WARNING", "WARNING", "INFO", "INFO"]


def test_input_that_is_not_yet_stored_is_bounded():
    shedder = LoadShedder(ServiceSettings())
    with shedder.holding(40 * 2**20) as held:
        shedder.admit("telemetry", held)
        assert admitted(shedder) == ["events"]
        with shedder.holding(100 * 2**20):
            assert admitted(shedder) == []
    assert admitted(shedder) == ["telemetry", "events"]


def test_a_collector_holds_its_telemetry_as_asked_and_sends_events_meanwhile():
    heard = []

    def answer(request):
        heard.append("telemetry" if TELEMETRY_HEADER in request.headers else "events")
        return (429, {"error": "busy"}, {"Retry-After": "1"}) if len(heard) == 1 else STORED

    async def collect(url, spool):
        sink = HttpSink(Connection(url, Site()))
        forwarder = Forwarder(spool, sink, 2**22)
        for logs, events in (
            (LogBuilder().scrape("n1", GPU_TEMP=60), False),
            (LogBuilder().xid("n1", 79), True),
        ):
            spool.add("target", [logs.delivery(1, False).model_dump_json().encode()], None, events)
            with pytest.raises(Busy):
                await forwarder.drain()
        assert heard == ["telemetry", "events"]
        await asyncio.sleep(forwarder.rest + 0.01)
        await forwarder.drain()
        await sink.close()

    with serving(answer) as url, closing(Spool(Path("spool"), 2**20)) as spool:
        asyncio.run(collect(url, spool))
        assert (heard, spool.due(2**20)) == (["telemetry", "events", "telemetry"], [])


@pytest.mark.parametrize("sender", ["send", "reporter"])
def test_a_sender_comes_back_when_it_is_told_to(heeler, sender):
    times = []

    def answer(_):
        times.append(time.monotonic())
        return (503, {"error": "overloaded"}, {"Retry-After": "1"}) if len(times) == 1 else STORED

    with serving(answer) as url:
        if sender == "send":
            result = heeler("send", "-", "--url", url, input=fresh_xid("n1"))
            assert (result.returncode, "overloaded" in result.stderr) == (0, True)
        else:
            reporter = Reporter(url, "7")
            reporter.checkpoint()
            reporter.close(60)
            assert reporter.dropped == 0
    first, second = times
    assert second - first >= 1


@pytest.mark.kafka
@pytest.mark.usefixtures("prefix")
def test_on_kafka_a_backlog_sheds_telemetry_then_events_and_never_a_pause():
    with Path("heeler.toml").open("a") as file:
        file.write('[service]\nshed_after = "1s"\nrefuse_after = "6s"\n')
    with Service("--role", "decide") as service:

        def status(text):
            return service.http.post("/v1/ingest", content=text).status_code

        until(lambda: status(page()) == 429)
        assert status(fresh_xid("n1")) == 202
        until(lambda: status(fresh_xid("n1")) == 503)
        assert service.http.post("/v1/pause").status_code == 202
        assert service.http.get("/readyz").status_code == 200
        assert service.metric("heeler_refused_total") >= 2
        assert service.metric("heeler_lag_seconds") > 6
        assert "turning telemetry away" in service.log
        with Service("--role", "detect"):
            until(lambda: status(page()) == 202 and service.incidents())
