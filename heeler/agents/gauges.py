"""Judge a scrape of DCGM's fields."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from heeler.agents import links
from heeler.agents.detection import Detection
from heeler.events.component import Component
from heeler.events.facts import Message, Scrape
from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import digest

_XID = "DCGM_FI_DEV_XID_ERRORS"
_WIDTH, _GENERATION, _BUSY = (
    f"DCGM_FI_DEV_{name}" for name in ("PCIE_LINK_WIDTH", "PCIE_LINK_GEN", "GPU_UTIL")
)
_WORKING = 50  # percent; below this a GPU may slow its link to save power


def judge(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    known = detection.memory.gpus
    if any(known.get(gpu.index or 0) != gpu for gpu in scrape.gpus):
        known.update((gpu.index or 0, gpu) for gpu in scrape.gpus)
        detection.tell(Gpus(node=scrape.node, source="dcgm", gpus=tuple(known.values())), time)
    _judge_values(detection, entry, time, scrape)
    _judge_bits(detection, entry, time, scrape)
    _judge_links(detection, entry, time, scrape)


def _column(scrape: Scrape, field: str) -> Iterator[tuple[Gpu, float]]:
    pairs = zip(scrape.gpus, scrape.fields.get(field, ()), strict=False)
    return ((gpu, value) for gpu, value in pairs if value is not None)


def _judge_values(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    catalogue, fold = detection.policy.catalogue, detection.policy.correlation.fold
    for field in (_XID, *catalogue.flags, *catalogue.counters):
        for gpu, value in _column(scrape, field):
            key = f"{gpu.index}/{field}"
            read_at, before = detection.memory.readings.get(key, (time, None))
            still_set = value and field in catalogue.flags and time - read_at >= fold
            if time >= read_at and (value != before or still_set):
                detection.set_reading(key, time, value)
                component = Component(type="gpu", node=scrape.node, id=gpu.id)
                _judge_value(detection, digest(entry, key), time, component, field, before, value)


def _judge_value(
    detection: Detection,
    entry: str,
    time: datetime,
    gpu: Component,
    field: str,
    before: float | None,
    value: float,
) -> None:
    catalogue, live = detection.policy.catalogue, detection.is_live(time)
    changed = before not in (None, value)
    text = f"{field} went from {before:g} to {value:g}" if changed else f"{field} is {value:g}"
    if field == _XID and value > 0:
        # The gauge holds the last code for good, so what it shows at first sight may be of any age.
        message = Message(kind="xid", code=int(value), component=gpu, text=text)
        fault = catalogue.classify("xid", int(value), "")
        detection.count(entry, time, message, fault, live and before is not None, dated=before is not None)
    elif fault := catalogue.flags.get(field, ""):
        message = Message(kind="flag", component=gpu, text=text, sensor=f"{field} {gpu.id}")
        if not value:
            if before:
                detection.withdraw(time, message, fault)
        elif value != before or not detection.prolong(time, message, fault):
            detection.count(entry, time, message, fault, live)
    elif field in catalogue.counters and before is not None and value > before:
        message = Message(kind="counter", component=gpu, text=text)
        detection.count(entry, time, message, catalogue.counters[field], live)


def _judge_bits(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    """A GPU at the edge of its limit throttles in one scrape and not in the next."""
    faults = set()
    for field, mask, fault in detection.policy.catalogue.bits:
        for gpu, value in _column(scrape, field):
            faults.add(fault)
            if not int(value) & mask and detection.reading(fault, gpu.id) == 0:
                continue
            component = Component(type="gpu", node=scrape.node, id=gpu.id)
            message = Message(
                kind="flag", component=component, text=f"{field} is {int(value):#x}", sensor=gpu.id
            )
            if int(value) & mask:
                detection.holds(entry, time, message, fault)
            else:
                detection.is_clear(time, message, fault, after=2 * detection.policy.correlation.fold)
    if faults:
        gpus = (gpu.id for gpu in detection.memory.gpus.values())
        healthy = (gpu for gpu in gpus if all(detection.reading(fault, gpu) == 0 for fault in faults))
        detection.status(scrape.node, healthy, time)


def _judge_links(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    """DCGM does not say what a slot can do, so a GPU's link is held against most of the others'."""
    busy = {gpu for gpu, percent in _column(scrape, _BUSY) if percent >= _WORKING}
    widths = {gpu: lanes for gpu, lanes in _column(scrape, _WIDTH) if 0 < lanes <= 32}
    generations = {
        gpu: number for gpu, number in _column(scrape, _GENERATION) if gpu in busy and 0 < number < 10
    }
    for name, values in (("x", widths), ("Gen", generations)):
        for usual, count in Counter(values.values()).most_common(1):
            for gpu, value in values.items() if count * 2 > len(scrape.gpus) else ():
                share = (
                    value / usual if name == "x" else 2 ** (value - usual)
                )  # a generation doubles the speed
                text = f"It runs at {name}{value:g}, and the node's other GPUs at {name}{usual:g}"
                links.judge_link(
                    detection, entry, time, links.pcie_link(scrape.node, gpu.id, name, text), 1 - share
                )
