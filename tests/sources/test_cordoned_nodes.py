"""What the schedulers and the inventory say of who closed a node, how it is marked, and whose a job is."""

import json

import pytest

from tests.support.log_builder import HOUR, at, facts, read

SIGNED = "[root@2026-03-01T09:00:00]"


def as_text(state, reason, features):
    first, *later = reason.split("\n")
    lines = ["NodeName=g1 Arch=x86_64", f"AvailableFeatures={features}", f"State={state} ThreadsPerCore=1"]
    lines += [f"Reason={first} {SIGNED}", *(" " * 7 + line for line in later)] if reason else []
    return [*lines, "Comment=Reason=heeler: no"]


def as_json(**node):
    return json.dumps({"meta": {}, "nodes": [{"name": "g1", **node}]})


@pytest.fixture(params=["text", "one line", "22.05", "23.02"])
def slurm_node(request):
    def node(state, reason="", features=""):
        base, *flags = state.split("+")
        changed = int(at(-HOUR).timestamp()) if reason else 0
        text = {
            "text": "\n   ".join(as_text(state, reason, features)),
            "one line": " ".join(as_text(state, reason, features)),
            "22.05": as_json(
                state=base.lower(),
                state_flags=flags,
                reason=reason,
                features=features,
                reason_changed_at=changed,
            ),
            "23.02": as_json(
                state=[base, *flags],
                reason=reason,
                features=features.split(","),
                reason_changed_at={"set": True, "number": changed},
            ),
        }
        (fact,) = facts(read(text[request.param]))
        return fact

    return node


@pytest.mark.parametrize(
    ("state", "reason", "closed"),
    [
        ("MIXED+DRAIN", "NHC: check_hw_ib [mlx5_0]", "NHC: check_hw_ib [mlx5_0]"),
        ("DOWN+REBOOT_ISSUED", "heeler: Xid 79 : reboot issued", "heeler: Xid 79"),
        ("IDLE+FAIL", "ask [ana@example.org] first", "ask [ana@example.org] first"),
        ("IDLE+DRAIN", "fans\nheeler: State=IDLE", "fans heeler: State=IDLE"),
        ("DOWN", "", ""),
        ("IDLE+NOT_RESPONDING", "", None),
        ("IDLE+POWERED_DOWN", "", None),
        ("ALLOCATED", "left over", None),
    ],
)
def test_a_slurm_node_is_closed_with_its_reason_alone(slurm_node, state, reason, closed):
    assert slurm_node(state, reason).cordon_reason == closed


def test_a_drained_slurm_node_says_since_when(slurm_node):
    assert slurm_node("IDLE+DRAIN", "firmware").cordoned_since == at(-HOUR)
    assert slurm_node("ALLOCATED", "left over").cordoned_since is None


def test_a_drain_whose_time_is_in_another_form_is_still_read():
    (node,) = facts(
        read("NodeName=g1 Arch=x86_64\n   State=IDLE+DRAIN\n   Reason=fans [root@Ystday 09:00]\n")
    )
    assert (node.cordon_reason, node.cordoned_since) == ("fans", None)


@pytest.mark.parametrize("cordoned", [True, False])
def test_a_cordon_is_dated_by_its_taint(cordoned):
    taint = {"key": "node.kubernetes.io/unschedulable", "timeAdded": "2026-03-01T09:00:00Z"}
    node = {
        "kind": "Node",
        "metadata": {"name": "g1"},
        "spec": {"unschedulable": cordoned, "taints": [taint]},
    }
    assert facts(read(json.dumps(node)))[0].cordoned_since == (at(-HOUR) if cordoned else None)


def test_features_and_a_maintenance_reservation_mark_a_slurm_node(slurm_node):
    assert slurm_node("IDLE", features="ib,heeler_ignore,heeler-leased").marks == ("ignore", "leased")
    assert slurm_node("IDLE", features="ignore,heeler_probation").marks == ()
    assert slurm_node("IDLE+MAINTENANCE+RESERVED").marks == ("maintenance",)


def test_a_reserved_node_is_idle_only_if_it_is_a_spare(slurm_node):
    assert slurm_node("IDLE+RESERVED", features="spare").state == "idle"
    assert slurm_node("IDLE+RESERVED").state == "busy"
    assert slurm_node("IDLE+MAINTENANCE+RESERVED", features="spare").state == "out"


def kubernetes_node(cordoned=True, reason=None, true=(), taints=(), labels=None):
    conditions = [{"type": name, "status": "True", "message": "why"} for name in ("Ready", *true)]
    node = {
        "kind": "Node",
        "metadata": {"name": "g1", "labels": labels or {}, "annotations": {"heeler/reason": reason or ""}},
        "spec": {"unschedulable": cordoned, "taints": [{"key": key} for key in taints]},
        "status": {"conditions": [*conditions, {"type": "ReadonlyFilesystem", "status": "False"}]},
    }
    (fact,) = facts(read(json.dumps(node)))
    return fact


@pytest.mark.parametrize(
    ("node", "closed"),
    [
        ({}, "cordoned"),
        ({"reason": "heeler: Xid 79", "true": ["KernelDeadlock"]}, "heeler: Xid 79"),
        ({"reason": "heeler: Xid 79", "taints": ["heeler/fault"], "cordoned": False}, None),
        ({"true": ["DrainScheduled", "KernelDeadlock"]}, "condition KernelDeadlock"),
        ({"true": ["DrainScheduled"]}, "draino"),
        ({"taints": ["medik8s.io/remediation"]}, "medik8s"),
        ({"true": ["DiskPressure", "KernelReady", "EtcdIsVoter"]}, "cordoned"),
    ],
)
def test_a_cordon_is_told_from_what_came_with_it(node, closed):
    assert kubernetes_node(**node).cordon_reason == closed


def test_a_problem_is_read_from_a_node_that_is_still_open():
    node = kubernetes_node(cordoned=False, true=["GpuUnhealthy", "NetworkHealthy"])
    assert (node.cordon_reason, node.conditions) == (None, (("GpuUnhealthy", "why"),))


def test_labels_and_a_taint_mark_a_kubernetes_node():
    node = kubernetes_node(labels={"heeler/leased": "", "heeler/ignore": "false"}, taints=["heeler/spare"])
    assert (node.marks, node.spare) == (("leased",), True)


def test_inventory_columns_mark_a_node():
    reading = read("node,Ignore,leased,commissioning\ng1,yes,,x\ng2,no,leased,\ng3,soon,,\n")
    assert [node.marks for node in facts(reading)] == [("ignore", "commissioning"), ("leased",)]
    assert reading.rejects[0].reason == "ignore: 'soon' is neither yes nor no"


@pytest.mark.parametrize(("account", "tenant"), [("vision", "vision"), ("", "ana")])
def test_a_slurm_job_belongs_to_its_account_or_else_its_user(account, tenant):
    start, job = "2026-03-01T09:00:00", {"job_id": 7, "nodes": "g1", "account": account}
    queued = {**job, "job_state": "RUNNING", "start_time": 1772355600, "user_name": "ana"}
    accounted = {**job, "state": {"current": "RUNNING"}, "time": {"start": 1772355600}, "user": "ana"}
    texts = [
        f"JobId=7 JobName=Account=other\n UserId=ana(1) Account={account or '(null)'}\n"
        f" JobState=RUNNING StartTime={start} NodeList=g1",
        f"JobID|NodeList|Start|End|State|Account|User\n7|g1|{start}|Unknown|RUNNING|{account}|ana\n",
        *(json.dumps({"meta": {}, "jobs": [one]}) for one in (queued, accounted)),
    ]
    assert [fact.tenant for text in texts for fact in facts(read(text))] == [tenant] * 4


def test_a_job_of_pods_belongs_to_its_namespace():
    pod = {
        "kind": "Pod",
        "metadata": {"name": "p", "namespace": "vision", "creationTimestamp": "2026-03-01T09:00:00Z"},
        "spec": {"nodeName": "g1", "containers": [{"resources": {"limits": {"nvidia.com/gpu": "8"}}}]},
    }
    assert facts(read(json.dumps(pod)))[0].tenant == "vision"
