"""Judge a scrape of DCGM's fields. `calm.py` passes over those that need no judging, and must agree."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from math import inf
from statistics import median_low
from typing import NamedTuple

from heeler.agents import counters, links
from heeler.agents.detection import Detection
from heeler.events.component import Component, node_component
from heeler.events.facts import Message, Scrape
from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import digest
from heeler.policies.policy import Policy

XID = "DCGM_FI_DEV_XID_ERRORS"
WIDTH, GENERATION, BUSY = (f"DCGM_FI_DEV_{name}" for name in ("PCIE_LINK_WIDTH", "PCIE_LINK_GEN", "GPU_UTIL"))
WORKING = 50  # percent; below this a GPU may slow its link to save power
_SETTLING = timedelta(minutes=1)  # a link changes speed as work starts
LOADED = 90  # percent; above this it should be at its full clock
_POWER = "DCGM_FI_DEV_POWER_USAGE"
CLOCK, NVLINKS = "DCGM_FI_DEV_SM_CLOCK", "NVIDIA_SMI_NVLINKS_UP"
_REASONS = ("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", "DCGM_FI_DEV_CLOCKS_EVENT_REASONS")
_THROTTLED = 0xEC  # by its power limit, by heat, or by the power brake
KINDS = ("clock_low", "nvlinks_down", "pcie_link", "gpu_missing")  # found by comparison


class _Verdict(NamedTuple):
    kind: str
    fault: str
    holds: bool
    text: str


class Gap(NamedTuple):
    detector: str
    missing: tuple[str, ...]
    blind: bool  # else it still has some of its fields


def gaps(policy: Policy, exported: Collection[str]) -> Iterator[Gap]:
    """What `judge` cannot see in an exporter that has only these fields."""

    def lacks(field: str) -> bool:  # DCGM has renamed the throttle reasons, and either name will do
        return not any(name in exported for name in (_REASONS if field in _REASONS else [field]))

    for detector, needed in (
        ("xid", [XID]),
        ("pcie_link_width", [WIDTH]),
        ("pcie_link_speed", [GENERATION, BUSY]),
        (policy.catalogue.classify("clock_low", None, ""), [CLOCK, BUSY]),
    ):
        if missing := tuple(filter(lacks, needed)):
            yield Gap(detector, missing, blind=True)
    for name, fault in policy.faults.items():
        listed = (*fault.dcgm_flag, *fault.dcgm_counter, *fault.dcgm_above, *fault.dcgm_bits, *fault.rising)
        read = {_REASONS[0] if one in _REASONS else one for one in listed if one.startswith("DCGM_")}
        if missing := tuple(sorted(filter(lacks, read))):
            yield Gap(name, missing, blind=len(missing) == len(read))


def judge(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    if detection.signal.source == "dcgm":
        _note_gpus(detection, entry, time, scrape)
    _judge_values(detection, entry, time, scrape)
    _judge_limits(detection, entry, time, scrape)
    _judge_links(detection, entry, time, scrape)
    _judge_against_peers(detection, entry, time, scrape)
    for field in sorted(scrape.fields.keys() & detection.policy.catalogue.rising.keys()):
        for gpu, total in _column(scrape, field):
            counters.judge_counters(detection, entry, time, _part(scrape.node, gpu.id), {field: total})


def _note_gpus(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    """Where each sample has its own time stamp, a page has one GPU, and says nothing of the rest."""
    known = detection.memory.gpus
    if any(known.get(gpu.index or 0) != gpu for gpu in scrape.gpus):
        known.update((gpu.index or 0, gpu) for gpu in scrape.gpus)
        detection.tell(Gpus(node=scrape.node, source="dcgm", gpus=tuple(known.values())), time)
    if len(scrape.gpus) > 1:
        text = f"DCGM shows {len(scrape.gpus)} GPUs, and has shown {len(known)}"
        message = Message(kind="gpu_missing", component=node_component(scrape.node), text=text, sensor="dcgm")
        fault = detection.policy.catalogue.classify(message.kind, None, "")
        detection.judge(entry, time, message, fault, len(scrape.gpus) < len(known))


@lru_cache(maxsize=1024)
def _part(node: str, id: str) -> Component:
    return Component(type="gpu", node=node, id=id)


def _column(scrape: Scrape, field: str) -> Iterator[tuple[Gpu, float]]:
    pairs = zip(scrape.gpus, scrape.fields.get(field, ()), strict=False)
    return ((gpu, value) for gpu, value in pairs if value is not None)


def _judge_values(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    catalogue, fold = detection.policy.catalogue, detection.policy.correlation.fold
    for field in (XID, *catalogue.flags, *catalogue.counters):
        for gpu, value in _column(scrape, field):
            key = f"{detection.signal.source}/{gpu.id if gpu.index is None else gpu.index}/{field}"
            read_at, before = detection.memory.readings.get(key, (time, None))
            still_set = value and field in catalogue.flags and time - read_at >= fold
            if time >= read_at and (value != before or still_set):
                detection.set_reading(key, time, value)
                _judge_value(
                    detection, digest(entry, key), time, _part(scrape.node, gpu.id), field, before, value
                )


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
    if field == XID and value > 0:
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


def _judge_limits(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    """Bits that must not be set, and values that must not be passed."""
    catalogue = detection.policy.catalogue
    for field, mask, fault in catalogue.bits:
        for gpu, value in _column(scrape, field):
            verdict = _Verdict("flag", fault, bool(int(value) & mask), f"{field} is {int(value):#x}")
            _record(detection, entry, time, _part(scrape.node, gpu.id), verdict)
    for field, most, fault in catalogue.limits:
        for gpu, value in _column(scrape, field):
            verdict = _Verdict("flag", fault, value > most, f"{field} is {value:g}")
            _record(detection, entry, time, _part(scrape.node, gpu.id), verdict)
    if faults := {fault for field, _, fault in catalogue.bits if field in scrape.fields}:
        gpus = detection.memory.gpus.values() if detection.signal.source == "dcgm" else scrape.gpus
        healthy = (g.id for g in gpus if all(_is_well(detection.reading(fault, g.id)) for fault in faults))
        detection.status(scrape.node, healthy, time)


def _is_well(reading: float | None) -> bool:
    """A fault that is only suspected does not yet count."""
    return reading is not None and reading <= 0


def excused(scrape: Scrape) -> set[Gpu]:
    """Those whose clock may be low: they give a reason or, where none is asked, draw more than the rest."""
    if scrape.fields.keys().isdisjoint(_REASONS):
        watts = dict(_column(scrape, _POWER))
        usual = median_low(watts.values() or [0])
        return {gpu for gpu in scrape.gpus if watts.get(gpu, inf) > usual}
    return {gpu for field in _REASONS for gpu, bits in _column(scrape, field) if int(bits) & _THROTTLED}


def _judge_against_peers(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    busy = {gpu for gpu, percent in _column(scrape, BUSY) if percent >= LOADED}
    clocks = {gpu: clock for gpu, clock in _column(scrape, CLOCK) if gpu in busy}
    for kind, field, values, margin in (
        ("clock_low", CLOCK, clocks, detection.policy.detection.clock_below),
        ("nvlinks_down", NVLINKS, dict(_column(scrape, NVLINKS)), 0),
    ):
        if len(values) < 3:
            continue
        usual, fault = median_low(values.values()), detection.policy.catalogue.classify(kind, None, "")
        for gpu, value in values.items():
            low = value < usual * (1 - margin) and not (kind == "clock_low" and gpu in excused(scrape))
            verdict = _Verdict(
                kind, fault, low, f"{field} is {value:g}, and {usual:g} on the node's other GPUs"
            )
            _record(detection, entry, time, _part(scrape.node, gpu.id), verdict)


def _record(detection: Detection, entry: str, time: datetime, gpu: Component, verdict: _Verdict) -> None:
    if verdict.holds or detection.reading(verdict.fault, gpu.id) != 0:
        message = Message(kind=verdict.kind, component=gpu, text=verdict.text, sensor=gpu.id)
        detection.judge(entry, time, message, verdict.fault, verdict.holds)


def _judge_links(detection: Detection, entry: str, time: datetime, scrape: Scrape) -> None:
    """DCGM does not say what a slot can do, so a GPU's link is held against most of the others'."""
    busy = {gpu for gpu, percent in _column(scrape, BUSY) if percent >= WORKING}
    widths = {gpu: lanes for gpu, lanes in _column(scrape, WIDTH) if 0 < lanes <= 32}
    generations = {
        gpu: number for gpu, number in _column(scrape, GENERATION) if gpu in busy and 0 < number < 10
    }
    for name, values in (("x", widths), ("Gen", generations)):
        for usual, count in Counter(values.values()).most_common(1):
            for gpu, value in values.items() if count * 2 > len(scrape.gpus) else ():
                share = (
                    value / usual if name == "x" else 2 ** (value - usual)
                )  # a generation doubles the speed
                text = f"It runs at {name}{value:g}, and the node's other GPUs at {name}{usual:g}"
                message = links.pcie_link(scrape.node, gpu.id, name, text)
                links.judge_link(detection, entry, time, message, 1 - share, _SETTLING)
