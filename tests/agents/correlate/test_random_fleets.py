"""Seeded: one or two faults, at random in a random fleet, come back as exactly those causes."""

from itertools import product
from random import Random

import pytest

from heeler.agents.owner import Owner
from heeler.agents.state.store import State
from heeler.events.inbox import Tick
from heeler.sim.demo import formats
from tests.support.log_builder import HOUR, LogBuilder, OwnerDriver, address, at
from tests.support.site import Site


class Night:
    """Each fault plants its symptoms, and returns its cause. Two never fall in one unit of the fabric."""

    def __init__(self, seed):
        random = self.random = Random(seed)
        unit = random.choice([4, 6, 8])
        self.site = site = Site(
            units=random.randint(4, 6),
            unit=unit,
            rails=random.choice([2, 4]),
            spines=random.randint(2, 4),
            trunk=random.randint(1, 3),
            rack=random.choice([unit, unit // 2]),
            prefix=random.choice(["gpu", "dgx-", "r1n"]),
        )
        self.units = [site.nodes[first : first + unit] for first in range(0, len(site.nodes), unit)]
        self.scene, self.down, self.hot, self.lost, self.widths, self.new = (
            LogBuilder(),
            [],
            [],
            set(),
            {},
            set(),
        )
        faults = random.choices(FAULTS, k=random.randint(1, 2))
        if faults == [Night.driver, Night.driver]:
            faults.pop()
        places = random.sample(range(len(self.units)), len(faults))
        self.causes = sorted(
            fault(self, self.units[place], str(100 + place))
            for fault, place in zip(faults, places, strict=True)
        )
        self._describe(self.widths.keys() | {self.units[place][0] for place in places})

    def _describe(self, with_trees):
        site, logs = self.site, self.scene
        logs.add(
            "inventory.csv",
            site.inventory(
                model=lambda _: "h100", driver=lambda node: "580.1" if node in self.new else "570.2"
            ),
        )
        logs.add("before", site.survey()).add("after", site.survey(0, lambda *cable: cable in self.lost))
        logs.add(
            "topology.conf",
            "".join(f"BlockName=b{100 + n} Nodes={','.join(unit)}\n" for n, unit in enumerate(self.units)),
        )
        for number, unit in enumerate(self.units):
            logs.job(str(100 + number), unit)
        for node in with_trees:  # the rest borrow theirs
            idle = {address(self.random.randrange(8)): 2.5}
            logs.add(f"nodes/{node}/lspci", formats.lspci(self.widths.get(node), idle, gpus_a_switch=2))
        site.heat(site.poll(logs, self.down), self.hot)
        paths = list(logs.files.items())
        logs.files = dict(self.random.sample(paths, len(paths)))

    def _victims(self, unit, job):
        self.scene.watchdog(job, 600)
        for node in unit:
            self.scene.xid(node, 45, self.random.randrange(8), when=610)

    def gpu(self, unit, job):
        node, gpu = self.random.choice(unit), self.random.randrange(8)
        self.scene.xid(node, 79, gpu)
        for peer in set(range(8)) - {gpu}:
            self.scene.xid(node, 74, peer, when=1)
        for other in set(unit) - {node}:
            self.scene.xid(other, 145, when=2, text="Nonfatal")
        self._victims(unit, job)
        return "gpu", node, address(gpu)

    def pcie_switch(self, unit, job):
        node, first = self.random.choice(unit), self.random.randrange(0, 8, 2)
        self.scene.xid(node, 79, first).xid(node, 79, first + 1, when=1)
        self._victims(unit, job)
        return "pcie_switch", node, formats.upstream_port(first)

    def pcie_link(self, unit, job):
        node = self.random.choice(unit)
        end = self.random.choice(
            [formats.upstream_port(self.random.randrange(8), 2), address(self.random.randrange(8))]
        )
        self.widths[node] = {end: self.random.choice([4, 8])}
        return "pcie_link", node, end

    def nvlink_domain(self, unit, job):
        for node in unit:
            self.scene.xid(node, 149, self.random.randrange(8), text="NETIR Fatal")
        self._victims(unit, job)
        return "nvlink_domain", "", f"b{job}"

    def cable(self, unit, job):
        node, rail = self.random.choice(unit), self.random.randrange(self.site.rails)
        self.down.append((node, rail))
        self.scene.watchdog(job, 5 * HOUR)
        return "nic", node, f"mlx5_{rail}"

    def leaf(self, unit, job):
        leaf = self.site.leaf(unit[0], self.random.randrange(self.site.rails))
        self.down += self.site.on(leaf)
        self.scene.watchdog(job, 5 * HOUR)
        return "switch", "", leaf

    def uplinks(self, unit, job):
        leaf = self.site.leaf(unit[0], self.random.randrange(self.site.rails))
        cables = [cable for cable in self.site.trunks() if cable[0] == leaf]
        self.lost.update(self.random.sample(cables, self.random.randint(1, len(cables) - 1)))
        return "switch", "", leaf

    def hot_gpu(self, unit, job):
        self.hot.append((node := self.random.choice(unit), gpu := self.random.randrange(8)))
        return "gpu", node, address(gpu)

    def hot_rack(self, unit, job):
        rack = self.site.racks[self.random.choice(unit)]
        self.hot += product(self.site.in_rack(rack), self.random.sample(range(8), self.random.randint(3, 8)))
        return "rack", "", rack

    def job_bug(self, unit, job):
        for node in unit:
            self.scene.xid(node, 31, when=int(job) % 100 * 200).xid(node, 43, when=int(job) % 100 * 200 + 1)
        return "job", "", job

    def driver(self, unit, job):
        self.new = set(unit[:4])
        for hour, node in enumerate(unit[:4]):
            self.scene.xid(node, 119, when=(hour + 1) * HOUR)
        return "cohort", "", "driver 580.1"


FAULTS = [getattr(Night, name) for name in vars(Night) if not name.startswith("_")]
NOW = 5 * HOUR + 60


def found(incidents):
    parts = (incident.cause.component for incident in incidents if not incident.merged_into)
    return sorted((part.type, part.node or "", part.id) for part in parts)


@pytest.mark.parametrize("seed", range(60))
def test_the_causes_are_those_that_were_planted(seed):
    night = Night(seed)
    assert found(night.scene.incidents(NOW)) == night.causes


@pytest.mark.parametrize("seed", range(100, 112))
def test_they_are_the_same_however_the_evidence_trickles_in_and_after_a_restart(seed):
    night, driver = Night(seed), OwnerDriver()
    records = driver.records(night.scene, NOW, imported=True)
    night.random.shuffle(records)
    for index, record in enumerate(records):
        driver.step(record.model_copy(update={"received": at(NOW + index // 4)}))
        driver.wait(NOW + index // 4)
    assert found(driver.wait(NOW + len(records)).incidents) == night.causes
    tick = Tick(cluster="default", time=at(NOW + 2 * HOUR))
    restored = Owner("default", State(driver.owner.rows()))
    assert restored.step(tick) == driver.owner.step(tick)
