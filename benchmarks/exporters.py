"""A fleet of dcgm-exporters, 8 GPUs by 30 fields a node, whose values move as a working fleet's do.

`python -m benchmarks.exporters PORT` serves `/CLIENT/NODE` on loopback. Each client has a fleet of its own,
made from the same seeds, so that all are given the same pages.
"""

import random
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx
from aiohttp import web

from heeler.sim.demo.formats import GPU_BUSES
from tests.collect.rig import running
from tests.support.needs import until
from tools.kafka import free_ports

GPUS = 8
_DEVICE = """SM_CLOCK MEM_CLOCK MEMORY_TEMP GPU_TEMP POWER_USAGE TOTAL_ENERGY_CONSUMPTION GPU_UTIL
MEM_COPY_UTIL FB_FREE FB_USED CLOCKS_EVENT_REASONS PCIE_LINK_GEN PCIE_LINK_WIDTH PCIE_REPLAY_COUNTER
XID_ERRORS ECC_SBE_VOL_TOTAL ECC_DBE_VOL_TOTAL UNCORRECTABLE_REMAPPED_ROWS CORRECTABLE_REMAPPED_ROWS
ROW_REMAP_FAILURE ROW_REMAP_PENDING NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL NVLINK_REPLAY_ERROR_COUNT_TOTAL
NVLINK_RECOVERY_ERROR_COUNT_TOTAL NVLINK_BANDWIDTH_TOTAL"""
_PROFILE = "GR_ENGINE_ACTIVE PIPE_TENSOR_ACTIVE DRAM_ACTIVE PCIE_TX_BYTES PCIE_RX_BYTES"
FIELDS = [*(f"DCGM_FI_DEV_{n}" for n in _DEVICE.split()), *(f"DCGM_FI_PROF_{n}" for n in _PROFILE.split())]
SAMPLES = GPUS * len(FIELDS)  # on a page

SICK_EVERY = 100  # one node in so many has a narrow link, a pending remap or a double-bit error
_NOISY_EVERY = 50  # one in so many counts a corrected error at one scrape in four


def name(number: int) -> str:
    return f"gpu{number:05}"


def is_sick(number: int) -> bool:
    return number % SICK_EVERY == 7


def fault_type(number: int) -> str | None:
    """The first two show on every page, and the last from the third on."""
    return ("narrow", "pending", "double")[number // SICK_EVERY % 3] if is_sick(number) else None


class Node:
    """It works nine scrapes in ten, in long spells. Under load its GPUs meet their power cap, and pause."""

    def __init__(self, number: int) -> None:
        self._number, self._chance = number, random.Random(number)
        self._busy, self._scrapes = self._chance.random() < 0.9, 0
        self._energy = [self._chance.randrange(10**11, 10**12) for _ in range(GPUS)]
        self._corrected = [self._chance.choice([0, 0, 0, 3]) for _ in range(GPUS)]
        driver = "580.105.08" if number % 7 else "580.95.05"  # or no version could be suspected, or be tested
        self._labels = [
            f'gpu="{gpu}",UUID="GPU-{uuid.UUID(int=self._chance.getrandbits(128))}",'
            f'pci_bus_id="00000000:{bus.upper()}:00.0",device="nvidia{gpu}",'
            f'modelName="NVIDIA H100 80GB HBM3",Hostname="{name(number)}",'
            f'DCGM_FI_DRIVER_VERSION="{driver}"'
            for gpu, bus in enumerate(GPU_BUSES)
        ]

    def page(self) -> bytes:
        self._scrapes += 1
        self._busy ^= self._chance.random() < (0.002 if self._busy else 0.018)
        if self._number % _NOISY_EVERY == 3 and self._chance.random() < 0.25:
            self._corrected[self._chance.randrange(GPUS)] += 1
        columns = zip(*map(self._row, range(GPUS)), strict=True)
        lines = []
        for field, column in zip(FIELDS, columns, strict=True):
            lines.append(
                f"# HELP {field} A field of NVIDIA's Data Center GPU Manager.\n# TYPE {field} gauge\n"
            )
            lines += [
                f"{field}{{{labels}}} {value}\n" for labels, value in zip(self._labels, column, strict=True)
            ]
        return "".join(lines).encode()

    def _row(self, gpu: int) -> tuple[object, ...]:
        roll, busy = self._chance.random, self._busy
        load = busy * (1 - 0.05 * roll() if roll() < 0.9 else roll())
        capped = load > 0.9 and roll() < 0.4
        clock = (1980 - 15 * int(24 * roll()) * capped) if busy else 345
        watts, used = 70 + 620 * load + 8 * roll(), int(busy * (74000 + 2000 * roll()))
        self._energy[gpu] += int(watts * 10_000)
        ill = fault_type(self._number) if gpu == 3 else None
        narrow, pending, double = ill == "narrow", ill == "pending", ill == "double" and self._scrapes > 2
        return (
            *(
                clock,
                2619,
                int(35 + 40 * load + 4 * roll()),
                int(30 + 42 * load + 4 * roll()),
                f"{watts:.6f}",
            ),
            *(self._energy[gpu], round(100 * load), int(55 * load * roll()), 81000 - used, used),
            *(4 * capped if busy else 1, 5 if busy else 1, 8 if narrow else 16, 0, 48 * double),
            *(self._corrected[gpu], int(double), 0, 0, 0, int(pending), 0, 0, 0, int(90_000 * load * roll())),
            *(f"{load:.6f}", f"{0.7 * load * roll():.6f}", f"{0.5 * load * roll():.6f}"),
            *(int(1e5 + 4e8 * load * roll()), int(1e5 + 9e8 * load * roll())),
        )


def collecting(server: str, nodes: int, every: float, home: Path) -> str:
    """The part of a heeler.toml that scrapes them."""
    return (
        f'[collect]\nspool_dir = "{home}/spool"\n[[collect.dcgm]]\nnodes = "gpu[00000-{nodes - 1:05}]"\n'
        f'url = "http://{server}/heeler/{{node}}"\nevery = "{every}s"\n'
    )


@contextmanager
def serving(log: Path) -> Iterator[str]:
    """Yields the server's host and port."""
    (port,) = free_ports(1)

    def is_up() -> bool:
        try:
            return httpx.get(f"http://127.0.0.1:{port}/probe/{name(0)}", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with running(sys.executable, "-m", "benchmarks.exporters", port, log=log):
        until(is_up)
        yield f"127.0.0.1:{port}"


def main() -> None:
    node = cache(lambda client, called: Node(int(called.removeprefix("gpu"))))

    async def metrics(request: web.Request) -> web.Response:
        page = node(request.match_info["client"], request.match_info["node"]).page()
        return web.Response(body=page, headers={"Content-Type": "text/plain; version=0.0.4"})

    app = web.Application()
    app.router.add_get("/{client}/{node}", metrics)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, backlog=4096)


if __name__ == "__main__":
    main()
