"""Kubernetes nodes, as `kubectl get nodes -o json` prints them: their GPUs, places and troubles."""

import re
from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from heeler.events.constraints import Taint
from heeler.events.facts import MARKS, Node
from heeler.events.record import Model, Time, plain
from heeler.events.vendors import NVIDIA, VENDORS
from heeler.sources.input import normalise
from heeler.sources.kubernetes import gpu_slices
from heeler.sources.reading import Reading

# Labels that NVIDIA's GPU feature discovery and Topograph set.
_DOMAIN = (
    "nvidia.com/gpu.clique",
    "network.topology.nvidia.com/accelerator",
    "accelerator.topograph.run/domain",
)
_SWITCHES = [
    f"network.topology.nvidia.com/{tier}" for tier in ("leaf", "block", "spine", "core", "datacenter")
]
_TIER = re.compile(r"fabric\.topograph\.run/tier-\d")
_DRIVER = [f"nvidia.com/cuda.driver.{part}" for part in ("major", "minor", "rev")]
# node-problem-detector's conditions are true when something is wrong, and a site names them as it likes.
# These are the others: the kubelet's, those that are true when all is well, and those that only inform.
_NO_PROBLEM = re.compile(
    r".*(?:(?<!Not)(?:Ready|Healthy|Available)|Scheduled|Changed)|(?:Memory|Disk|PID)Pressure|NetworkUnavailable"
    r"|EtcdIsVoter|(?:SlurmNodeState|Deprecated).*"
)
_MOST_CONDITIONS = 16
# Feature discovery writes about a hundred of these on each node, and some change at each of its runs.
# They are not kept, so a pod's selector on one of them is taken to pass.
DISCOVERED = re.compile(
    r"feature\.node\.kubernetes\.io/|beta\.kubernetes\.io/"
    r"|nvidia\.com/(?:gfd\.|cuda\.|gpu\.deploy\.|gpu-driver-upgrade|.*\.engines\.)"
)
_AMD_STATE = re.compile(r"metricsexporter\.amd\.com\.gpu\.\d+\.state")
_CORDON = "node.kubernetes.io/unschedulable"
_OUR_TAINTS = ("heeler/spare", "heeler/contained", _CORDON)


class Part(Model):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class _Metadata(Part):
    name: str
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


class _Taint(Part):
    key: str
    value: str = ""
    effect: str = ""
    time_added: Time | None = None


class _Spec(Part):
    unschedulable: bool = False
    provider_id: str = Field(default="", alias="providerID")
    taints: tuple[_Taint, ...] | None = None


class _Condition(Part):
    type: str
    status: str
    message: str = ""


class _Status(Part):
    capacity: dict[str, str] = Field(default_factory=dict)
    allocatable: dict[str, str] = Field(default_factory=dict)
    conditions: tuple[_Condition, ...] = ()
    addresses: tuple[dict[str, str], ...] = ()
    node_info: dict[str, Any] = Field(default_factory=dict)


class KubeNode(Part):
    metadata: _Metadata
    spec: _Spec = Field(default_factory=_Spec)
    status: _Status = Field(default_factory=_Status)

    @property
    def taints(self) -> list[str]:
        return [taint.key for taint in self.spec.taints or ()]

    @property
    def conditions(self) -> dict[str, str]:
        """Those that are true, with their messages."""
        return {one.type: one.message for one in self.status.conditions if one.status == "True"}

    @property
    def problems(self) -> list[tuple[str, str]]:
        named = sorted((plain(name, 100), plain(text)) for name, text in self.conditions.items())
        return [(name, text) for name, text in named if not _NO_PROBLEM.fullmatch(name)][:_MOST_CONDITIONS]

    @property
    def cordon_reason(self) -> str | None:
        """Why the node is cordoned, or None.

        A cordon has no reason of its own, so it is told from what came with it.
        """
        if not self.spec.unschedulable:
            return None
        if reason := plain(self.metadata.annotations.get("heeler/reason", "")):
            return reason
        if problems := self.problems:
            return f"condition {problems[0][0]}"
        if "DrainScheduled" in self.conditions:
            return "draino"
        return "medik8s" if any("medik8s.io/" in taint for taint in self.taints) else "cordoned"

    @property
    def cordoned_since(self) -> Time | None:
        """The node controller follows each cordon with a taint, which it dates."""
        times = (taint.time_added for taint in self.spec.taints or () if taint.key == _CORDON)
        return next(times, None) if self.spec.unschedulable else None

    def is_marked(self, mark: str) -> bool:
        return self.metadata.labels.get(f"heeler/{mark}", "false").lower() not in ("false", "no", "0")


def recognises(value: Any) -> bool:
    return holds(value, "Node")


def read(value: Any, reading: Reading) -> None:
    for number, item in items(value, "Node"):
        with reading.record(f"node {number}", item):
            reading.observe(node(KubeNode.model_validate(item)))


def holds(value: Any, kind: str) -> bool:
    return isinstance(value, dict) and (value.get("kind") == f"{kind}List" or bool(items(value, kind)))


def items(value: dict[str, Any], kind: str) -> list[tuple[int, Any]]:
    """Those of one kind, numbered. In a list of one kind, the items do not say theirs."""
    listed, implied = value.get("items", [value]), str(value.get("kind")).removesuffix("List")
    numbered = enumerate(listed if isinstance(listed, list) else [], 1)
    return [
        (n, item)
        for n, item in numbered
        if (item.get("kind", implied) if isinstance(item, dict) else implied) == kind
    ]


def node(node: KubeNode) -> Node:
    labels = {key: plain(value, 253) for key, value in node.metadata.labels.items()}
    status = node.status
    unready = [one.message for one in status.conditions if one.type == "Ready" and one.status != "True"]
    # Whoever has cordoned a node may well be rebooting it.
    silent = [("NotReady", plain(message)) for message in unready[:1] if not node.spec.unschedulable]
    tiers = sorted(filter(_TIER.fullmatch, labels)) or _SWITCHES
    driver = labels.get("nvidia.com/cuda.driver-version.full") or ".".join(
        filter(None, map(labels.get, _DRIVER))
    )
    versions = {"driver": [driver], "kernel": [str(status.node_info.get("kernelVersion") or "")]}
    sliced = any(
        name.startswith("nvidia.com/mig-") and count != "0" for name, count in status.allocatable.items()
    )
    sliced |= labels.get("nvidia.com/mig.config", "all-disabled") != "all-disabled"
    sliced |= labels.get("nvidia.com/gpu.replicas", "1") not in ("0", "1")
    gpus, slices = gpu_slices.node_gpus(labels, status.capacity)
    offered = (
        one
        for one in VENDORS.values()
        if any(status.capacity.get(name, "0") != "0" for name in one.resources)
    )
    vendor, instance = next(offered, NVIDIA), normalise.instance(node.spec.provider_id)
    unhealthy = sorted(
        key for key, value in labels.items() if _AMD_STATE.fullmatch(key) and value == "unhealthy"
    )
    silent += (
        [("GpuUnhealthy", plain(f"AMD's exporter has set {', '.join(unhealthy)} to unhealthy"))]
        if unhealthy
        else []
    )
    taints = (taint for taint in node.spec.taints or () if taint.effect != "PreferNoSchedule")
    return Node.model_validate(
        {
            "source": "kubernetes",
            "name": plain(node.metadata.name),
            "state": "out" if unready or node.spec.unschedulable else None,
            "gpus": gpus,
            "slices": slices,
            "usable": None if sliced or slices else status.allocatable.get(vendor.resources[0]),
            "flavour": labels.get("node.kubernetes.io/instance-type") or None,
            "cordon_reason": node.cordon_reason,
            "cordoned_since": node.cordoned_since,
            "marks": list(filter(node.is_marked, MARKS)),
            "conditions": [*silent, *node.problems],
            "spare": node.is_marked("spare") or "heeler/spare" in node.taints,
            "model": next(filter(None, map(labels.get, vendor.model_labels)), None),
            "vendor": None if vendor is NVIDIA and not gpus else vendor.name,
            "instance": instance,
            "domain": next(filter(None, map(labels.get, _DOMAIN)), None),
            "switches": list(dict.fromkeys(filter(None, map(labels.get, tiers)))),
            "versions": list(normalise.versions(versions).items()),
            "labels": {key: labels[key] for key in sorted(labels) if not DISCOVERED.match(key)},
            "addresses": normalise.addresses(one.get("address", "") for one in status.addresses),
            "taints": [Taint(**dict(taint)) for taint in taints if taint.key not in _OUR_TAINTS],
        }
    )
