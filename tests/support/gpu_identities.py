"""GPUs that are known by their UUIDs, and their faults."""

from uuid import UUID

from heeler.sim.demo import formats
from tests.support.log_builder import address, at

OLD, NEW = (f"GPU-{UUID(int=number)}" for number in (1, 2))


def seen(logs, node, gpu, uuid, when):
    return logs.add(
        f"nodes/{node}/dmesg.log",
        formats.kernel(at(when), node, f"NVRM: GPU at PCI:{address(gpu)[:-2]}: {uuid}"),
    )


def strike(logs, node, gpu, uuid, when):
    return seen(logs, node, gpu, uuid, when).xid(node, 79, gpu, when).boot(node, when + 600)
