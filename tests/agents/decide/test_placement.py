"""Spares and prices follow what the scheduler would really do."""

import json

import pytest

from tests.support.log_builder import HOUR, T0, LogBuilder, facts, nodes, read

NOW = int(T0.timestamp())


def node(name, state="IDLE", **more):
    return {"name": name, "state": state.split("+"), "gres": "gpu:h100:8", "partitions": ["train"], **more}


def job(id=1, on="n01", **more):
    times = {"start_time": NOW - HOUR, "end_time": NOW + 9 * HOUR}
    asked = {"tres_per_node": "gres/gpu:8", "partition": "train"}
    return {"job_id": id, "job_state": ["RUNNING"], "nodes": on, **times, **asked, **more}


def slurm(listed, jobs, code=79):
    listing = {"meta": {}, "nodes": [node("n01", "ALLOCATED", features="ib"), *listed], "jobs": jobs}
    return LogBuilder().add("slurm.json", json.dumps(listing)).xid("n01", code).incident()


def pod(name, on, owner="ReplicaSet", limits=None, **spec):
    owners = [{"kind": owner, "name": "web", "controller": True}] if owner else []
    container = {"resources": {"limits": {"nvidia.com/gpu": "8"} if limits is None else limits}}
    metadata = {"name": name, "creationTimestamp": "2026-03-01T08:00:00Z", "ownerReferences": owners}
    return {"metadata": metadata, "spec": {"nodeName": on, "containers": [container], **spec}}


def kubernetes(pods, others, code=79):
    capacity = {"capacity": {"nvidia.com/gpu": "8"}}
    listed = [
        {"metadata": {"name": name}, "status": capacity} | more
        for name, more in ({"n01": {}} | others).items()
    ]
    logs = LogBuilder().add("nodes.json", json.dumps({"kind": "NodeList", "items": listed}))
    return logs.add("pods.json", json.dumps({"kind": "PodList", "items": pods})).xid("n01", code).incident()


@pytest.mark.parametrize(
    ("spare", "asked", "found"),
    [
        ({}, {}, True),
        ({"partitions": ["other"]}, {}, False),
        ({}, {"required_nodes": "n01"}, False),
        ({}, {"excluded_nodes": "n[02-05]"}, False),
        ({}, {"features": "ib&h100"}, False),
        ({"features": "ib"}, {"features": "ib"}, True),
        ({}, {"resv_name": "paper"}, False),
        ({"reservation": "paper"}, {}, False),
    ],
)
def test_a_spare_is_one_that_slurm_would_give_the_job(spare, asked, found):
    assert slurm([node("n02", **spare)], [job(**asked)]).decision.spares == ("n02",) * found


@pytest.mark.parametrize(("reason", "idle"), [("Resources", False), ("Dependency", True)])
def test_nodes_that_stand_empty_for_a_pending_job_are_not_idle(reason, idle):
    pending = job(2, "", job_state=["PENDING"], state_reason=reason)
    assumed = slurm([node(name) for name in nodes(2, 9)], [job(), pending]).decision.assumptions
    assert any("Other nodes are idle" in line for line in assumed) == idle


def test_a_heterogeneous_job_is_priced_whole():
    parts = [job(2, het_job_id=2), job(3, "n[02-09]", het_job_id={"set": True, "number": 2})]
    blast = slurm([], parts).blast_radius
    assert (blast.gpus, blast.jobs) == (72, ("2",))


def test_nodes_that_are_powered_down_use_no_budget():
    asleep = [node(name, "IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING") for name in nodes(2, 9)]
    assert not slurm(asleep, [job()]).decision.needs_approval


def test_an_array_task_is_one_job_under_both_its_names():
    accounting = (
        "JobID|State|NodeList|Start|End|AllocTRES\n4_1|RUNNING|n01|2026-03-01T09:00:00|Unknown|gres/gpu=8\n"
    )
    listing = json.dumps({"meta": {}, "jobs": [job(5, array_job_id=4, array_task_id=1)]})
    logs = LogBuilder().add("sacct.txt", accounting).add("jobs.json", listing)
    assert logs.xid("n01", 79).incident().blast_radius.jobs == ("5",)


def test_a_run_that_accounting_calls_requeued_has_ended():
    (run,) = facts(
        read("JobID|State|NodeList|Start|End\n7|REQUEUED|n01|2026-03-01T09:00:00|2026-03-01T10:00:00\n")
    )
    assert run.ended == T0


@pytest.mark.parametrize(("release", "is_read"), [("23.02.8", False), ("23.11.4", True)])
def test_an_answer_that_slurm_23_02_has_cut_short_is_refused(release, is_read):
    answer = {"meta": {"Slurm": {"release": release}}, "errors": [{"source": "qos"}], "jobs": [job()]}
    assert (read(json.dumps(answer)).format is not None) == is_read


def test_a_reason_of_heelers_that_outlasted_its_resume_is_not_heelers():
    listing = {"meta": {}, "nodes": [node("n01", "DOWN", reason="heeler: inc-1 Xid : Not responding")]}
    assert facts(read(json.dumps(listing)))[0].cordon_reason == "Not responding"


@pytest.mark.parametrize(
    "held",
    [{}, {"limits": {"nvidia.com/mig-1g.10gb": "1"}}, {"limits": {}, "resourceClaims": [{"name": "gpus"}]}],
)
def test_a_kubernetes_node_with_any_kind_of_gpu_pod_is_neither_idle_nor_a_spare(held):
    decision = kubernetes([pod("a", "n01"), pod("b", "n02", **held)], {"n02": {}}).decision
    assert (decision.spares, any("idle" in line for line in decision.assumptions)) == ((), False)


@pytest.mark.parametrize(
    ("spare", "asked", "found"),
    [
        ({}, {}, True),
        ({}, {"nodeSelector": {"pool": "serve"}}, False),
        ({"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}, {}, False),
        (
            {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}},
            {"tolerations": [{"key": "team", "operator": "Exists"}]},
            True,
        ),
    ],
)
def test_a_spare_is_one_that_kubernetes_would_give_the_pod(spare, asked, found):
    assert kubernetes([pod("a", "n01", **asked)], {"n02": spare}).decision.spares == ("n02",) * found


def test_a_deployments_replica_has_no_checkpoint_to_wait_for():
    options = kubernetes([pod("a", "n01")], {}, code=63).decision.options
    assert "at_checkpoint" not in {option.when for option in options if option.allowed}


def test_a_plan_that_would_lose_a_bare_pod_asks():
    assert "Nothing would restart" in kubernetes([pod("a", "n01", owner=None)], {}).decision.approval_reason
