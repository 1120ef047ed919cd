"""A made-up site with a rail-optimised fabric, and the files that describe it."""

from collections import defaultdict
from functools import cached_property

from heeler.sim.demo import formats
from tests.support.log_builder import DAY, LogBuilder, at


class Site:
    """Nodes come in units. A unit has a leaf for each rail, and every leaf has cables to every spine."""

    def __init__(self, units=2, unit=4, rails=4, spines=2, trunk=2, rack=4, prefix="n"):
        self.rails, self.spines, self.trunk, self.unit = rails, spines, trunk, unit
        self.nodes = [f"{prefix}{number + 1:02}" for number in range(units * unit)]
        self.number = {node: number for number, node in enumerate(self.nodes)}
        self.racks = {node: f"R{number // rack}" for node, number in self.number.items()}

    def leaf(self, node, rail):
        return f"leaf-{self.number[node] // self.unit}-{rail}"

    def on(self, leaf):
        return [(node, rail) for node, rail, switch in self._nics if switch == leaf]

    def in_rack(self, rack):
        return [node for node in self.nodes if self.racks[node] == rack]

    def guid(self, node, rail):
        return 0xA000_0000_0000_0000 + self.number[node] * 16 + rail

    @cached_property
    def _nics(self):
        return [(node, rail, self.leaf(node, rail)) for node in self.nodes for rail in range(self.rails)]

    @cached_property
    def leaves(self):
        return sorted({leaf for _, _, leaf in self._nics})

    def trunks(self):
        """Each cable between switches: the lower, the upper, and which of theirs it is."""
        spines = [f"spine-{number}" for number in range(self.spines)]
        return [(leaf, spine, n) for leaf in self.leaves for spine in spines for n in range(self.trunk)]

    def survey(
        self,
        when=-DAY,
        without=lambda lower, upper, number: False,
        named=lambda node, rail: f"{node} mlx5_{rail}",
    ):
        """`ibnetdiscover`. A cable keeps its ports whichever others are left out."""
        ports, guids, records = defaultdict(int), {}, defaultdict(list)

        def port(switch):
            ports[switch] += 1
            return f"S-{guids.setdefault(switch, 0xB000 + len(guids)):016x}", ports[switch]

        hosts = []
        for node, rail, leaf in self._nics:
            (id, number), guid = port(leaf), self.guid(node, rail)
            if not without(node, leaf, rail):
                records[leaf].append(
                    f'[{number}]\t"H-{guid:016x}"[1]({guid:x}) \t\t# "{named(node, rail)}" lid 1 4xNDR\n'
                )
                hosts.append(
                    f'Ca\t1 "H-{guid:016x}"\t\t# "{named(node, rail)}"\n[1]({guid:x}) \t"{id}"[{number}]\t\t# lid 1 lmc 0 "{leaf}" lid 2 4xNDR\n\n'
                )
        for lower, upper, number in self.trunks():
            (low, low_port), (up, up_port) = port(lower), port(upper)
            if not without(lower, upper, number):
                records[lower].append(f'[{low_port}]\t"{up}"[{up_port}]\t\t# "{upper}" lid 3 4xNDR\n')
                records[upper].append(f'[{up_port}]\t"{low}"[{low_port}]\t\t# "{lower}" lid 2 4xNDR\n')
        switches = (
            f'Switch\t64 "S-{guids[name]:016x}"\t\t# "{name}" enhanced port 0 lid 2 lmc 0\n{"".join(lines)}\n'
            for name, lines in records.items()
        )
        return f"#\n# Topology file: generated on {at(when).ctime()}\n#\n\n" + "".join((*switches, *hosts))

    def ibstat(self, node, down=()):
        """One more adapter than there are rails, which no one has cabled."""
        return "".join(
            f"CA 'mlx5_{rail}'\n\tNumber of ports: 1\n\tPort 1:\n"
            + (
                "\t\tState: Down\n\t\tPhysical state: Polling\n"
                if rail in down or rail == self.rails
                else "\t\tState: Active\n\t\tPhysical state: LinkUp\n"
            )
            + f"\t\tPort GUID: 0x{self.guid(node, rail):016x}\n\t\tLink layer: InfiniBand\n"
            for rail in range(self.rails + 1)
        )

    def inventory(self, **columns):
        """Each further column is a function of the node."""
        rows = ([node, self.racks[node], *(value(node) for value in columns.values())] for node in self.nodes)
        return "".join(",".join(map(str, row)) + "\n" for row in (["node", "rack", *columns], *rows))

    def scene(self):
        return LogBuilder().add("inventory.csv", self.inventory()).add("before.txt", self.survey())

    def poll(self, logs, down=(), nodes=None):
        """`down` holds pairs of node and rail."""
        for node in self.nodes if nodes is None else nodes:
            logs.add(f"nodes/{node}/ibstat", self.ibstat(node, [rail for sick, rail in down if sick == node]))
        return logs

    def heat(self, logs, hot=(), when=0, nodes=None):
        """`hot` holds pairs of node and GPU."""
        for node in self.nodes if nodes is None else nodes:
            reasons = [0x20 * ((node, gpu) in hot) for gpu in range(formats.GPUS)]
            logs.add(
                f"nodes/{node}/dcgm.prom",
                formats.dcgm_page(at(when), node, {"CLOCK_THROTTLE_REASONS": reasons}),
            )
        return logs
