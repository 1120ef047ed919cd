"""Acting on a real kube-apiserver, with just the access that the chart grants."""

import time
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest

from tests.connectors.bench import REASON
from tests.daemons.kubernetes import NODES, PODS
from tests.support.needs import until

pytestmark = pytest.mark.kubernetes

STARTED = datetime(2026, 3, 1, 10, tzinfo=UTC)
RUN = {"job": "default/train", "started": STARTED}
DRA = "/apis/resource.k8s.io/v1"
THEIRS = {"key": "example.com/theirs", "effect": "NoSchedule"}
REMEDIES = """
[act.commands]
reboot.run = ["sh", "-c", "echo {node} >>rebooted"]
reset_gpu.run = ["true"]
ladder = [{ name = "first", run = ["sleep", "0.3"] }, { name = "second", run = ["touch", "second"] }]
"""


@pytest.fixture
def do(cluster, bench):
    return bench(cluster.settings + REMEDIES)


@pytest.fixture
def job(cluster, do):
    for number in (1, 2):
        cluster.add_pod(f"train-{number}", f"gpu{number}", "train", STARTED + timedelta(seconds=number - 1))
    do("contain")


def cordon(cluster, closed):
    return cluster.patch(f"{NODES}/gpu1", {"spec": {"unschedulable": closed or None}})


def state(cluster):
    node = cluster.node("gpu1")
    taints = [taint["key"] for taint in node["spec"].get("taints", ())]
    return node["spec"].get("unschedulable", False), taints, node["metadata"].get("annotations", {})


def test_a_taint_that_arrives_between_the_read_and_the_write_is_kept(cluster, do):
    assert (do("contain", may=lambda: False).result, state(cluster)) == ("blocked", (False, [], {}))
    contained = do("contain", may=lambda: cluster.patch(f"{NODES}/gpu1", {"spec": {"taints": [THEIRS]}}))
    assert (contained.result, contained.boot, do("contain").result) == ("done", "first", "needless")
    assert state(cluster) == (True, [THEIRS["key"], "heeler/contained"], {"heeler/reason": REASON})
    assert [do("release").result, do("release").result] == ["done", "needless"]
    assert state(cluster) == (False, [THEIRS["key"]], {})


def test_a_cordon_that_arrives_between_the_read_and_the_write_stays_anothers(cluster, do):
    assert do("contain", may=lambda: cordon(cluster, True))[:2] == ("overruled", "cordoned")
    assert do("release")[:2] == ("overruled", "cordoned")
    assert [do(kind, adopted="cordoned").result for kind in ("contain", "reset_gpu", "release")] == [
        "needless",
        "done",
        "needless",
    ]
    assert state(cluster) == (True, [], {})


def test_an_uncordon_stops_what_was_queued_and_heeler_clears_up_after_itself(cluster, do, job):
    cordon(cluster, False)
    for kind in ("move_job", "reboot", "validate"):
        assert do(kind, **RUN)[:2] == ("overruled", "")
    assert (do("release").result, state(cluster), len(cluster.pods())) == ("needless", (False, [], {}), 2)


def test_a_persons_cordon_over_heelers_old_annotation_is_not_lifted(cluster, do):
    do("contain")
    cordon(cluster, False)
    cordon(cluster, True)
    assert (do("release")[:2], state(cluster)) == (("overruled", "cordoned"), (True, [], {}))


def test_an_uncordon_stops_the_ladder_at_the_next_rung(cluster, do):
    do("contain")
    assert do("validate", may=lambda: cordon(cluster, False))[:2] == ("overruled", "")
    assert not Path("second").exists()


def test_a_node_that_does_not_respond_fails_the_first_rung(cluster, do):
    do("contain")
    cluster.boot("gpu1", ready=False)
    assert do("validate")[:2] == ("failed", "boot: gpu1 does not respond to the scheduler")


def test_a_budget_blocks_the_whole_eviction_and_is_named(cluster, do, job):
    cluster.add_pod("other", "gpu2", "other", STARTED)
    cluster.budget("train", 0)
    result, detail, *_ = do("move_job", **RUN)
    assert (result, "disruption budget keep-train" in detail, len(cluster.pods())) == ("blocked", True, 3)
    assert do("reboot")[:2] == ("blocked", "gpu1 still runs default/train")
    cluster.budget("train", 2)
    assert (do("move_job", **RUN).result, cluster.pods()) == ("done", ["other"])
    assert list(state(cluster)[2]) == ["heeler/reason"]


def test_an_eviction_that_is_cut_short_goes_on_with_the_old_pods_alone(cluster, do, job, bench):
    cluster.budget("train", 1)
    result, detail, *_ = do("move_job", **RUN)
    assert (result, "1 of 2" in detail, cluster.pods()) == ("blocked", True, ["train-2"])
    cluster.add_pod("train-1", "gpu2", "train", datetime.now(UTC))
    cluster.budget("train", 2)
    assert (bench(cluster.settings)("move_job", **RUN).result, cluster.pods()) == ("done", ["train-1"])
    assert (do("move_job", unsettled=True, **RUN).result, cluster.pods()) == ("needless", ["train-1"])


def test_a_pause_stops_an_eviction_between_two_pods(cluster, do, job):
    assert (do("move_job", may=lambda: False, **RUN).result, len(cluster.pods())) == ("blocked", 2)
    stopped = do("move_job", may=lambda: "train-1" in cluster.pods(), **RUN)
    assert (stopped.result, cluster.pods()) == ("blocked", ["train-2"])
    assert (do("move_job", **RUN).result, cluster.pods()) == ("done", [])


def test_a_pod_that_is_replaced_just_before_its_eviction_is_spared(cluster, do, job):
    @cache
    def replace():
        cluster.http.delete(f"{PODS}/train-2")
        cluster.add_pod("train-2", "gpu2", "train", datetime.now(UTC))
        return True

    assert (do("move_job", may=replace, **RUN).result, cluster.pods()) == ("done", ["train-2"])


def test_a_pod_that_never_ends_delays_a_reboot_and_does_not_prevent_it(cluster, do):
    cluster.add_pod("slice", started=STARTED, grace=1, resource="nvidia.com/mig-1g.10gb")
    do("contain")
    assert do("reboot").result == "blocked"
    cluster.http.delete(f"{PODS}/slice")
    time.sleep(1.1)
    assert do("reboot").result == "blocked"
    time.sleep(0.2)
    assert do("reset_gpu").result == "blocked"
    assert (do("reboot", may=lambda: cluster.boot("gpu1") or True).result, cluster.pods()) == (
        "done",
        ["slice"],
    )


def test_a_reboot_that_changes_nothing_fails_before_its_deadline_and_is_not_repeated(cluster, do):
    do("contain")
    assert do("reboot", boot="first", seconds=2)[:2] == (
        "failed",
        "gpu1 did not come back in time: it still shows the same boot",
    )
    assert Path("rebooted").read_text() == "gpu1\n"


def test_a_node_that_has_rebooted_is_not_rebooted_by_a_task_that_comes_again(cluster, do):
    do("contain")
    cluster.boot("gpu1", id="second")
    assert do("reboot", boot="first") == ("needless", "it has rebooted since the fault", "second", ())
    assert not Path("rebooted").exists()


def test_an_unsettled_reboot_is_settled_by_looking(cluster, do):
    do("contain")
    assert do("reboot", unsettled=True).result == "unknown"
    assert do("reboot", unsettled=True, boot="first").result == "error"
    cluster.boot("gpu1", ready=False, id="first")
    assert do("reboot", unsettled=True, boot="first", seconds=2)[:2] == (
        "failed",
        "gpu1 did not come back in time: it does not respond",
    )
    cluster.boot("gpu1")
    assert do("reboot", unsettled=True, boot="first").result == "done"
    assert (do("reset_gpu", unsettled=True).result, Path("rebooted").exists()) == ("unknown", False)


def test_marks_are_labels_and_soft_taints_and_a_spares_taint_is_hard(cluster, do):
    assert [
        do(kind, mark="restricted").result
        for kind in ("free_spare", "mark", "mark", "keep_spare", "keep_spare")
    ] == ["needless", "done", "needless", "done", "needless"]
    assert cluster.node("gpu1")["metadata"]["labels"] == {"heeler/restricted": "true", "heeler/spare": "true"}
    effects = {taint["key"]: taint["effect"] for taint in cluster.node("gpu1")["spec"]["taints"]}
    assert effects == {"heeler/restricted": "PreferNoSchedule", "heeler/spare": "NoSchedule"}
    assert [do(kind, mark="restricted").result for kind in ("unmark", "free_spare")] == ["done", "done"]
    assert (cluster.node("gpu1")["metadata"].get("labels"), state(cluster)[1]) == (None, [])


def test_a_checkpoint_needs_a_command_and_the_same_run(cluster, do, job, bench):
    assert do("checkpoint", signal="USR1", **RUN).result == "unsupported"
    do = bench(
        cluster.settings + '[act.commands]\ncheckpoint.run = ["sh", "-c", "echo {job} {signal} >>asked"]'
    )
    assert (
        do("checkpoint", signal="USR1", job="default/train", started=STARTED - timedelta(days=1)).result
        == "needless"
    )
    assert (do("checkpoint", signal="USR1", **RUN).result, Path("asked").read_text()) == (
        "done",
        "default/train USR1\n",
    )


def test_a_name_cannot_lead_to_another_path(do, job):
    for fields in (
        {"node": "../nodes/gpu2"},
        {"node": "gpu1/status"},
        {"job": "../default/train"},
        {"job": "a,b"},
    ):
        result, detail, *_ = do("move_job", **RUN | fields)
        assert (result, detail.endswith("so nothing was sent")) == ("error", True)


def test_the_collectors_token_cannot_act_and_the_check_says_what_it_lacks(cluster, do, bench):
    assert do.check()["kubernetes"][0]
    weak = bench(f"[act.kubernetes]\n{cluster.access('heeler')}")
    ok, said = weak.check()["kubernetes"]
    assert (ok, "get nodes, patch nodes, create pods/eviction" in said) == (False, True)
    result, detail, *_ = weak("contain")
    assert (result, "403" in detail) == ("error", True)


def test_a_pod_with_no_controller_is_evicted_only_with_leave(cluster, do):
    cluster.add_pod("train", started=STARTED, owner=None)
    do("contain")
    result, detail, *_ = do("move_job", **RUN)
    assert (result, "it has no controller" in detail, cluster.pods()) == ("failed", True, ["train"])
    assert (do("move_job", may_lose_work=True, **RUN).result, cluster.pods()) == ("done", [])


IGNORED = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("limits", "result", "left"),
    [
        ({}, "done", []),
        ({"backoffLimit": 2}, "done", ["gpu2"]),
        ({"backoffLimit": 0}, "failed", ["gpu1", "gpu2"]),
        ({"backoffLimitPerIndex": 0}, "failed", ["gpu1", "gpu2"]),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORED}, "done", []),
    ],
)
def test_no_more_of_a_jobs_pods_are_evicted_than_it_can_survive(cluster, do, limits, result, left):
    with cluster.job_controller():
        cluster.add_job("train", 2, **limits)
        until(lambda: len(cluster.schedule(STARTED)) == 2)
        do("contain")
        assert (do("move_job", **RUN).result, sorted(cluster.running())) == (result, left)
        until(lambda: cluster.job_status("train").get("active") == 2 == len(cluster.pods()))
        assert not cluster.job_status("train").get("conditions")


def test_a_nodes_other_pods_are_evicted_within_their_budgets_before_a_reboot(cluster, do):
    cluster.add_pod("database", job="database", started=STARTED, resource="cpu")
    cluster.add_pod("exporter", started=STARTED, resource="cpu", owner="DaemonSet")
    cluster.budget("database", 0)
    do("contain")
    result, detail, *_ = do("reboot")
    assert (result, "keep-database" in detail, Path("rebooted").exists()) == ("blocked", True, False)
    cluster.budget("database", 1)
    assert (do("reboot").result, cluster.pods()) == ("blocked", ["exporter"])
    assert do("reboot", may=lambda: cluster.boot("gpu1") or True).result == "done"


def test_a_bare_pod_with_no_gpu_holds_up_a_reboot_and_is_named(cluster, do):
    cluster.add_pod("shell", started=STARTED, resource="cpu", owner=None)
    do("contain")
    result, detail, *_ = do("reboot")
    assert (result, "default/shell" in detail, cluster.pods()) == ("blocked", True, ["shell"])


def test_the_label_ignore_takes_a_node_from_heeler_at_once(cluster, do):
    do("contain")
    cluster.patch(f"{NODES}/gpu1", {"metadata": {"labels": {"heeler/ignore": "true"}}})
    assert {do(kind)[:2] for kind in ("reboot", "validate", "release")} == {("blocked", "gpu1 has opted out")}
    assert state(cluster)[0]


def test_a_job_is_not_moved_off_a_node_that_has_booted_since_its_fault(cluster, do, job):
    cluster.boot("gpu1", id="second")
    assert (do("move_job", faulted=STARTED, boot="first", **RUN).result, len(cluster.pods())) == (
        "rebooted",
        2,
    )


@pytest.fixture
def two_devices(cluster):
    devices = [{"name": f"gpu-{n}", "attributes": {"uuid": {"string": f"GPU-{n}"}}} for n in range(2)]
    pool = {"name": "gpu1", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.nvidia.com", "nodeName": "gpu1", "pool": pool, "devices": devices}
    cluster.create(f"{DRA}/resourceslices", {"metadata": {"name": "gpu1"}, "spec": spec})
    yield
    cluster.http.delete(f"{DRA}/resourceslices/gpu1")


def test_a_restriction_taints_its_one_gpu_and_is_undone_exactly(cluster, do, two_devices):
    rules = "/apis/resource.k8s.io/v1alpha3/devicetaintrules"
    theirs = cluster.patch(f"{NODES}/gpu1", {"spec": {"taints": [THEIRS]}})["spec"]["taints"]
    assert [do("mark", mark="restricted", gpus=("GPU-1",)).result for _ in range(2)] == ["done", "needless"]
    (rule,) = cluster.http.get(rules).json()["items"]
    assert rule["spec"]["deviceSelector"] == {"driver": "gpu.nvidia.com", "pool": "gpu1", "device": "gpu-1"}
    assert do("unmark", mark="restricted").result == "done"
    assert (cluster.http.get(rules).json()["items"], cluster.node("gpu1")["spec"]["taints"]) == ([], theirs)


def test_the_real_scheduler_takes_a_node_on_probation_last(cluster, do):
    def placed(name):
        cluster.add_pod(name, node=None)
        return until(lambda: cluster.http.get(f"{PODS}/{name}").json()["spec"].get("nodeName"))

    nodes = len(cluster.http.get(NODES).json()["items"])
    do("mark", mark="probation")
    with cluster.scheduler():
        assert [placed(f"pod-{number}") == "gpu1" for number in range(nodes)] == [False] * (nodes - 1) + [
            True
        ]


def test_the_real_scheduler_gives_out_a_restricted_gpu_only_once_it_is_unmarked(cluster, do, two_devices):
    claims = f"{DRA}/namespaces/default/resourceclaims"

    def claim(name):
        request = {"name": "gpu", "exactly": {"deviceClassName": "gpu"}}
        cluster.create(claims, {"metadata": {"name": name}, "spec": {"devices": {"requests": [request]}}})
        container = {"name": "train", "image": "x", "resources": {"claims": [{"name": "gpu"}]}}
        spec = {"containers": [container], "resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}
        cluster.create(PODS, {"metadata": {"name": name}, "spec": spec})

    def device(name):
        allocation = cluster.http.get(f"{claims}/{name}").json()["status"].get("allocation")
        return allocation and allocation["devices"]["results"][0]["device"]

    cluster.create(f"{DRA}/deviceclasses", {"metadata": {"name": "gpu"}, "spec": {}})
    do("mark", mark="restricted", gpus=("GPU-0",))
    with cluster.scheduler():
        claim("first")
        assert until(lambda: device("first")) == "gpu-1"
        claim("second")
        until(lambda: "Unschedulable" in cluster.http.get(f"{PODS}/second").text)
        do("unmark", mark="restricted")
        assert until(lambda: device("second")) == "gpu-0"
    for name in ("first", "second"):
        cluster.patch(f"{claims}/{name}", {"metadata": {"finalizers": None}})
    cluster.http.delete(claims).raise_for_status()
