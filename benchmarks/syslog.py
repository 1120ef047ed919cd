"""A made-up day of a fleet's central kernel log, in which one line in a hundred is an Xid."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

HOSTS = 1024
XID_SHARE = 0.01

_START = datetime.fromisoformat("2026-03-01T00:00:00")
_BUSES = ("18", "2a", "3a", "5d", "9a", "ab", "ba", "db")
_LINE_BYTES = 150  # roughly, which sets how many lines make a second
_AT_ONCE = 8  # GPUs that are logging Xids at any moment
_CHATTER = (
    "IPv6: ADDRCONF(NETDEV_CHANGE): veth{n:x}: link becomes ready",
    "cni0: port {small}(veth{n:x}) entered forwarding state",
    "device veth{n:x} entered promiscuous mode",
    'audit: type=1400 audit({n}.{small}:{pid}): apparmor="STATUS" operation="profile_load" pid={pid}',
    "perf: interrupt took too long ({pid} > {small}), lowering kernel.perf_event_max_sample_rate to 63000",
    "[UFW BLOCK] IN=eth0 OUT= SRC=10.0.{small}.7 DST=10.0.3.{small} LEN=60 TTL=63 ID={pid} PROTO=TCP",
    "EXT4-fs (nvme{small}n1): mounted filesystem with ordered data mode. Quota mode: none.",
)
# With these among it, over a third of the lines are faults or errors, on every host and all day.
_STORM = (
    "python3[{pid}]: segfault at {n:x} ip 00007f{n:x} sp 00007ffd{n:x} error 4 in libc.so.6[7f{n:x}+195000]",
    "LustreError: {pid}:0:(client.c:1256:ptlrpc_import_delay_req()) @@@ IMP_CLOSED req@{n:x} x{n}/t0(0)",
    "nfs: server store{small} not responding, still trying",
    "Memory cgroup out of memory: Killed process {pid} (pt_data_worker) total-vm:{n}kB, anon-rss:{pid}kB",
)
# How often it strikes, the most lines that it logs, its code and its words. Programs cause most.
_XIDS = (
    (30, 400, 13, "Graphics SM Warp Exception on (GPC {small}, TPC 1, SM 0): Out Of Range Address"),
    (25, 40, 31, "Ch 000000{small:02x}, intr 00000000. MMU Fault: ENGINE GRAPHICS faulted @ 0x7f{n:x}000"),
    (20, 40, 43, "Ch 000000{small:02x}"),
    (10, 200, 45, "Ch 000000{small:02x}"),
    (5, 100, 94, "Contained: SM (0x1). RST: No, D-RST: No"),
    (3, 4, 63, "Row Remapper: New row marked for remapping, reset gpu to activate. (0x{n:016x})"),
    (3, 100, 119, "Timeout after 6s of waiting for RPC response from GPU0 GSP! Expected function {small}"),
    (2, 20, 74, "NVLink: fatal error detected on link {small}(0x0, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0)"),
    (1, 4, 48, "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer"),
    (1, 1, 79, "GPU has fallen off the bus."),
)


def write(path: Path, size: int, seed: int = 0, storm: bool = False) -> int:
    """Write about `size` bytes, and say how many Xid lines they hold."""
    random = Random(seed)
    kinds = _CHATTER + _STORM if storm else _CHATTER
    chatter = [f"{_host(random)} kernel: {_filled(random.choice(kinds), random)}\n" for _ in range(20_000)]
    sick = [_episodes(random) for _ in range(_AT_ONCE)]
    a_second = max(round(1e9 / _LINE_BYTES / 86_400), 1)
    written = count = second = 0
    with path.open("w") as log:
        while written < size:
            lines = random.choices(chatter, k=a_second)
            for index in range(a_second):
                if random.random() < XID_SHARE:
                    lines[index] = next(random.choice(sick))
                    count += 1
            clock = (_START + timedelta(seconds=second)).isoformat()
            micros = range(random.randrange(1000), 10**6, 999_000 // a_second)
            written += log.write(
                "".join(f"{clock}.{m:06}+00:00 {text}" for m, text in zip(micros, lines, strict=False))
            )
            second += 1
    return count


def _episodes(random: Random) -> Iterator[str]:
    """One GPU after another logs a run of one code, for processes that come and go."""
    while True:
        _, most, code, words = random.choices(_XIDS, [row[0] for row in _XIDS])[0]
        front = f"{_host(random)} kernel: NVRM: Xid (PCI:0000:{random.choice(_BUSES)}:00): {code}, "
        for _ in range(random.randint(1, most)):
            yield front + _filled("pid={pid}, name=python3, " + words, random) + "\n"


def _host(random: Random) -> str:
    return f"gpu{random.randrange(HOSTS):04}"


def _filled(words: str, random: Random) -> str:
    return words.format(
        n=random.getrandbits(32), pid=random.randrange(1000, 4_000_000), small=random.randrange(18)
    )
