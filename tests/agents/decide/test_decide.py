import pytest

from heeler.events.facts import Hints
from tests.support.fake_cluster import FakeCluster
from tests.support.log_builder import HOUR, MINUTE, LogBuilder, OwnerDriver, nodes


def decisions(logs, when=MINUTE, **settings):
    return {i.cause.component.node: i.decision for i in logs.incidents(when, **settings)}


def test_a_dead_gpu_is_swapped_for_a_marked_spare_before_an_idle_node():
    logs = LogBuilder().job("7", nodes(1, 64)).nodes(["n65"]).nodes(["n66"], features="spare").xid("n07", 79)
    decision = logs.incident().decision
    assert (decision.when, decision.remedy, decision.nodes, decision.spares) == (
        "now",
        "reboot",
        ("n07",),
        ("n66",),
    )
    restart, relapse, shortage = 384, 0.225 * 0.5 * 1408, 41
    assert decision.options[0].scheduler_usd == pytest.approx(restart + relapse + shortage, abs=1)
    assert not decision.needs_approval


def test_no_spare_is_promised_twice_or_is_itself_sick_or_of_another_model():
    logs = (
        LogBuilder()
        .job("7", nodes(1, 20))
        .job("8", nodes(21, 40))
        .nodes(["n41", "n42"])
        .nodes(["n43"], "IDLE+DRAIN")
    )
    logs.add("nodes.txt", "NodeName=n40a Arch=x86_64 Gres=gpu:a100:8 State=IDLE\n")
    logs.xid("n21", 79).xid("n01", 48, when=5).xid("n41", 92, when=9)
    assert {node: d.spares for node, d in decisions(logs).items()} == {"n21": ("n42",), "n01": (), "n41": ()}


def test_a_pending_remap_waits_for_the_job_to_end():
    decision = LogBuilder().job("7", nodes(1, 32)).nodes(["n33"]).xid("n01", 63).incident().decision
    assert (decision.when, decision.remedy, decision.spares) == ("after_job", "reset_gpu", ())


@pytest.mark.parametrize(("minutes_ago", "when"), [(2, "now"), (50, "at_checkpoint")])
def test_a_reported_checkpoint_decides_when_a_slowed_job_moves(minutes_ago, when):
    logs = LogBuilder().job("7", nodes(1, 32)).nodes(["n33"]).checkpoint("7", -minutes_ago * MINUTE)
    assert logs.sxid("n01", 11004, text="Non-fatal").incident().decision.when == when


def test_an_inference_job_has_no_checkpoint_to_wait_for():
    logs = (
        LogBuilder()
        .job("7", nodes(1, 2), "kind=inference restart=20m")
        .nodes(["n03"])
        .sxid("n01", 11004, text="Non-fatal")
    )
    decision = logs.incident().decision
    assert (decision.when, round(decision.options[0].scheduler_usd)) == ("now", 16)
    assert not any(option.allowed for option in decision.options if option.when == "at_checkpoint")


def test_what_was_not_given_is_listed_as_assumed():
    logs = (
        LogBuilder()
        .job("7", nodes(1, 2), hints="")
        .checkpoint("7", -45 * MINUTE)
        .checkpoint("7", -15 * MINUTE)
    )
    assumptions = logs.xid("n01", 63).incident().decision.assumptions
    assert assumptions == (
        "Job 7 restarts in 15 min and checkpoints every 30 min, as it last did.",
        "It has a 2% chance of crashing a job, after a mean of 12 h.",
        "A GPU-hour is worth $3.00, and an hour of labour $150.",
    )


def test_incidents_that_share_a_node_share_the_stronger_plan():
    first, second = LogBuilder().xid("n1", 119, gpu=1).xid("n1", 79, gpu=2, when=45).incidents()
    assert (first.decision, first.action) == (second.decision, second.action)
    assert first.decision.remedy == "reboot"
    assert not any(option.allowed for option in first.decision.options if option.remedy == "reset_gpu")


def test_the_threshold_applies_to_what_the_plan_causes_not_to_what_the_fault_cost():
    huge = LogBuilder().job("7", [f"n{number}" for number in range(600)])
    restart = huge.xid("n1", 79).incident().decision
    assert (restart.options[0].total_usd > 10_000, restart.needs_approval) == (True, False)
    assert (
        "itself costs $4,836" in LogBuilder().xid("n1", 54).nodes(["n1"]).incident().decision.approval_reason
    )


def test_the_budget_goes_to_the_first_to_open_and_counts_nodes_that_others_took_out():
    logs = (
        LogBuilder()
        .nodes(nodes(1, 19))
        .nodes(["n20"], "DOWN")
        .xid("n02", 79)
        .xid("n01", 48, when=9)
        .xid("n20", 62, when=20)
    )
    assert {node: d.needs_approval for node, d in decisions(logs).items()} == {
        "n02": False,
        "n01": True,
        "n20": False,
    }


def test_an_observed_plan_gives_up_its_reservation_after_an_hour():
    logs = LogBuilder().nodes(nodes(1, 10)).xid("n01", 79).xid("n02", 48, when=2 * HOUR)
    assert decisions(logs, 2 * HOUR)["n02"].needs_approval is False
    assert decisions(logs, 2 * HOUR, mode="auto")["n02"].needs_approval is True


def test_a_job_that_has_ended_needs_no_spare_but_is_in_the_blast_radius():
    logs = LogBuilder().job("7", nodes(1, 2), left=0, when=30).nodes(["n03"]).xid("n01", 79)
    logs.files["jobs.txt"] = logs.files["jobs.txt"].replace("RUNNING", "NODE_FAIL")
    incident = logs.incident()
    assert (incident.blast_radius.jobs, incident.decision.spares) == (("7",), ())


def asking(action):
    return [step.kind for step in action.steps if step.needs_approval]


@pytest.mark.parametrize(
    ("mode", "code", "state", "asks"),
    [
        ("observe", 79, "observed", []),
        ("auto", 79, "ready", []),
        ("auto", 54, "awaiting_approval", ["move_job", "repair", "validate", "release"]),
        ("approve", 79, "awaiting_approval", ["contain", "move_job", "reboot", "validate", "release"]),
    ],
)
def test_the_mode_decides_which_steps_ask(mode, code, state, asks):
    (action,) = (
        OwnerDriver(mode=mode)
        .hear(LogBuilder().job("7", nodes(1, 2)).xid("n01", code), 0)
        .wait(MINUTE)
        .actions
    )
    assert (action.state, asking(action), action.nodes, action.jobs) == (state, asks, ("n01",), ("7",))


@pytest.mark.parametrize(("when", "imported"), [(0, True), (16 * MINUTE, False)])
def test_old_news_does_not_act(when, imported):
    (action,) = OwnerDriver(mode="auto").hear(LogBuilder().xid("n1", 79), when, imported).wait(HOUR).actions
    assert (action.state, asking(action)[0]) == ("held", "contain")


def test_a_live_source_confirms_an_import():
    driver = (
        OwnerDriver(mode="auto")
        .hear(LogBuilder().xid("n1", 79), 0, imported=True)
        .hear(LogBuilder().xid("n1", 79), MINUTE)
        .wait(5 * MINUTE)
    )
    assert [(action.state, action.revision) for action in driver.actions] == [("held", 1), ("ready", 1)]
    assert driver.incidents[0].symptoms[0].count == 1


def test_changing_the_mode_decides_afresh():
    driver = OwnerDriver().hear(LogBuilder().xid("n1", 79), 0).wait(MINUTE)
    driver.configure(MINUTE, mode="auto")
    assert [action.state for action in driver.wait(5 * MINUTE).actions] == ["observed", "ready"]


@pytest.mark.parametrize(("warning", "rest"), [(92, ("never", ())), (63, ("after_job", tuple(nodes(2, 6))))])
def test_one_dead_gpu_does_not_drain_the_rest_of_a_cohort(warning, rest):
    logs = LogBuilder()
    for node in nodes(1, 6):
        logs.xid(node, warning)
    cohort, dead = logs.xid("n01", 79, when=9 * HOUR).incidents(10 * HOUR)
    assert (dead.cause.kind, dead.decision.when, dead.decision.nodes) == ("gpu_off_bus", "now", ("n01",))
    assert (cohort.decision.when, cohort.decision.nodes) == rest


def test_a_milder_fault_shares_the_plan_of_the_cohort_that_its_node_is_in():
    logs = LogBuilder().xid("n02", 92, gpu=3, when=-HOUR)
    for node in nodes(1, 6):
        logs.xid(node, 79)
    warning, cohort = logs.incidents()
    assert (warning.action, warning.decision.nodes) == (cohort.action, tuple(nodes(1, 6)))


def test_a_live_warning_does_not_confirm_an_old_death():
    driver = OwnerDriver(mode="auto").hear(LogBuilder().xid("n1", 79), 0, imported=True)
    driver.hear(LogBuilder().xid("n1", 92, gpu=1, when=MINUTE), MINUTE).wait(HOUR)
    assert {action.state for action in driver.actions} == {"held"}


def test_a_busy_node_is_not_taken_for_idle_because_only_its_last_job_is_known():
    logs = LogBuilder().job("7", ["n01"], left=0, when=-5 * HOUR).xid("n01", 63)
    logs.files["jobs.txt"] = logs.files["jobs.txt"].replace("RUNNING", "COMPLETED")
    assert logs.incident().decision.when == "after_job"


@pytest.mark.parametrize(
    ("ran", "interval"), [(2 * HOUR, "2 h"), (20 * MINUTE, "60 min"), (20 * HOUR, "60 min")]
)
def test_a_jobs_first_checkpoint_shows_a_longer_interval_than_the_usual(ran, interval):
    cluster = FakeCluster(mode="observe").job("7", nodes(1, 4), Hints(restart="15m"), ran=ran).checkpoint("7")
    assumed = cluster.xid("n01", 63).run(MINUTE).incident.decision.assumptions
    assert f"Job 7 checkpoints every {interval}." in assumed
