"""Measure the topology of a large fleet; docs/benchmarks.md gives the method and the figures."""

import argparse
import gc
import json
import multiprocessing
import statistics
import tempfile
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from random import Random
from time import perf_counter

from benchmarks.figures import Figure
from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.agents.owner import Owner
from heeler.agents.state.store import Row, State, StoredFact
from heeler.events.component import Component, switch_component
from heeler.events.inbox import Tick
from heeler.events.incidents import Incident
from heeler.policies.policy import load_policy
from heeler.sim.demo import formats
from heeler.streams.offline import informed
from heeler.topology.blast import blast_of
from heeler.topology.fleet import Fleet
from tests.support.log_builder import MINUTE, LogBuilder, address, at
from tests.support.site import Site

RADIX = 32  # ports down, and ports up, on a 64-port switch
NOW = at(MINUTE)


class FatTree(Site):
    """Three tiers that do not block: as many cables leave each tier as enter it."""

    def trunks(self):
        cables = []
        for number, leaf in enumerate(self.leaves):
            pod, place = divmod(number, RADIX)
            cables += [(leaf, f"spine-{pod}-{plane}", 0) for plane in range(RADIX)]
            cables += [(f"spine-{pod}-{place}", f"core-{place}-{pod % 2}-{n}", 0) for n in range(RADIX)]
        return cables


def describe(site: Site) -> LogBuilder:
    """Every source, on every node. One job has half of the fleet, and jobs of 64 nodes have the rest."""
    logs = LogBuilder().add("inventory.csv", site.inventory(gpus=lambda _: 8, driver=lambda _: "580.95.05"))
    logs.add("fabric.txt", site.survey())
    half = len(site.nodes) // 2
    logs.job("1", site.nodes[:half])
    for first in range(half, len(site.nodes), 64):
        logs.job(str(first), site.nodes[first : first + 64])
    tree = formats.lspci()
    for node in site.nodes:
        logs.add(f"nodes/{node}/lspci.txt", tree).scrape(node, when=-MINUTE, GPU_TEMP=60)
    return logs


def store(nodes: int, file: Path) -> None:
    site = FatTree(units=nodes // RADIX, unit=RADIX, rails=8)
    owner = informed(describe(site).delivery().signals, "default", load_policy(), NOW)
    file.write_text("".join(json.dumps(row) + "\n" for row in owner.rows()))


def resident_mib() -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) / 1024


def load_graph(file: Path) -> list[Figure]:
    facts = [
        StoredFact.model_validate_json(row).dated
        for table, _, row in map(json.loads, file.open())
        if table == "known"
    ]
    before, start, fleet = resident_mib(), perf_counter(), Fleet()
    for fact in facts:
        fleet.learn(fact)
    graph = fleet.fabric.graph
    figures = _cost("build the graph", start, before)
    random, nodes, leaves = Random(1), fleet.fabric.named("node"), sorted(fleet.fabric.cabling.rails)
    parts: dict[str, Callable[[], Component]] = {
        "GPU": lambda: Component(type="gpu", node=random.choice(nodes), id=address(random.randrange(8))),
        "leaf": lambda: switch_component(random.choice(leaves)),
    }
    for name, pick in parts.items():
        times = []
        for part in [pick() for _ in range(2000)]:
            start = perf_counter()
            blast = blast_of(fleet, part, NOW, 8)
            times.append((perf_counter() - start) * 1000)
            assert blast.jobs
            assert blast.gpus >= 512
        p99, median = statistics.quantiles(times, n=100)[-1], statistics.median(times)
        figures.append(Figure(f"the blast radius of a {name}, p99", p99, "ms", "median", median))
    return [Figure("the graph", graph.number_of_edges(), "edges"), *figures]


def load_owner(file: Path) -> list[Figure]:
    rows = [Row(*json.loads(line)) for line in file.open()]
    before, start = resident_mib(), perf_counter()
    owner = Owner("default", State(rows))
    assert owner.fleet.fabric.graph
    return _cost("restore the owner", start, before)


def _cost(work: str, start: float, before: float) -> list[Figure]:
    return [
        Figure(work, perf_counter() - start, "s"),
        Figure(f"{work}, memory", resident_mib() - before, "MiB"),
    ]


def storm(file: Path, count: int) -> float:
    """Seconds from the first finding to the incident, when `count` nodes complain of one GPU."""
    owner = Owner("default", State(Row(*json.loads(line)) for line in file.open()))
    nodes = owner.fleet.fabric.named("node")
    logs = LogBuilder().job("2", nodes, when=30).xid(nodes[0], 79, text="GPU has fallen off the bus.")
    for node in nodes[1:count]:
        logs.xid(node, 45, when=10)
    records = [
        r for signal in logs.delivery().signals for r in detect(SubjectState(), signal, owner.policy)[1]
    ]
    for record in (record for record in records if record.type == "snapshot"):
        owner.apply(record)
    gc.collect()
    start = perf_counter()
    for record in (record for record in records if record.type == "finding"):
        owner.step(record)
    outputs = owner.step(Tick(cluster="default", time=NOW + timedelta(seconds=5)))
    seconds = perf_counter() - start
    (incident,) = (output for output in outputs if isinstance(output, Incident))
    assert sum(symptom.nodes for symptom in incident.symptoms) == count
    return seconds


def measure(nodes: int = 2048, keep: Path | None = None) -> Iterator[Figure]:
    # Each measurement has a process of its own, so that none inherits another's memory.
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, None, (), 1) as pool,
    ):
        file = keep or Path(folder, "state.jsonl")
        if not file.exists():
            pool.apply(store, (nodes, file))
        yield Figure("the fleet", nodes * 8, "GPUs")
        yield from pool.apply(load_graph, (file,))
        yield from pool.apply(load_owner, (file,))
        for count in (nodes // 4, nodes // 2, nodes):
            yield Figure(f"{count:,} nodes complain of one GPU", pool.apply(storm, (file, count)), "s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=16_384, help="a multiple of 128")
    parser.add_argument(
        "--keep", type=Path, help="a file for the fleet's stored state, used again if it exists"
    )
    arguments = parser.parse_args()
    print(*measure(arguments.nodes, arguments.keep), sep="\n")
