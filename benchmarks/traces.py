"""Run the slowdown detectors over public traces; docs/benchmarks.md gives the method and the figures.

python -m benchmarks.traces FOLDER. ByteDance's traces are Parquet, and need `pip install pyarrow`.
"""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.rules.progress import JobProgress
from heeler.agents.detect.subject_state import SubjectState
from heeler.events.facts import Step
from heeler.events.inbox import Finding, Recovery
from heeler.policies.policy import load_policy
from heeler.sources.signals import Stamping
from tests.support.log_builder import T0, at, read

POLICY = load_policy()


def watch(reports: list[dict]) -> list[tuple[int, str, str]]:
    """When, what and where, for each finding that is raised or taken back. A step's number is its time."""
    lines = (
        json.dumps({"type": "step", "job": "1", "time": at(r["step"]).isoformat(), **r}) for r in reports
    )
    memory, events = SubjectState(), set()
    for signal in (
        Stamping("default", T0, at(10**6), imported=False).deliver([read("\n".join(lines))]).signals
    ):
        memory, records = detect(memory, signal, POLICY)
        for record in records:
            when = round((record.time - T0).total_seconds())
            if isinstance(record, Finding):
                events.add((when, record.fault, record.component.id))
            elif isinstance(record, Recovery):
                events.add((when, f"{record.fault} cleared", record.node))
    return sorted(events)


def rows(path: Path) -> list[dict[str, str]]:
    with path.open() as file:
        return list(csv.DictReader(file))


def hangs(folder: Path) -> None:
    """Each gap between two steps, by their recorded times, against the silence that was then allowed."""
    runs = defaultdict(list)
    for row in rows(folder / "steps.csv"):
        runs[row["submitter"], row["system"], row["run"]].append(int(row["time_ms"]) / 1000)
    alarms = 0
    for times in runs.values():
        progress, is_hung = JobProgress(), False
        for number, seconds in enumerate(times):
            time, patience = at(seconds - times[0]), progress.patience(POLICY.detection)
            is_hung |= bool(patience and progress.stepped and time - progress.stepped > patience)
            progress = progress.after_step(Step(job="1", step=number, seconds=0), time, was_hung=False)
        alarms += is_hung
    print(f"MLPerf: {alarms} of {len(runs)} healthy runs are silent for long enough to be called hung")


def mlperf(folder: Path) -> None:
    """A lasting 5% slowdown is put into each run at a quarter, a half and three quarters of its length."""
    runs = defaultdict(list)
    for row in rows(folder / "steps.csv"):
        runs[row["submitter"], row["system"], row["run"]].append(float(row["step_seconds"]))
    alarms, delays = 0, []
    for times in runs.values():
        alarms += bool(watch([{"step": n, "seconds": seconds} for n, seconds in enumerate(times)]))
        for onset in (len(times) * quarter // 4 for quarter in (1, 2, 3)):
            slowed = [{"step": n, "seconds": s * (1.05 if n >= onset else 1)} for n, s in enumerate(times)]
            raised = [
                when for when, what, _ in watch(slowed[: onset + 10]) if what == "slow_job" and when >= onset
            ]
            delays.append(raised[0] - onset + 1 if raised else None)
    caught = [delay for delay in delays if delay]
    print(f"MLPerf: {alarms} of {len(runs)} healthy runs raise a slowdown")
    print(
        f"MLPerf: {len(caught)} of {len(delays)} slowdowns caught within 10 steps; median {median(caught):g}"
    )


def pai(folder: Path) -> None:
    """Workers run at their own pace. A round ends when each has reported, and takes the slowest's time."""
    for path in sorted(folder.glob("job_*.csv")):
        samples = sorted(rows(path), key=lambda row: float(row["time"]))
        workers, latest, reports = {row["worker"] for row in samples}, {}, []
        for row in samples:
            latest[f"worker{row['worker']}"] = float(row["batch_time_norm"])
            if len(latest) == len(workers):
                reports.append(
                    {"step": int(float(row["time"])), "seconds": max(latest.values()), "nodes": latest}
                )
                latest = {}
        print(f"PAI {path.stem} ({len(reports)} rounds):", watch(reports))


def bytedance(folder: Path) -> None:
    """A worker is one pipeline stage of one replica, timed over its forward and backward passes."""
    from pyarrow import parquet

    for path in sorted(folder.glob("*.parquet")):
        steps = defaultdict(list)
        for row in parquet.read_table(path).to_pylist():
            steps[row["step"]].append(row)
        reports = []
        for number, operations in sorted(steps.items()):
            nodes, stages = defaultdict(float), {}
            for op in (op for op in operations if op["optype"].endswith("-compute")):
                name = f"stage{op['stage']}-dp{op['dp_rank']}"
                nodes[name] += op["duration"]
                stages[name] = op["stage"]
            span = max(op["start_ts"] + op["duration"] for op in operations) - min(
                op["start_ts"] for op in operations
            )
            reports.append({"step": number, "seconds": span, "nodes": nodes, "stages": stages})
        print(f"ByteDance {path.stem} ({len(reports)} steps):", watch(reports))


if __name__ == "__main__":
    traces = Path(sys.argv[1])
    mlperf(traces / "mlperf-405b-steps")
    hangs(traces / "mlperf-405b-steps")
    pai(traces / "alibaba-pai-minibatch")
    bytedance(traces / "bytedance-straggler")
