"""Time `heeler why` on a large job's output and on its dumps, beside PyTorch's own analyser.

python -m benchmarks.why. The analyser is left out unless `make pytorch` has installed it.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.children import HEELER, cost
from tests.drill.jobs import PYTORCH
from tests.support import job_output

CULPRIT, ENTRIES = 133, 2000
ANALYSER = (PYTORCH / "python", "-m", "torch.distributed.flight_recorder.fr_trace")
PATIENCE = 12  # the analyser is stopped after this many times Heeler's time


def write_output(folder: Path, ranks: int) -> None:
    hosts = [f"n{number}" for number in range(ranks // 8)]
    (folder / "out").write_text(
        job_output.started(hosts) + job_output.timed_out(set(range(ranks)) - {CULPRIT})
    )


def write_dumps(folder: Path, ranks: int) -> None:
    """Every rank but one waits in the last collective. Each entry has all the fields that PyTorch writes."""
    entries = [_entry(number) for number in range(1, ENTRIES + 1)]
    waiting, behind = (_dump(ranks, own) for own in (entries, entries[:-1]))
    for rank in range(ranks):
        (folder / f"trace_{rank}").write_bytes(behind if rank == CULPRIT else waiting)


def _entry(number: int) -> dict[str, object]:
    is_finished = number < ENTRIES
    return job_output.entry("0", number, is_finished) | {
        **dict.fromkeys(("record_id", "op_id"), number),
        "pg_id": 0,
        "p2p_seq_id": 0,
        "is_p2p": False,
        "timeout_ms": 600_000,
        "frames": [],
        "input_dtypes": ["Float"],
        "output_sizes": [[4]],
        "output_dtypes": ["Float"],
        **dict.fromkeys(("time_discovered_started_ns", "time_discovered_completed_ns")),
        "process_group": ("0", "default_pg"),
        "state": "completed" if is_finished else "scheduled",
    }


def _dump(ranks: int, entries: list[dict[str, object]]) -> bytes:
    config = {"0": {"name": "0", "desc": "default_pg", "ranks": str(list(range(ranks)))}}
    return job_output.pickled({"version": "2.9", "pg_config": config, "pg_status": {}, "entries": entries})


def heeler_seconds(folder: Path, what: str) -> float:
    with tempfile.NamedTemporaryFile() as printed:
        spent = cost([*HEELER, "why", "7", folder, "--json"], folder, Path(printed.name))
        named = json.load(printed)["cause"]["ranks"]
    print(
        f"{what}: {spent.seconds:.1f} s, {spent.mib:.0f} MiB; it names {named}, and it was {CULPRIT}",
        flush=True,
    )
    return spent.seconds


def analyse(folder: Path, patience: float) -> None:
    began = time.perf_counter()
    try:
        command = [*ANALYSER, folder, "--prefix", "trace_"]
        status = subprocess.run(command, capture_output=True, timeout=patience, check=False).returncode
        print(f"torchfrtrace: {time.perf_counter() - began:.1f} s, and it exits {status}")
    except subprocess.TimeoutExpired:
        print(f"torchfrtrace: not finished after {patience:.0f} s")


def main() -> None:
    for write, noun, sizes in ((write_output, "output", (4096, 16384)), (write_dumps, "dumps", (256, 1024))):
        for ranks in sizes:
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), ranks)
                seconds = heeler_seconds(Path(folder), f"the {noun} of {ranks:,} ranks")
                if (noun, ranks) == ("dumps", sizes[-1]) and ANALYSER[0].exists():
                    analyse(Path(folder), PATIENCE * seconds)


if __name__ == "__main__":
    main()
