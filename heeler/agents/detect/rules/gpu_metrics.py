"""Judge a scrape of DCGM's fields. `fast_path.py` passes over those that need no judging, and must agree."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from math import inf
from statistics import median_low
from typing import NamedTuple

from heeler.agents.detect.condition import Condition, ConditionState
from heeler.agents.detect.dcgm_columns import (
    BUSY,
    CLOCK,
    GENERATION,
    NVLINKS,
    POWER,
    REASONS,
    RECOVERY_ACTION,
    TEMPERATURE,
    WIDTH,
    WORKING,
    XID,
    column,
    gives_reasons,
    loaded_clocks,
)
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.rules import counters, links
from heeler.agents.detect.rules.heat import FASTEST, Heat
from heeler.events.component import Component, node_component
from heeler.events.facts import Message, Scrape
from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import digest
from heeler.policies.catalogue import Catalogue

_SETTLING = timedelta(minutes=1)  # a link changes speed as work starts
_THROTTLED = 0xEC  # by its power limit, by heat, or by the power brake
_RECOVERY_XID = 154
KINDS = ("clock_low", "nvlinks_down", "pcie_link", "gpu_missing", "gpu_count")  # found by comparison


class _Verdict(NamedTuple):
    kind: str
    fault: str
    holds: bool
    text: str
    loss: float | None = None


def judge(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape) -> None:
    if builder.signal.source == "dcgm":
        _note_gpus(builder, entry, time, scrape)
    heat = _note_heat(builder, time, scrape)
    _judge_values(builder, entry, time, scrape)
    _judge_limits(builder, entry, time, scrape, heat)
    if not gives_reasons(scrape):
        _judge_heat(builder, entry, time, scrape, heat)
    _tell_status(builder, time, scrape, heat)
    _judge_links(builder, entry, time, scrape)
    _judge_against_peers(builder, entry, time, scrape, heat)
    for field in sorted(scrape.fields.keys() & builder.policy.catalogue.rising.keys()):
        for gpu, total in column(scrape, field):
            counters.judge_counters(builder, entry, time, _part(scrape.node, gpu.id), {field: total})


def _note_gpus(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape) -> None:
    """Where each sample has its own time stamp, a page has one GPU, and says nothing of the rest."""
    known = builder.memory.gpus
    before = len(known)
    if any(known.get(gpu.index or 0) != gpu for gpu in scrape.gpus):
        known.update((gpu.index or 0, gpu) for gpu in scrape.gpus)
        builder.emit_if_changed(Gpus(node=scrape.node, source="dcgm", gpus=tuple(known.values())), time)
    if len(scrape.gpus) > 1:
        text = f"DCGM shows {len(scrape.gpus)} GPUs, and has shown {len(known)}"
        message = Message(kind="gpu_missing", component=node_component(scrape.node), text=text, sensor="dcgm")
        fault = builder.policy.catalogue.classify(message.kind, None, "")
        builder.judge(entry, time, message, fault, len(scrape.gpus) < len(known))
    if len(known) > before and builder.is_active(_count_fault(builder), f"gpus {before}"):
        builder.set_resolved(time, _count(scrape.node, before), _count_fault(builder))
    # Nearly all nodes are built with a power of two. The owner, who has the inventory, can tell of the rest.
    if len(scrape.gpus) == len(known) and len(known).bit_count() > 1:
        builder.set_firing(entry, time, _count(scrape.node, len(known)), _count_fault(builder))


def _count(node: str, gpus: int) -> Message:
    text = f"DCGM shows {gpus} GPUs"
    return Message(
        kind="gpu_count", code=gpus, component=node_component(node), text=text, sensor=f"gpus {gpus}"
    )


def _count_fault(builder: FindingBuilder) -> str:
    return builder.policy.catalogue.classify("gpu_count", None, "")


def _note_heat(builder: FindingBuilder, time: datetime, scrape: Scrape) -> Heat:
    fastest = builder.memory.readings.get(FASTEST, (time, None))[1]
    heat = Heat(scrape, builder.policy.catalogue.hot_above, fastest)
    if heat.fastest and heat.fastest != fastest:
        builder.set_reading(FASTEST, time, heat.fastest)
    return heat


@lru_cache(maxsize=1024)
def _part(node: str, id: str) -> Component:
    return Component(type="gpu", node=node, id=id)


def _xids(builder: FindingBuilder, scrape: Scrape) -> Iterable[tuple[Gpu, float]]:
    """Recent exporters show no series until there is an Xid, so a whole page with none shows a zero."""
    shown = dict(column(scrape, XID))
    if builder.signal.source != "dcgm" or TEMPERATURE not in scrape.fields or builder.has_lone_xids:
        return shown.items()
    return ((gpu, shown.get(gpu, 0)) for gpu in scrape.gpus)


def _judge_values(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape) -> None:
    catalogue, fold = builder.policy.catalogue, builder.policy.correlation.fold
    for field in (XID, *catalogue.flags, *catalogue.counters):
        for gpu, value in _xids(builder, scrape) if field == XID else column(scrape, field):
            key = f"{builder.signal.source}/{gpu.id if gpu.index is None else gpu.index}/{field}"
            read_at, before = builder.memory.readings.get(key, (time, None))
            still_set = value and field in catalogue.flags and time - read_at >= fold
            if time >= read_at and (value != before or still_set):
                builder.set_reading(key, time, value)
                if (field, value) == (XID, _RECOVERY_XID) and gpu in dict(column(scrape, RECOVERY_ACTION)):
                    continue  # that field says which recovery it is
                _judge_value(
                    builder, digest(entry, key), time, _part(scrape.node, gpu.id), field, before, value
                )


def _judge_value(
    builder: FindingBuilder,
    entry: str,
    time: datetime,
    gpu: Component,
    field: str,
    before: float | None,
    value: float,
) -> None:
    catalogue, live = builder.policy.catalogue, builder.is_live(time)
    changed = before not in (None, value)
    text = f"{field} went from {before:g} to {value:g}" if changed else f"{field} is {value:g}"
    if field == XID and value > 0:
        # The gauge holds the last code for good, so what it shows at first sight may be of any age.
        message = Message(kind="xid", code=int(value), component=gpu, text=text)
        fault = catalogue.classify("xid", int(value), "")
        builder.count(entry, time, message, fault, live and before is not None, dated=before is not None)
    elif fault := catalogue.flags.get(field, ""):
        message = Message(kind="flag", component=gpu, text=text, sensor=f"{field} {gpu.id}")
        if not value:
            if before:
                builder.withdraw(time, message, fault)
        elif value != before or not builder.prolong(time, message, fault):
            builder.count(entry, time, message, fault, live)
    elif field in catalogue.counters and before is not None and value > before:
        message = Message(kind="counter", component=gpu, text=text)
        builder.count(entry, time, message, catalogue.counters[field], live)


def _judge_limits(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape, heat: Heat) -> None:
    """Bits that must not be set, values that must not be passed, and states that are faults."""
    catalogue = builder.policy.catalogue
    for field, mask, fault in catalogue.bits:
        for gpu, value in column(scrape, field):
            holds, text, loss = bool(int(value) & mask), f"{field} is {int(value):#x}", None
            if holds and fault == catalogue.heat:
                loss = heat.loss(gpu, builder.severity(fault, gpu.id))
                text = "; ".join(filter(None, (text, heat.describe(gpu))))
            verdict = _Verdict("flag", fault, holds, text, loss)
            _record(builder, entry, time, _part(scrape.node, gpu.id), verdict)
    for field, most, fault in catalogue.limits:
        for gpu, value in column(scrape, field):
            verdict = _Verdict("flag", fault, value > most, f"{field} is {value:g}")
            _record(builder, entry, time, _part(scrape.node, gpu.id), verdict)
    for field, states, fault in catalogue.states:
        for gpu, value in column(scrape, field):
            if value in states or builder.is_active(fault, gpu.id):
                verdict = _Verdict("flag", fault, value in states, f"{field} is {value:g}")
                _record(builder, entry, time, _part(scrape.node, gpu.id), verdict)


def _judge_heat(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape, heat: Heat) -> None:
    if fault := builder.policy.catalogue.heat:
        for gpu in heat.measured:
            slowed = heat.is_slowed(gpu, builder.policy.detection.clock_below)
            loss = heat.loss(gpu, builder.severity(fault, gpu.id)) if slowed else None
            verdict = _Verdict("flag", fault, slowed, heat.describe(gpu), loss)
            _record(builder, entry, time, _part(scrape.node, gpu.id), verdict)


def vouched(scrape: Scrape, catalogue: Catalogue) -> set[str]:
    """The faults that a GPU must be free of to be told to the owner as well."""
    faults = {fault for field, _, fault in catalogue.bits if field in scrape.fields}
    judges_heat = scrape.fields.keys() >= {TEMPERATURE, CLOCK, BUSY}
    return faults | ({catalogue.heat} if catalogue.heat and judges_heat else set())


def _tell_status(builder: FindingBuilder, time: datetime, scrape: Scrape, heat: Heat) -> None:
    if faults := vouched(scrape, builder.policy.catalogue):
        gpus = builder.memory.gpus.values() if builder.signal.source == "dcgm" else scrape.gpus
        healthy = (g.id for g in gpus if all(_is_well(builder.condition(fault, g.id)) for fault in faults))
        builder.status(scrape.node, healthy, time, (heat.fastest, heat.hot_clock))


def _is_well(condition: Condition | None) -> bool:
    """A fault that is only pending does not yet count."""
    return condition is not None and condition.state is not ConditionState.FIRING


def excused(scrape: Scrape) -> set[Gpu]:
    """Those whose clock may be low: they give a reason or, where none is asked, draw more than the rest."""
    if not gives_reasons(scrape):
        watts = dict(column(scrape, POWER))
        usual = median_low(watts.values() or [0])
        return {gpu for gpu in scrape.gpus if watts.get(gpu, inf) > usual}
    return {gpu for field in REASONS for gpu, bits in column(scrape, field) if int(bits) & _THROTTLED}


def _judge_against_peers(
    builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape, heat: Heat
) -> None:
    clocks = loaded_clocks(scrape)
    for kind, field, values, margin in (
        ("clock_low", CLOCK, clocks, builder.policy.detection.clock_below),
        ("nvlinks_down", NVLINKS, dict(column(scrape, NVLINKS)), 0),
    ):
        if len(values) < 3:
            continue
        usual, fault = median_low(values.values()), builder.policy.catalogue.classify(kind, None, "")
        for gpu, value in values.items():
            low = value < usual * (1 - margin)
            if low and kind == "clock_low":
                low = gpu not in excused(scrape) and (gives_reasons(scrape) or not heat.is_hot(gpu))
            verdict = _Verdict(
                kind, fault, low, f"{field} is {value:g}, and {usual:g} on the node's other GPUs"
            )
            _record(builder, entry, time, _part(scrape.node, gpu.id), verdict)


def _record(builder: FindingBuilder, entry: str, time: datetime, gpu: Component, verdict: _Verdict) -> None:
    before = builder.condition(verdict.fault, gpu.id)
    if verdict.holds or before is None or before.state is not ConditionState.RESOLVED:
        message = Message(kind=verdict.kind, component=gpu, text=verdict.text, sensor=gpu.id)
        builder.judge(entry, time, message, verdict.fault, verdict.holds, verdict.loss)


def _judge_links(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape) -> None:
    """DCGM does not say what a slot can do, so a GPU's link is held against most of the others'."""
    busy = {gpu for gpu, percent in column(scrape, BUSY) if percent >= WORKING}
    widths = {gpu: lanes for gpu, lanes in column(scrape, WIDTH) if 0 < lanes <= 32}
    generations = {
        gpu: number for gpu, number in column(scrape, GENERATION) if gpu in busy and 0 < number < 10
    }
    for name, values in (("x", widths), ("Gen", generations)):
        for usual, count in Counter(values.values()).most_common(1):
            for gpu, value in values.items() if count * 2 > len(scrape.gpus) else ():
                share = (
                    value / usual if name == "x" else 2 ** (value - usual)
                )  # a generation doubles the speed
                text = f"It runs at {name}{value:g}, and the node's other GPUs at {name}{usual:g}"
                message = links.pcie_link(scrape.node, gpu.id, name, text)
                links.judge_link(builder, entry, time, message, 1 - share, _SETTLING)
