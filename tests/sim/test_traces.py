import json
from dataclasses import replace
from pathlib import Path

import pytest

from heeler.errors import BadInput
from heeler.events.audit import AuditRecord
from heeler.policies.policy import load_policy
from heeler.sim import traces
from heeler.sim.adapter.driver import HeelerAdapter
from heeler.sim.fault_types import FAULT_TYPES, Cure
from heeler.sim.randomness import DrawnFault
from heeler.sim.simulation import Simulation
from heeler.sim.worlds import DAY, HOUR, WORLDS
from heeler.streams.audit import export
from tests.sim.trace_events import event

PUBLISHED = Path(__file__).parents[3] / "shared" / "traces"


def written(text, encoding="utf-8"):
    Path("trace").write_text(text, encoding)
    return Path("trace")


def test_starts_and_ends_are_paired_in_any_order_and_the_outage_says_what_cured_it():
    events = [event("a", 4, "end"), event("b", 2, "start"), event("b", 2, "end"), event("a", 1, "start")]
    events += [event("c", 3, "start", "GPU Lost"), event("d", 3, "end")]
    assert traces.read_faults(written(json.dumps(events))).recorded == (
        (DAY, "a", "double_bit", Cure.REPAIR, 3 * DAY),
        (2 * DAY, "b", "double_bit", Cure.REBOOT, None),
        (3 * DAY, "c", "off_bus", None, None),
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_jobs_of_a_node_or_more_are_read_in_order_of_submission(encoding):
    text = " job_id,Submission_Time,duration,num_gpu\r\nb,20,3600,12\r\nc,15,50,1\r\n\r\na,10,7200,8\r\n"
    assert traces.read_jobs(written(text, encoding)) == ((1, 7200), (2, 3600))


@pytest.mark.parametrize(
    ("read", "text", "complaint"),
    [
        (traces.read_faults, "[]", "has no fault_start"),
        (traces.read_faults, '[{"node_id": "a"}]', "0.event_time: missing"),
        (traces.read_faults, "node,time", "Invalid JSON"),
        (traces.read_jobs, "", "has no job of 8 GPUs"),
        (traces.read_jobs, "submission_time,duration,num_gpu\n1,2,8\n1,long,8\n", "line 3.*duration"),
    ],
)
def test_a_bad_trace_is_refused_with_its_reason(read, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        read(written(text))


def test_an_audit_export_gives_back_the_faults_that_made_it_and_what_cured_them():
    faults = [
        DrawnFault("a", 2 * HOUR, 3, 0, FAULT_TYPES["off_bus"], Cure.REBOOT),
        DrawnFault("b", 5 * HOUR, 20, 0, FAULT_TYPES["off_bus"], Cure.REPAIR, outage=10 * HOUR),
    ]
    simulation, outputs = Simulation(replace(WORLDS["typical"], nodes=48, days=1), 1, faults), []
    simulation.listeners.append(HeelerAdapter(simulation.controls, load_policy(), outputs.append).hear)
    simulation.run()
    Path("export").write_bytes(b"".join(export.lines(o for o in outputs if isinstance(o, AuditRecord))))
    history = traces.read_audit(Path("export"))
    assert history.recorded == (
        (2 * HOUR, "gpu004", "off_bus", Cure.REBOOT, None),
        (5 * HOUR, "gpu021", "off_bus", Cure.REPAIR, pytest.approx(10 * HOUR, abs=60)),
    )
    assert history.nodes == 48
    assert history.jobs


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs the published traces")
def test_the_published_traces_are_read_whole():
    history = traces.read_faults(PUBLISHED / "infinitehbd" / "fault_trace.json")
    assert (len(history.recorded), len({fault.node for fault in history.recorded})) == (584, 231)
    assert all(fault.cure for fault in history.recorded)
    assert max(traces.read_jobs(PUBLISHED / "microsoft-itp-jobs" / "cluster01.csv")).nodes == 8
