"""The world's news, as the programs of a real fleet would write it."""

import json
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from heeler.sim.adapter.clock import START, when
from heeler.sim.demo import formats
from heeler.sim.demo.formats import GPU_BUSES
from heeler.sim.observations import ListedRun, Observed, Raised, TimedOut
from heeler.sim.rollout import OLD_DRIVER
from heeler.sim.worlds import GPUS, NODES_A_RACK

Showing = Collection[tuple[int, str]]  # a node's bad readings, each with its GPU

BOOT = "Linux version 6.8.0-52-generic"
_HOT = 0x40  # DCGM's bit for a thermal slowdown by the hardware
_PRINTING = 8  # the nodes whose first ranks' timeouts are written out
# Each line, how often it comes, and the seconds between two.
_KERNEL = {
    "pcie_errors": ("pcieport 0000:00:01.0: AER: Corrected error received: {gpu}", 150, 0.1),
    "port_flaps": ("mlx5_core {nic} ibp0s0: Link down", 3, 10),
    "memory_errors": ("EDAC MC2: 150 CE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0", 1, 0),
    "memory_failed": ("EDAC MC2: 1 UE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0", 1, 0),
    "panic": ("Kernel panic - not syncing: Fatal exception in interrupt", 1, 0),
    "lockup": ("watchdog: BUG: soft lockup - CPU#40 stuck for 26s! [python3:4411]", 1, 0),
    "drive_lost": ("nvme nvme1: Disabling device after reset failure: -19", 1, 0),
    "nic_failed": ("mlx5_core {nic}: print_health_info:445:(pid 0): synd 0x1: firmware internal error", 1, 0),
    "init_failed": ("NVRM: GPU {gpu}: RmInitAdapter failed! (0x22:0x40:894)", 1, 0),
}
_BMC = {
    "cpu_error": ("Processor CPU0", "IERR"),
    "power_supply": ("Power Supply PSU3", "Failure detected"),
    "hot_inlet": ("Temperature Inlet Temp", "Upper Critical going high"),
}


def inventory(nodes: list[str], rented: bool) -> str:
    rows = (
        f"{node},R{number // NODES_A_RACK + 1:02},{f'i-{number:017x}' if rented else ''}\n"
        for number, node in enumerate(nodes)
    )
    return "".join(("node,rack,instance\n", *rows))


def first_logs(nodes: list[str]) -> str:
    return "".join(formats.kernel(START, node, driver_loaded(OLD_DRIVER)) for node in nodes)


def message(time: datetime, sign: Observed) -> str:
    if sign.xid is not None:
        return formats.xid(time, sign.node, sign.gpu, sign.xid, "pid=4411, name=python3")
    if sign.name in _BMC:
        return formats.sel(time, *_BMC[sign.name])
    if sign.name == "no_files":
        state = "not responding, still trying" if sign.on else "OK"
        return formats.kernel(time, sign.node, f"nfs: server files1 {state}")
    (line, count, gap), bus = _KERNEL[sign.name], int(GPU_BUSES[sign.gpu], 16)
    line = line.format(gpu=f"0000:{bus:02x}:00.0", nic=f"0000:{bus + 1:02x}:00.0")
    times = (time - timedelta(seconds=gap * before) for before in reversed(range(count)))
    return "".join(formats.kernel(one, sign.node, line) for one in times)


def driver_loaded(version: str) -> str:
    return f"NVRM: loading NVIDIA UNIX x86_64 Kernel Module  {version}  Sun Mar  1 00:00:00 UTC 2026"


def scrape(time: datetime, node: str, showing: Showing, loaded: bool) -> str:
    def column(sign: str, usual: int, bad: int) -> list[int]:
        return [bad if (gpu, sign) in showing else usual for gpu in range(GPUS)]

    fields = {
        "GPU_UTIL": [100 * loaded] * GPUS,
        "SM_CLOCK": column("low_clock", 1980, 1200),
        "CLOCKS_EVENT_REASONS": column("throttled", 0, _HOT),
        "PCIE_LINK_WIDTH": column("narrow_link", 16, 8),
    }
    return formats.dcgm_page(time, node, fields)


def ibstat(showing: Showing) -> str:
    states = (
        ("Down", "Polling") if (gpu, "port_down") in showing else ("Active", "LinkUp") for gpu in range(GPUS)
    )
    return "".join(
        f"CA 'mlx5_{gpu}'\n\tNumber of ports: 1\n\tPort 1:\n\t\tState: {state}\n\t\tPhysical state: {link}\n"
        for gpu, (state, link) in enumerate(states)
    )


def ethtool(pausing: float, paused: float) -> str:
    """The seconds for which the NIC has paused its switch, and has been paused."""
    counters = {"tx_prio3_pause_duration": pausing, "rx_prio3_pause_duration": paused}
    lines = (f"     {name}: {seconds * 1e6:.0f}\n" for name, seconds in counters.items())
    return "".join(("ethtool -S ens1\nNIC statistics:\n", *lines))


def notice(due: float | None) -> str:
    """AWS's scheduled events."""
    state, start = ("completed", START) if due is None else ("active", when(due))
    event = {"Code": "system-maintenance", "State": state, "NotBefore": f"{start:%d %b %Y %H:%M:%S} GMT"}
    return json.dumps([event])


def report(time: float, job: str, type: str, **fields: object) -> str:
    return json.dumps({"type": type, "time": when(time).isoformat(), "job": job, **fields}) + "\n"


def traceback(raised: Raised) -> str:
    lines = ("Traceback (most recent call last):", '  File "train.py", line 85, in step', raised.error)
    return "".join(f"[rank{_rank(raised.run, raised.node)}]: {line}\n" for line in lines)


def timeouts(time: datetime, news: TimedOut) -> Iterator[str]:
    def line(node: str, text: str) -> str:
        rank = _rank(news.run, node)
        stamp = f"[rank{rank}]:[E{time.month}{time:%d %H:%M:%S.%f} ProcessGroupNCCL.cpp:632]"
        return f"{stamp} [PG ID 0 PG GUID 0(default_pg) Rank {rank}] {text}\n"

    waiting = [node for node in news.run.nodes if node != news.behind][:_PRINTING]
    for node in waiting:
        work = "WorkNCCL(SeqNum=500, OpType=ALLREDUCE, Timeout(ms)=600000)"
        yield line(node, f"Watchdog caught collective operation timeout: {work}")
        status = "PG status: last enqueued work: 500, last completed work: 499"
        yield line(node, f" failure detected by watchdog at work sequence id: 500 {status}")
    if news.behind:
        asked = f"Received a dump signal due to a collective timeout from rank {_rank(news.run, waiting[0])}"
        yield line(news.behind, f"{asked}. Last enqueued NCCL work: 499, last completed NCCL work: 499.")


def stacks(run: ListedRun, odd: str | None) -> Iterator[str]:
    """What `heeler probe stacks` prints, for each node's first rank."""
    for node in run.nodes:
        name, file = ("forward", "model.py") if node == odd else ("all_reduce", "distributed_c10d.py")
        frames = [{"name": name, "short_filename": file, "line": 100}]
        yield json.dumps({"type": "stack", "rank": _rank(run, node), "node": node, "frames": frames}) + "\n"


def _rank(run: ListedRun, node: str) -> int:
    return run.nodes.index(node) * GPUS
