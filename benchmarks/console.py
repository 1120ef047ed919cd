"""Time the console on a large fleet with a long past; docs/benchmarks.md gives the method and the figures."""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from time import process_time

from benchmarks.figures import Figure
from heeler.agents.owner import Owner
from heeler.agents.state.store import State
from heeler.console.fleet.overview import fleet_overview
from heeler.events.incidents import Incident
from heeler.policies.policy import load_policy
from heeler.sim.demo import formats
from heeler.sim.demo.feed import play
from heeler.sim.demo.formats import RawInput
from heeler.streams.embedded.log import SqliteLog
from heeler.streams.embedded.runtime import Embedded
from heeler.streams.topics import Topic
from heeler.views.database import Views
from tests.console.browser import chromium
from tests.service.process import Service
from tests.support.needs import until

JOB = 64  # nodes, but for one job that has half of the fleet
FAULTS = 40
REPEATS = 21
# From a change of address until the frame after the one that shows the page.
SHOWN = """
const [address, sign, done] = arguments, began = performance.now();
location.hash = address;
const look = () => document.querySelector(sign)
  ? requestAnimationFrame(() => done(performance.now() - began)) : requestAnimationFrame(look);
look();
"""


def fleet(nodes: list[str], start: datetime) -> list[RawInput]:
    half, random = len(nodes) // 2, Random(0)
    jobs = [nodes[:half], *(nodes[first : first + JOB] for first in range(half, len(nodes) - JOB, JOB))]
    busy = {node for job in jobs for node in job}
    texts = [
        "node,rack\n" + "".join(f"{node},R{number // 4}\n" for number, node in enumerate(nodes)),
        formats.topology_conf(nodes, 32),
        "".join(
            formats.slurm_node(n, *(("ALLOCATED", "h100") if n in busy else ("IDLE", "spare"))) for n in nodes
        ),
        "".join(
            formats.slurm_job(start, str(n), on, 5, 50, "", f"t{n % 20}") for n, on in enumerate(jobs, 1)
        ),
        *(formats.dcgm_page(start, node, {"CLOCKS_EVENT_REASONS": [0] * formats.GPUS}) for node in nodes),
    ]
    sick = [nodes[7], *random.sample(nodes[half:], FAULTS - 1)]
    times = (start + timedelta(seconds=40 * number) for number in range(1, FAULTS + 1))
    faults = (
        RawInput(at, formats.xid(at, node, 0, 79, "gone")) for at, node in zip(times, sick, strict=True)
    )
    return [*(RawInput(start, text) for text in texts), *faults]


def build(folder: Path, nodes: list[str], incidents: int) -> Iterator[Figure]:
    """The open incidents come through the pipeline. The past ones are copies of one, each on its own node."""
    now = datetime.now(UTC)
    start = now - timedelta(minutes=28)
    with closing(SqliteLog(folder)) as log:
        play(fleet(nodes, start), Embedded(log, "default", load_policy({"mode": "approve"}), start), now)
        model = Incident.model_validate_json(
            log.read(Topic.INCIDENTS, log.end(Topic.INCIDENTS) - 1, 1)[0].value
        )
        assert model.blast_radius.node_count == JOB
        past = model.model_copy(update={"status": "resolved", "action": None, "approval": None})
        text, node = past.model_dump_json(), past.cause.component.node
        with log.transaction():
            for number in range(incidents - FAULTS):
                copy = text.replace(past.id, f"inc-{number:010x}").replace(node, nodes[number % len(nodes)])
                log.append(Topic.INCIDENTS, str(number), Incident.model_validate_json(copy))
        began, position = process_time(), 0
        with closing(Views(folder / "views.sqlite", log.id)) as views:
            while batch := log.read(Topic.INCIDENTS, position, 500):
                position = batch[-1].offset + 1
                views.fold(Topic.INCIDENTS, [(one.offset, one.value) for one in batch], position)
        yield Figure(f"build the views of {incidents:,} incidents", process_time() - began, "s of CPU")
        yield Figure("views.sqlite", (folder / "views.sqlite").stat().st_size / 2**20, "MiB")


def time_a_survey(folder: Path) -> Figure:
    """Requests mostly find one ready. This is what taking it costs the owner."""
    with closing(SqliteLog(folder)) as log:
        owner = Owner("default", State(log.rows("owner", "default")))
    times = []
    for _ in range(REPEATS // 3):
        began = process_time()
        fleet_overview(owner, datetime.now(UTC))
        times.append((process_time() - began) * 1000)
    return _figure("a survey, in CPU time", times)


def _figure(what: str, milliseconds: list[float]) -> Figure:
    return Figure(f"{what}, median", statistics.median(milliseconds), "ms", "slowest", max(milliseconds))


def time_requests(service: Service, node: str, middle: int) -> Iterator[Figure]:
    until(lambda: service.http.get("/v1/fleet").json()["asking"] == FAULTS)
    cold = service.http.get("/v1/report").raise_for_status().elapsed.total_seconds()
    yield Figure("the month's report, asked for as the console first opens after a start", cold, "s")
    asking = service.http.get("/v1/summaries?asking=true").json()["summaries"]
    widest = max(asking, key=lambda one: one["gpus"])["id"]
    for path in (
        "/v1/fleet",
        "/v1/racks?limit=1000&nodes=false",
        "/v1/summaries?order=newest&limit=50",
        f"/v1/summaries?order=newest&limit=50&from={middle}",
        "/v1/summaries?order=newest&limit=50&status=open",
        "/v1/summaries?order=newest&limit=50&q=no-such-word",
        f"/v1/summaries?order=newest&node={node}",
        f"/v1/nodes/{node}",
        f"/v1/nodes/{node}/health",
        f"/v1/incidents/{widest}/radius",
        "/metrics",
    ):
        answers = [service.http.get(path).raise_for_status() for _ in range(REPEATS)]
        yield _figure(path, [answer.elapsed.total_seconds() * 1000 for answer in answers])
    pages = {
        "#/": ".tiles, .racks",
        "#/incidents": "tbody",
        "#/incidents?q=no-such-word": "main form",
        f"#/incidents/{widest}": ".fabric",
        f"#/incidents/{widest}/review": ".paper",
        f"#/nodes/{node}": ".facts",
        "#/approvals": ".approval",
        "#/report": ".paper",
        "#/trends": ".plot",
        "#/handover": "tbody",
        "#/jobs": "tbody",
        "#/jobs/1": ".facts",
        "#/repairs": ".card",
        "#/placement": ".card",
        "#/unexplained": ".card",
        "#/search?q=xid+79": "tbody",
        "#/preview": "[data-key=sum]",
    }
    with chromium() as browser:
        browser.driver.set_script_timeout(300)
        browser.open(service.url)
        for address, sign in pages.items():
            times = []
            for _ in range(REPEATS // 3):
                browser.run("location.hash = '#/nowhere'")
                browser.sees("no such page")
                times.append(browser.driver.execute_async_script(SHOWN, address, sign))
            yield _figure(f"page {address}", times)


def measure(nodes: int = 2048, incidents: int = 10_000, keep: Path | None = None) -> Iterator[Figure]:
    names = [f"gpu{number:05}" for number in range(1, nodes + 1)]
    with tempfile.TemporaryDirectory() as scratch:
        data = keep or Path(scratch)
        yield Figure("the fleet", nodes, "nodes")
        if not (data / "log.sqlite").exists():
            yield from build(data, names, incidents)
        yield time_a_survey(data)
        with Service("--data-dir", data, "--mode", "approve") as running:
            yield from time_requests(running, names[7], incidents // 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=16_384)
    parser.add_argument("--incidents", type=int, default=100_000)
    parser.add_argument("--data-dir", type=Path, help="keep the fleet here, and use it again if it is there")
    arguments = parser.parse_args()
    print(*measure(arguments.nodes, arguments.incidents, arguments.data_dir), sep="\n")
