"""Which nodes a scheduler would let a job run on."""

from typing import Literal

from heeler.events.record import Model, Name

NODE_NAME = "metadata.name"  # as a selector's key, it stands for the node's own name


class Selector(Model):
    """A test of one of a node's labels, as Kubernetes writes it. A Slurm feature is a label with no value."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] = "Exists"
    values: tuple[str, ...] = ()


class Taint(Model):
    key: str
    value: str = ""
    effect: str = ""


class Toleration(Model):
    """An empty key or effect matches any, and so does a value of None."""

    key: str = ""
    value: str | None = None
    effect: str = ""


class Constraints(Model):
    """What a job, or one part of a job, asks of its nodes."""

    nodes: str = ""  # a host list of the nodes that the part holds; empty for all of the job's
    partitions: tuple[Name, ...] = ()
    reservation: Name | None = None
    required: str = ""  # a host list of the nodes that the job must have
    excluded: str = ""
    selectors: tuple[tuple[Selector, ...], ...] = ()  # a node must pass all those of any one group
    same_labels: tuple[str, ...] = ()  # a replacement needs each of these that the replaced node has
    tolerations: tuple[Toleration, ...] | None = None  # None where the scheduler has no taints
