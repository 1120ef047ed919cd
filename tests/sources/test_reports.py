import json

import pytest

from tests.support.log_builder import T0, facts, read

REPORTS = [
    {
        "type": "step",
        "time": "2026-03-01T10:00:00Z",
        "job": 7,
        "step": 3,
        "seconds": 1.5,
        "nodes": {"n1": 1.0},
    },
    {"type": "checkpoint", "time": T0.timestamp(), "job": "7", "added_later": True},
    {"type": "corruption", "time": "2026-03-01 10:00:00", "job": "7", "node": "n1", "gpu": 3},
    {"type": "complaint", "time": "2026-03-01T11:00:00+01:00", "job": "7", "detail": "slow\x1b[2J\ud800"},
]
LINES = "".join(json.dumps(report) + "\n" for report in REPORTS)


@pytest.mark.parametrize("text", [LINES, json.dumps(REPORTS), json.dumps(REPORTS, indent=2)])
def test_all_four_kinds_are_read(text):
    reading = read(text.replace("\\ud800", ""))
    step, checkpoint, corruption, complaint = facts(reading)
    assert {observation.time for observation in reading.observations} == {T0}
    assert (step.job, step.nodes, checkpoint.job) == ("7", {"n1": 1.0}, "7")
    assert (corruption.component.node, corruption.component.id) == ("n1", "GPU3")
    assert complaint.text == "Job 7: slow [2J"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"type": "step", "job": "7", "st', "cut short"),
        ('{"type": "step", "job": "7"}', "step and seconds"),
        ('{"type": "step", "job": "7", "step": 1, "seconds": NaN}', "seconds: "),
        ('{"type": "nap", "job": "7"}', "type: "),
        ('{"type": "checkpoint"}', "job: missing"),
        ('{"type": "checkpoint", "job": "7", "time": "noon"}', "'noon' is not a time"),
        ('{"type": "checkpoint", "job": "7", "time": "9999-12-31T23:59:59Z"}', "is not a time"),
        (json.dumps(REPORTS[3]), "detail: "),
        ("[1]", "must be a JSON object"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_are_read(line, reason):
    reading = read(f"{line}\n{json.dumps(REPORTS[1])}\n")
    assert (reading.records, reading.rejects[0].where) == (1, "line 1")
    assert reason in reading.rejects[0].reason
