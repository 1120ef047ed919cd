"""Judge a scrape of a node's GPUs: the GPUs that it shows, the values that have changed, and each check."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache

from heeler.agents.detect import conditions
from heeler.agents.detect.columns import column
from heeler.agents.detect.condition_state import Condition, ConditionState
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.gpu_readings import FASTEST, MOST_WATTS, GpuReadings
from heeler.agents.detect.missing_fields import gaps
from heeler.agents.detect.rules import counters
from heeler.agents.detect.rules.gpu_checks import GpuCheck, checks
from heeler.events.component import Component, node_component
from heeler.events.facts import Exported, Message, Scrape
from heeler.events.hardware import Gpu, Gpus
from heeler.events.record import digest
from heeler.events.vendors import EXPORTERS, Vendor, profile
from heeler.policies.catalogue import Catalogue

_RECOVERY_XID, _RECOVERY_ACTION = 154, "DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION"
COUNT_KINDS = ("gpu_missing", "gpu_count")  # found from the number of GPUs in a scrape


def judge(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape) -> None:
    if builder.signal.source in EXPORTERS:
        _note_gpus(builder, entry, time, scrape)
        _note_fields(builder, time, scrape)
    gpus = _note_clocks(builder, time, scrape)
    _judge_values(builder, entry, time, scrape)
    for check in checks(builder.policy, scrape):
        _run_check(builder, entry, time, scrape, gpus, check)
    _tell_status(builder, time, scrape, gpus)
    for field in sorted(scrape.fields.keys() & builder.policy.catalogue.rising.keys()):
        for gpu, total in column(scrape, field):
            counters.judge_counters(builder, entry, time, _part(scrape.node, gpu.id), {field: total})


def judged_by_change(scrape: Scrape, catalogue: Catalogue) -> set[str]:
    """The fields that are compared with their last values, and not put to a check."""
    return {*_remembered(scrape, catalogue), *catalogue.rising}


def _remembered(scrape: Scrape, catalogue: Catalogue) -> tuple[str, ...]:
    return profile(scrape.vendor).roles.last_error, *catalogue.flags, *catalogue.counters


def _note_fields(builder: FindingBuilder, time: datetime, scrape: Scrape) -> None:
    """Tell the owner which detectors a node's first whole page leaves blind, and of any change to that."""
    fields = int(digest(*sorted(scrape.fields))[:12], 16)
    vendor = profile(scrape.vendor)
    if vendor.roles.temperature in scrape.fields and builder.reading("fields") != fields:
        builder.set_reading("fields", time, fields)
        blind = tuple(gap.detector for gap in gaps(builder.policy, scrape.fields, vendor) if gap.blind)
        builder.emit_if_changed(Exported(node=scrape.node, blind=blind, vendor=scrape.vendor), time)


def _note_gpus(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape) -> None:
    """Where each sample has its own time stamp, a page has one GPU, and says nothing of the rest."""
    known, source = builder.memory.gpus, builder.signal.source
    before = len(known)
    if any(known.get(gpu.index or 0) != gpu for gpu in scrape.gpus):
        known.update((gpu.index or 0, gpu) for gpu in scrape.gpus)
        builder.emit_if_changed(Gpus(node=scrape.node, source=source, gpus=tuple(known.values())), time)
    if len(scrape.gpus) > 1:
        text = f"Its exporter shows {len(scrape.gpus)} GPUs, and has shown {len(known)}"
        message = Message(kind="gpu_missing", component=node_component(scrape.node), text=text, sensor=source)
        fault = builder.policy.catalogue.classify(message.kind, None, "")
        conditions.judge(builder, entry, time, message, fault, len(scrape.gpus) < len(known))
    if len(known) > before and conditions.is_active(builder, _count_fault(builder), f"gpus {before}"):
        conditions.set_resolved(builder, time, _count(scrape.node, before), _count_fault(builder))
    # Nearly all nodes are built with a power of two. The owner, who has the inventory, can tell of the rest.
    if len(scrape.gpus) == len(known) and len(known).bit_count() > 1:
        conditions.set_firing(builder, entry, time, _count(scrape.node, len(known)), _count_fault(builder))


def _count(node: str, gpus: int) -> Message:
    text = f"Its exporter shows {gpus} GPUs"
    return Message(
        kind="gpu_count", code=gpus, component=node_component(node), text=text, sensor=f"gpus {gpus}"
    )


def _count_fault(builder: FindingBuilder) -> str:
    return builder.policy.catalogue.classify("gpu_count", None, "")


def _note_clocks(builder: FindingBuilder, time: datetime, scrape: Scrape) -> GpuReadings:
    fastest, most_watts = builder.reading(FASTEST), builder.reading(MOST_WATTS)
    gpus = GpuReadings(scrape, builder.policy.catalogue.hot_above, fastest, most_watts)
    if gpus.fastest and gpus.fastest != fastest:
        builder.set_reading(FASTEST, time, gpus.fastest)
    if gpus.most_watts and gpus.most_watts != most_watts:
        builder.set_reading(MOST_WATTS, time, gpus.most_watts)
    return gpus


@lru_cache(maxsize=1024)
def _part(node: str, id: str, type: str = "gpu") -> Component:
    return Component(type=type, node=node, id=id)


def _last_errors(builder: FindingBuilder, scrape: Scrape) -> Iterable[tuple[Gpu, float]]:
    """Each GPU's last error code, such as an Xid.

    Recent exporters show no series until there is an error, so a whole page with none shows a zero.
    """
    roles = profile(scrape.vendor).roles
    shown = dict(column(scrape, roles.last_error))
    if (
        builder.signal.source not in EXPORTERS
        or roles.temperature not in scrape.fields
        or builder.has_lone_errors
    ):
        return shown.items()
    return ((gpu, shown.get(gpu, 0)) for gpu in scrape.gpus)


def _judge_values(builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape) -> None:
    catalogue, fold = builder.policy.catalogue, builder.policy.correlation.fold
    vendor = profile(scrape.vendor)
    for field in _remembered(scrape, catalogue):
        is_code = field == vendor.roles.last_error
        for gpu, value in _last_errors(builder, scrape) if is_code else column(scrape, field):
            key = f"{builder.signal.source}/{gpu.id if gpu.index is None else gpu.index}/{field}"
            read_at, before = builder.memory.readings.get(key, (time, None))
            still_set = value and field in catalogue.flags and time - read_at >= fold
            if time >= read_at and (value != before or still_set):
                builder.set_reading(key, time, value)
                if is_code and value == _RECOVERY_XID and gpu in dict(column(scrape, _RECOVERY_ACTION)):
                    continue  # that field says which recovery it is
                _judge_value(
                    builder,
                    digest(entry, key),
                    time,
                    _part(scrape.node, gpu.id),
                    vendor,
                    field,
                    before,
                    value,
                )


def _judge_value(
    builder: FindingBuilder,
    entry: str,
    time: datetime,
    gpu: Component,
    vendor: Vendor,
    field: str,
    before: float | None,
    value: float,
) -> None:
    catalogue, live = builder.policy.catalogue, builder.is_live(time)
    changed = before not in (None, value)
    text = f"{field} went from {before:g} to {value:g}" if changed else f"{field} is {value:g}"
    if field == vendor.roles.last_error and value > 0:
        # The gauge holds the last code for good, so what it shows at first sight may be of any age.
        message = Message(kind=vendor.error_code, code=int(value), component=gpu, text=text)
        fault = catalogue.classify(vendor.error_code, int(value), "")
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


def _run_check(
    builder: FindingBuilder, entry: str, time: datetime, scrape: Scrape, gpus: GpuReadings, check: GpuCheck
) -> None:
    for row, (gpu, holds) in enumerate(zip(scrape.gpus, check.verdicts(gpus), strict=False)):
        if holds is None:
            continue
        before = conditions.current(builder, check.fault, sensor := check.sensor(gpu))
        if holds or (check.notes_health if before is None else before.state is not ConditionState.RESOLVED):
            part = _part(scrape.node, scrape.node if check.part == "node" else gpu.id, check.part)
            message = Message(kind=check.kind, component=part, text=check.describe(gpus, row), sensor=sensor)
            loss = check.loss(gpus, row, conditions.severity(builder, check.fault, sensor)) if holds else None
            if check.unbroken and not holds:
                conditions.reset(builder, time, message, check.fault)
            else:
                conditions.judge(builder, entry, time, message, check.fault, holds, loss, check.persists())


def vouched(scrape: Scrape, catalogue: Catalogue) -> set[str]:
    """The faults that a GPU must be free of to be told to the owner as well."""
    faults = {fault for field, _, fault in catalogue.bits if field in scrape.fields}
    roles = profile(scrape.vendor).roles
    judges_heat = scrape.fields.keys() >= {roles.temperature, roles.clock, roles.busy}
    return faults | ({catalogue.heat} if catalogue.heat and judges_heat else set())


def _tell_status(builder: FindingBuilder, time: datetime, scrape: Scrape, readings: GpuReadings) -> None:
    if faults := vouched(scrape, builder.policy.catalogue):
        gpus = builder.memory.gpus.values() if builder.signal.source in EXPORTERS else scrape.gpus
        healthy = (
            g.id for g in gpus if all(_is_well(conditions.current(builder, fault, g.id)) for fault in faults)
        )
        builder.status(scrape.node, healthy, time, (readings.fastest, readings.hot_clock))


def _is_well(condition: Condition | None) -> bool:
    """Whether the condition has been judged, and is not firing."""
    return condition is not None and condition.state is not ConditionState.FIRING
