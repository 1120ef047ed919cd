"""What the readers of a PCI tree share: tell what each function is, and keep those that bear on GPUs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from heeler.events.hardware import Device, DeviceKind, Hop, Hops, Lanes, Layout, Template
from heeler.events.vendors import VENDORS
from heeler.sources.reading import Reading

# Class codes and vendors, from the PCI ID repository.
BRIDGE, OTHER_BRIDGE, INFINIBAND, ETHERNET, VGA, GPU = 0x0604, 0x0680, 0x0207, 0x0200, 0x0300, 0x0302
NVIDIA, MELLANOX = 0x10DE, 0x15B3
_NETWORK = 0x02
_GPUS = {(vendor.pci_id, code) for vendor in VENDORS.values() for code in vendor.pci_classes}
_BLUEFIELD = range(0xA2D0, 0xA2E0)
_NO_LINK = ("", "root_port")  # a downstream port and a root port are the upper ends of links
_WIDTHS = (1, 2, 4, 8, 12, 16, 32)


@dataclass(eq=False)
class Function:
    address: str
    class_code: int | None = None
    vendor: int | None = None
    product: int | None = None
    parent: "Function | None" = None
    role: str | None = None  # a bridge's, where the source says: root, upstream or downstream
    numa: int | None = None
    names: list[str] = field(default_factory=list)
    board: int | None = None
    running: Lanes | None = None
    capable: Lanes | None = None
    dpu: bool = False

    def above(self) -> Iterator["Function"]:
        """Nearest first."""
        function = self.parent
        while function:
            yield function
            function = function.parent


def observe(functions: Sequence[Function], source: str, reading: Reading, numa: Iterable[int] = ()) -> None:
    node = reading.context.host()
    kinds = _kinds(functions)
    names: dict[tuple[str, str | None], list[str]] = defaultdict(list)  # a card has all its functions' names
    for function in functions:
        names[function.address[:-1], _endpoint(function)] += function.names
    devices: dict[Function, Device] = {}
    for function, kind in kinds.items():
        devices[function] = Device(
            id=function.address,
            kind=kind,
            parent=next((above.address for above in function.above() if above in kinds), None),
            numa=next((f.numa for f in (function, *function.above()) if f.numa is not None), None),
            names=tuple(names.get((function.address[:-1], kind), ())),
            board=function.board,
        )
    everywhere = {function.numa for function in functions if function.numa is not None}.union(numa)
    describe(sorted(devices.values(), key=lambda device: device.id), everywhere, source, reading)
    if hops := tuple(_hops(kinds)):
        reading.observe(Hops(node=node, hops=hops))


def describe(devices: Iterable[Device], numa: Iterable[int], source: str, reading: Reading) -> None:
    template = Template(devices=tuple(devices), numa=tuple(sorted(set(numa))))
    if template.devices or template.numa:
        reading.observe(template)
        reading.observe(Layout(node=reading.context.host(), source=source, template=template.id))


def _kinds(functions: Sequence[Function]) -> dict[Function, DeviceKind]:
    """GPUs, NICs and NVSwitches, each card once, and the ports and switches above them."""
    kinds: dict[Function, DeviceKind] = {}
    cards = set()
    for function in sorted(functions, key=lambda function: function.address):
        kind = _endpoint(function)
        if kind and (card := (function.address[:-1], kind)) not in cards:
            cards.add(card)
            kinds[function] = kind
    for function in list(kinds):
        role = None
        for bridge in reversed(list(function.above())):
            # Below a root port, a switch's upstream port and its downstream port take turns.
            role = bridge.role or {None: "root", "upstream": "downstream"}.get(role, "upstream")
            if role != "downstream":
                kinds[bridge] = "root_port" if role == "root" else "pcie_switch"
    return kinds


def _endpoint(function: Function) -> DeviceKind | None:
    code = function.class_code or 0
    if code >> 8 == _NETWORK:
        return (
            "dpu"
            if function.dpu or (function.vendor == MELLANOX and function.product in _BLUEFIELD)
            else "nic"
        )
    if (code == GPU and function.vendor is None) or (function.vendor, code) in _GPUS:
        return "gpu"
    return "nvswitch" if code == OTHER_BRIDGE and function.vendor == NVIDIA else None


def _hops(kinds: dict[Function, DeviceKind]) -> Iterator[Hop]:
    """The links that a job's data crosses. A NIC that is neither InfiniBand nor beside a GPU carries none."""
    gpus = [function for function, kind in kinds.items() if kind == "gpu"]
    beside = {above for gpu in gpus for above in gpu.above() if kinds.get(above) == "pcie_switch"}
    nics = [
        function
        for function, kind in kinds.items()
        if kind in ("nic", "dpu")
        and (function.class_code == INFINIBAND or beside.intersection(function.above()))
    ]
    ends = {
        end for leaf in (*gpus, *nics) for end in (leaf, *leaf.above()) if kinds.get(end, "") not in _NO_LINK
    }
    for end in sorted(ends, key=lambda end: end.address):
        if end.running and end.capable:
            upper = end.parent.capable if end.parent else None
            yield Hop(
                address=end.address, kind=kinds[end], running=end.running, lower=end.capable, upper=upper
            )


def lanes(speed: str, width: str) -> Lanes | None:
    """None for a link that is down, or whose device does not answer."""
    try:
        return Lanes(float(speed.partition(" ")[0]), int(width)) if int(width) in _WIDTHS else None
    except ValueError:
        return None
