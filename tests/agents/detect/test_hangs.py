import json

import pytest

from tests.support.job_output import iteration, raised, timed_out
from tests.support.log_builder import HOUR, MINUTE, LogBuilder, OwnerDriver, at, nodes, policy_of, read

OPTED_IN = "restart_if_hung=yes"


def report(type, when, **fields):
    return json.dumps({"type": type, "job": "7", "time": at(when).isoformat(), **fields}) + "\n"


def hear(driver, text, when):
    return driver.hear(LogBuilder().add("jobs/7/out", text), when)


def stepping(hints="", **settings):
    """A job that makes a step every 2 s until second 40."""
    driver = OwnerDriver(**settings).hear(LogBuilder().job("7", nodes(1, 2), hints).nodes(nodes(3, 20)), 0)
    return hear(driver, "".join(iteration(step, 2 * step) for step in range(1, 21)), 40)


def silent(driver, start, end):
    for when in range(start, end + 1, 5):
        hear(driver, report("alive", when), when)
    return driver.wait(end + 5)


def stacks(odd):
    frames = {True: ("load", "data.py"), False: ("all_reduce", "torch/distributed/distributed_c10d.py")}
    lines = (
        {
            "type": "stack",
            "rank": rank,
            "node": f"n0{1 + rank // 8}",
            "frames": [dict(zip(("name", "short_filename"), frames[rank == odd], strict=True), line=1)],
        }
        for rank in range(16)
    )
    return "".join(json.dumps(line) + "\n" for line in lines)


def test_a_job_with_2_second_steps_is_found_hung_within_a_minute_priced_and_not_restarted():
    (incident,) = silent(stepping(OPTED_IN, mode="auto"), 45, 90).incidents
    assert (incident.cause.kind, incident.decision.nodes, incident.jobs[0].outcome) == (
        "job_hung",
        (),
        "hung",
    )
    assert incident.time <= at(40 + MINUTE)
    assert incident.decision.waiting_usd_per_hour == 16 * policy_of({}).prices.of(None)


def test_the_next_step_ends_the_hang():
    driver = hear(silent(stepping(), 45, 90), iteration(21, 100), 100).wait(200)
    assert [one.status for one in driver.incidents] == ["resolved"]


def test_a_source_that_goes_quiet_is_no_hang():
    assert silent(stepping().wait(HOUR), HOUR, HOUR + 20).incidents == []


def test_an_announced_checkpoint_is_allowed_for_but_not_for_ever():
    driver = hear(stepping(), "saving checkpoint at iteration 20\n", 41)
    assert silent(driver, 45, 25 * MINUTE).incidents == []
    assert len(silent(driver, 25 * MINUTE + 10, 32 * MINUTE).incidents) == 1


def test_a_job_may_be_silent_while_it_starts_and_after_its_last_step():
    starting = hear(OwnerDriver(), iteration(1, 0) + iteration(2, 2), 2)
    finished = hear(stepping(), iteration(1000, 42), 42)
    assert silent(starting, 5, 300).incidents == silent(finished, 45, 300).incidents == []


def test_a_saved_log_shows_a_hang_only_if_the_scheduler_says_that_the_job_still_ran():
    logs = LogBuilder().add("jobs/7/out", "".join(iteration(step, 2 * step) for step in range(1, 21)))
    logs.add("jobs/7/alive", report("alive", HOUR))
    assert logs.incidents(HOUR) == []
    assert logs.job("7", nodes(1, 2)).incident(HOUR).cause.kind == "job_hung"


@pytest.mark.parametrize(("hints", "asks"), [("", True), (OPTED_IN, False)])
def test_a_hang_is_probed_and_the_restart_away_from_the_culprit_asks_unless_the_job_opted_in(hints, asks):
    driver = silent(stepping(hints, mode="auto"), 45, 90)
    assert [
        (one.task.job, one.task.node) for one in driver.state.tasks.values() if one.task.kind == "probe"
    ] == [("7", "n01")]
    (incident,) = hear(driver, stacks(odd=11), 100).wait(110).incidents
    decision = incident.decision
    assert (incident.cause.kind, incident.jobs[0].ranks) == ("hung_on_node", (11,))
    assert (decision.nodes, decision.remedy, decision.needs_approval) == (("n02",), "diagnose", asks)


def test_rank_0_may_work_alone_for_as_long_as_a_pause():
    driver = hear(silent(stepping(OPTED_IN, mode="auto"), 45, 90), stacks(odd=0), 100)
    assert [one.decision.nodes for one in silent(driver, 105, 29 * MINUTE).incidents if one.action] == [()]
    silent(driver, 29 * MINUTE + 10, 32 * MINUTE)
    assert [one.decision.nodes for one in driver.incidents if one.action] == [("n01",)]


def test_a_fault_that_the_node_logged_is_answered_as_if_there_were_no_hang():
    driver = stepping(mode="auto").hear(LogBuilder().xid("n02", 79, when=41), 41)
    (incident,) = hear(silent(driver, 45, 90), stacks(odd=11), 100).wait(110).incidents
    assert (incident.cause.kind, incident.decision.remedy, incident.decision.needs_approval) == (
        "gpu_off_bus",
        "reboot",
        False,
    )


def test_a_hang_that_the_jobs_own_error_caused_takes_no_node():
    driver = hear(stepping(OPTED_IN, mode="auto"), raised(11, "KeyError: 'x'"), 42)
    (incident,) = hear(silent(driver, 45, 90), stacks(odd=11), 100).wait(110).incidents
    assert (incident.cause.kind, incident.decision.nodes) == ("job_exception", ())


def test_a_jobs_own_fault_soon_leaves_the_owner_and_still_explains_a_late_timeout():
    driver = hear(stepping(), raised(3, "KeyError: 'x'"), 42)
    assert not hear(driver, report("checkpoint", 600), 600).wait(610).state.evidence
    hear(driver, timed_out(range(4, 16), when=642), 642).wait(4 * HOUR)
    assert [(one.own_fault, one.status) for one in driver.incidents] == [(True, "expired")]
    assert not driver.state.evidence


@pytest.mark.parametrize(
    ("line", "step", "seconds"),
    [
        (iteration(7, 0, 2.5), 7, 2.5),
        ("3: [default0]:" + iteration(7, 0, 2.5), 7, 2.5),
        (
            "[rank0]:[titan] 2026-03-01 10:00:00,123 - root - INFO - step: 20  loss:  7.09  tps: 6,120  mfu: 35%\n",
            20,
            0,
        ),
        (" 12%|█▏        | 120/1000 [04:00<29:20,  2.00s/it]\r", 120, 2),
        ("Epoch 3:  45%|████▌     | 450/1000 [01:30<01:50,  5.00it/s, v_num=1]\r", 450, 0.2),
    ],
)
def test_each_frameworks_step_is_read(line, step, seconds):
    (observation,) = read(line, job="7").observations
    assert (observation.fact.step, observation.fact.seconds) == (step, seconds)


def test_bars_that_are_drawn_over_each_other_give_each_step_once():
    """As Transformers writes a step, its loss, an evaluation and the next step."""
    text = (
        "\r 50%|█████     | 8/16 [00:02<00:02,  3.20it/s]\r      \r{'loss': '7.133', 'epoch': '1'}\n"
        "\r 50%|█████     | 8/16 [00:02<00:02,  3.20it/s]\n"
        "\r  0%|          | 0/2 [00:00<?, ?it/s]\x1b[A\n"
        "\r100%|██████████| 2/2 [00:02<00:00,  3.40it/s]\x1b[A\r      \r\n"
        "\r 56%|█████▋    | 9/16 [00:05<00:07,  1.10s/it]\r"
    )
    steps = [(one.fact.step, one.fact.of) for one in read(text, job="7").observations]
    assert steps == [(8, 16), (2, 2), (9, 16)]


def test_a_site_can_add_its_own_step_line():
    rule = {"logs": ["job"], "match": r"batch (?P<step>\d+) took (?P<ms>\d+)", "finding": "step"}
    policy = policy_of({"rules": {"ours": rule}})
    (observation,) = read("batch 4 took 1500\n", job="7", catalogue=lambda: policy.catalogue).observations
    assert (observation.fact.step, observation.fact.seconds) == (4, 1.5)


def test_the_requeue_that_ends_a_hang_does_not_change_its_cause():
    driver = hear(silent(stepping(OPTED_IN, mode="auto"), 45, 90), stacks(odd=11), 100.7).wait(110)
    requeued = f"slurmstepd: error: *** JOB 7 ON n01 CANCELLED AT {at(100):%FT%T} DUE TO JOB REQUEUE ***\n"
    hear(driver, requeued + "srun: error: n01: task 0: Exited with exit code 1\n", 111)
    (incident,) = hear(driver, iteration(21, 300), 300).wait(310).incidents
    assert (incident.cause.kind, incident.decision.nodes) == ("hung_on_node", ("n02",))
