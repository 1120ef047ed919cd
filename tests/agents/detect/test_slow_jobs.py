"""Slow jobs and stragglers, from step reports."""

import re

import pytest

from heeler.agents.detect.dispatch import detect
from heeler.agents.detect.subject_state import SubjectState
from heeler.policies.policy import load_policy
from heeler.sim.demo import formats
from tests.support.log_builder import DAY, HOUR, MINUTE, LogBuilder, OwnerDriver, at, causes, nodes
from tests.support.step_reports import from_step, steps


@pytest.mark.parametrize(
    "slowed",
    [
        lambda step, node: 1,
        lambda step, node: 3 if step < 3 else 1,  # warming up
        lambda step, node: 2 if step % 10 == 0 else 1,  # checkpoints
        lambda step, node: 1.5 if node == f"n{step % 8 + 1:02}" else 1,  # long sequences, on any node
        lambda step, node: 1 + int(node[1:]) / 20,  # unlike nodes
        lambda step, node: 1.4 if 30 <= step < 34 and node == "n03" else 1,  # a blip
    ],
)
@pytest.mark.parametrize("noise", [0.003, 0.04])
def test_a_healthy_job_raises_nothing(slowed, noise):
    assert steps(slowed, 200, noise=noise).conclusions().findings == []


def test_a_job_that_slows_by_five_percent_is_told_and_no_node_is_drained():
    incident = steps(from_step(52, 1.05)).incident()
    assert (causes([incident]), incident.decision.remedy, incident.decision.nodes) == (
        [("slow_job", "job", "7")],
        "notify",
        (),
    )


@pytest.mark.parametrize("onset", [0, 25])
def test_one_node_that_holds_up_the_rest_is_moved_at_the_price_that_was_measured(onset):
    incident = steps(from_step(onset, 1.4, "n03")).incident()
    assert (causes([incident]), incident.decision.nodes) == ([("straggler", "node", "n03")], ("n03",))
    assert re.search("slows the work by 2[78]%", incident.decision.why)  # 20 s of 72


def test_nodes_that_slow_together_share_a_cause():
    assert causes(steps(from_step(40, 1.3, *nodes(5, 7))).incidents()) == [("slow_job", "job", "7")]


def test_a_heavy_pipeline_stage_is_no_straggler():
    stages = {node: int(node == "n08") for node in nodes(1, 8)}
    assert steps(from_step(0, 2, "n08"), stages=stages).incidents() == []


def test_a_straggler_that_recovers_resolves_and_leaves_no_slow_job_behind():
    incident = steps(lambda step, node: 1.4 if node == "n03" and 20 <= step < 40 else 1).incident()
    assert (incident.cause.kind, incident.status) == ("straggler", "resolved")


def test_a_job_that_stays_slow_for_a_day_has_changed():
    assert steps(from_step(20, 1.2), every=HOUR).incident().status == "resolved"


def test_a_stuck_clock_explains_its_straggler():
    logs = steps(from_step(40, 1.4, "n03"))
    for minute in range(-30, 0, 2):
        clocks = [1980, 1980, 1410 if minute > -20 else 1980] + [1980] * 5
        logs.add(
            "page",
            formats.dcgm_page(
                at(minute * MINUTE),
                "n03",
                {"GPU_UTIL": [99] * 8, "SM_CLOCK": clocks, "CLOCK_THROTTLE_REASONS": [0] * 8},
            ),
        )
    incident = logs.incident()
    assert (causes([incident]), incident.decision.remedy) == ([("clock_stuck", "gpu", "n03")], "reset_gpu")


def test_reports_that_come_again_or_late_change_nothing():
    driver = OwnerDriver().hear(steps(from_step(40, 1.2)), 0).wait(10)
    before = driver.incidents
    assert (
        driver.hear(steps(lambda step, node: 1, 50, logs=LogBuilder(), every=DAY), 20).wait(30).incidents
        == before
    )


def test_the_memory_of_a_very_large_job_fits_in_a_record():
    on = [f"node{number:05}" for number in range(12_000)]
    memory, policy = SubjectState(), load_policy()
    for signal in steps(lambda step, node: 1, 5, on, noise=0.05, logs=LogBuilder()).delivery().signals:
        memory, _ = detect(memory, signal, policy)
    assert memory.paces["7"].lag.usual
    assert len(memory.model_dump_json()) < 256 * 1024


def test_a_job_that_restarts_on_fewer_nodes_has_a_new_pace():
    logs = steps(lambda step, node: 1, every=HOUR)
    assert steps(from_step(0, 2), 30, nodes(1, 4), logs=logs).incidents() == []


def test_regular_evaluations_are_reported_once():
    assert len(steps(lambda step, node: 1.5 if step % 50 >= 40 else 1, 320).incidents()) == 1
