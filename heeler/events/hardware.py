"""Facts about what the fleet is made of, and how its parts are joined.

A large fleet has hundreds of thousands of GPUs and cables, so those are slotted dataclasses.
"""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from heeler.events.component import gpu_by_index
from heeler.events.record import UNKNOWN, Model, Name, Time, digest

_CONFIG = ConfigDict(defer_build=True, allow_inf_nan=False)

DeviceKind = Literal["gpu", "nic", "dpu", "nvswitch", "pcie_switch", "root_port"]
Plant = Literal["cooling_loop", "power_feed"]  # the building's equipment
Number = Annotated[int, Field(ge=0, le=65535)]
Guid = Annotated[int, Field(ge=0, lt=2**64)]


@dataclass(frozen=True, slots=True, config=_CONFIG)
class Gpu:
    """The names that one source has for one GPU."""

    index: Number | None = None
    uuid: Name | None = None
    address: Name | None = None
    serial: Name | None = None
    slot: Name | None = None  # the BMC's name for it
    mig: bool | None = None  # whether it is in MIG mode

    @property
    def id(self) -> str:
        by_index = None if self.index is None else gpu_by_index(self.index)
        return self.address or by_index or self.slot or UNKNOWN


class Gpus(Model):
    """Some or all of the GPUs in a node at one time."""

    type: Literal["gpus"] = "gpus"
    node: Name
    source: Name
    gpus: tuple[Gpu, ...]


class Versions(Model):
    """What a node says that it runs: any of `VERSIONS`."""

    type: Literal["versions"] = "versions"
    node: Name
    source: Name
    versions: dict[Name, Name]
    ended: bool = False  # it was listed so until this time, and not from it


BUILD = ("lot", "position")  # these make cohorts as versions do, but no rollout changes them
VERSIONS = ("driver", "vbios", "bios", "kernel", "power_limit", *BUILD)


@dataclass(frozen=True, slots=True, config=_CONFIG)
class Device:
    id: Name  # its PCI address, where the source gives one; for a switch, that of its upstream port
    kind: DeviceKind
    parent: Name | None = None
    numa: Number | None = None
    names: tuple[Name, ...] = ()  # GPU3, mlx5_3
    board: Number | None = None  # GPUs with the same number are joined by NVLink


class Template(Model):
    """The inside of one type of machine, as one source sees it."""

    type: Literal["template"] = "template"
    devices: tuple[Device, ...]
    numa: tuple[Number, ...] = ()

    @cached_property
    def id(self) -> str:
        return digest(self.model_dump_json())


class Layout(Model):
    """Which template a source found a node to have."""

    type: Literal["layout"] = "layout"
    node: Name
    source: Name
    template: Name


class Guest(Model):
    """A virtual machine, and the devices that are passed through to it."""

    type: Literal["guest"] = "guest"
    name: Name
    node: Name
    addresses: dict[Name, Name]  # the guest's -> the host's


@dataclass(frozen=True, slots=True, config=_CONFIG)
class Lanes:
    speed: Annotated[float, Field(gt=0, le=1000)]  # GT/s
    width: Annotated[int, Field(gt=0, le=64)]

    def __str__(self) -> str:
        return f"{self.speed:g} GT/s x{self.width}"


class Hop(Model):
    """A PCIe link on the way to a GPU or a fabric NIC."""

    address: Name  # of its lower end
    kind: DeviceKind
    running: Lanes
    lower: Lanes  # what each end can do
    upper: Lanes | None = None


class Hops(Model):
    type: Literal["hops"] = "hops"
    node: Name
    hops: tuple[Hop, ...]


class Port(Model):
    name: Name
    guid: Guid | None = None
    up: bool | None
    state: str


class Ports(Model):
    """A node's fabric ports at one moment."""

    type: Literal["ports"] = "ports"
    node: Name
    ports: tuple[Port, ...]


class Neighbour(Model):
    """The switch at the far end of one of a node's Ethernet links."""

    interface: Name
    chassis: Name  # its id, since its name is optional
    name: Name | None = None


class Neighbours(Model):
    """Those that LLDP shows at one moment. A link that is down has none."""

    type: Literal["neighbours"] = "neighbours"
    node: Name
    neighbours: Annotated[tuple[Neighbour, ...], Field(max_length=128)]


class Interfaces(Model):
    """The RDMA device of each of a node's network interfaces that has one."""

    type: Literal["interfaces"] = "interfaces"
    node: Name
    devices: Annotated[dict[Name, Name], Field(max_length=128)]


class Supply(Model):
    """What a cooling loop or a power feed says that it serves."""

    type: Literal["supply"] = "supply"
    kind: Plant
    name: Name
    part: Name  # which of its loops or outlets says so
    serves: Annotated[tuple[Name, ...], Field(max_length=1024)]  # racks or nodes


class Nics(Model):
    """A node's own names for its ports, which the fabric knows by GUID."""

    type: Literal["nics"] = "nics"
    node: Name
    guids: dict[Name, Guid]


@dataclass(frozen=True, slots=True, config=_CONFIG)
class Cable:
    """What one port of a switch leads to: another switch, or a NIC."""

    port: Number
    switch: Name | None = None
    node: Name | None = None
    nic: Name | None = None
    guid: Guid | None = None


class Switch(Model):
    """A switch as one survey found it."""

    type: Literal["switch"] = "switch"
    guid: Guid
    name: Name
    cables: tuple[Cable, ...]
    whole: bool = True  # if not, the survey was cut short, and a cable that it lacks may still be there


class Wiring(Model):
    """All that a switch is, or lately was, cabled to."""

    type: Literal["wiring"] = "wiring"
    guid: Guid
    name: Name
    peers: tuple[Name, ...]  # other switches
    gone: tuple[Name, ...] = ()  # those of them to which the latest survey found no cable
    nics: tuple[tuple[Name | None, Name | None, Guid | None], ...]  # node, name and GUID, as far as known
    lost: tuple[tuple[Name | None, Name | None, Guid | None], ...] = ()  # those that the latest survey lacked


class Group(Model):
    name: Name
    nodes: str = ""  # host lists
    switches: str = ""


class Groups(Model):
    """All the switches, or all the blocks, of a scheduler's topology."""

    type: Literal["groups"] = "groups"
    kind: Literal["switch", "nvlink_domain"]
    groups: tuple[Group, ...]


class Status(Model):
    """The parts of a node that one source covers and finds nothing wrong with."""

    type: Literal["status"] = "status"
    node: Name
    source: Name
    healthy: tuple[Name, ...]
    since: Time
    clock: float | None = None  # in MHz, the fastest that a cool GPU of the node has shown under load
    hot_clock: float | None = None  # that of its slowest hot GPU under load
