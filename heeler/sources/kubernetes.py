"""Kubernetes nodes, as `kubectl get nodes -o json` prints them: their GPUs and their places."""

import re
from typing import Any

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from heeler.events.facts import Node
from heeler.events.record import Model, plain
from heeler.sources import reported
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


class Part(Model):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class _Metadata(Part):
    name: str
    labels: dict[str, str] = Field(default_factory=dict)


class _Spec(Part):
    unschedulable: bool = False


class _Condition(Part):
    type: str
    status: str


class _Status(Part):
    capacity: dict[str, str] = Field(default_factory=dict)
    allocatable: dict[str, str] = Field(default_factory=dict)
    conditions: tuple[_Condition, ...] = ()
    node_info: dict[str, Any] = Field(default_factory=dict)


class _Node(Part):
    metadata: _Metadata
    spec: _Spec = Field(default_factory=_Spec)
    status: _Status = Field(default_factory=_Status)


def recognises(value: Any) -> bool:
    return holds(value, "Node")


def read(value: Any, reading: Reading) -> None:
    for number, item in items(value, "Node"):
        with reading.record(f"node {number}", item):
            reading.observe(_node(_Node.model_validate(item)))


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


def _node(node: _Node) -> Node:
    labels = {key: plain(value, 253) for key, value in node.metadata.labels.items()}
    status = node.status
    ready = all(condition.status == "True" for condition in status.conditions if condition.type == "Ready")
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
    return Node.model_validate(
        {
            "source": "kubernetes",
            "name": plain(node.metadata.name),
            "state": None if ready and not node.spec.unschedulable else "out",
            # The label counts whole GPUs; capacity counts the slices that they may be shared in.
            "gpus": labels.get("nvidia.com/gpu.count") or status.capacity.get("nvidia.com/gpu", 0),
            "usable": None if sliced else status.allocatable.get("nvidia.com/gpu"),
            "flavour": labels.get("node.kubernetes.io/instance-type") or None,
            "spare": labels.get("heeler/spare", "false").lower() not in ("false", "no", "0"),
            "model": labels.get("nvidia.com/gpu.product") or None,
            "domain": next(filter(None, map(labels.get, _DOMAIN)), None),
            "switches": list(dict.fromkeys(filter(None, map(labels.get, tiers)))),
            "versions": list(reported.versions(versions).items()),
        }
    )
