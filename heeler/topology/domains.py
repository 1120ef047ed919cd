"""The NVLink domains that span nodes. Sources name them differently, so they are matched by members."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from heeler.events.hardware import Group
from heeler.topology import hostlist
from heeler.topology.nodes import Conflict, MachineIndex

# After the scheduler's blocks, by which jobs are placed.
_SOURCES = ("scheduler", "driver", "kubernetes", "inventory", "cabling")


def find_domains(blocks: Iterable[Group], machines: MachineIndex) -> tuple[dict[str, str], list[Conflict]]:
    """Each node's domain."""
    domains: dict[str, str] = {}
    conflicts = []
    for block in blocks:
        for node in map(machines.name, hostlist.expand(block.nodes)):
            if domains.setdefault(node, block.name) != block.name:
                text = f"topology.conf puts {node} in both {domains[node]} and {block.name}."
                conflicts.append(Conflict(node, text))
    labelled: dict[tuple[str, str], list[str]] = defaultdict(list)
    for machine in machines:
        for account in machines.accounts(machine.name):
            if account.domain:
                labelled[account.source, account.domain].append(machine.name)
    matched: set[tuple[str, str]] = set()
    for source, label in sorted(labelled, key=lambda key: (_SOURCES.index(key[0]), -len(labelled[key]), key)):
        members = sorted(labelled[source, label])
        known = Counter(domains[node] for node in members if node in domains).most_common()
        name = next((name for name, _ in known if (source, name) not in matched), label)
        matched.add((source, name))
        for node in members:
            if domains.setdefault(node, name) != name:
                text = f"{node} is taken to be in {domains[node]}, but the {source} puts it in {name}."
                conflicts.append(Conflict(node, text))
    _add_trays(domains, machines)
    return domains, conflicts


def _add_trays(domains: dict[str, str], machines: MachineIndex) -> None:
    """Put each switch tray in its domain.

    A switch tray that is given no domain serves the one in its rack.
    """
    in_rack: dict[str | None, set[str]] = defaultdict(set)
    for node, domain in domains.items():
        in_rack[machines[node].rack].add(domain)
    for machine in machines:
        if machine.tray and machine.rack and len(in_rack[machine.rack]) == 1:
            domains.setdefault(machine.name, min(in_rack[machine.rack]))
