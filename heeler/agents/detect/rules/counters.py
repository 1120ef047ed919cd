"""Judge counters that only rise, and sensors that rate themselves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from statistics import median

from heeler.agents.detect import conditions
from heeler.agents.detect.findings import FindingBuilder
from heeler.agents.detect.leaky_bucket import Bucket
from heeler.events.component import Component, node_component
from heeler.events.facts import Benchmark, Message, Node, Sensors

_PEERS = 3  # the fewest that make a norm


def judge_counters(
    builder: FindingBuilder, entry: str, time: datetime, part: Component, values: Mapping[str, float]
) -> None:
    """What a counter shows at first sight may be of any age, and one that falls has been reset."""
    catalogue = builder.policy.catalogue
    for name, total in values.items():
        fault = catalogue.rising.get(name)
        rate = catalogue[fault].rate if fault else None
        key = f"{builder.signal.source}/{part.id}/{name}"
        before = builder.memory.buckets.get(key)
        if (
            not fault
            or not rate
            or (before and (time < before.time or (total == before.total and not before.full)))
        ):
            continue
        after = before.read(total, time, rate) if before else Bucket(time, total)
        builder.set_bucket(key, after)
        text = f"{name} is rising, and has reached {total:,.0f}"
        message = Message(kind="counter", component=part, text=text, sensor=key)
        if after.full:
            conditions.set_firing(builder, entry, time, message, fault)
        elif before and before.full:
            conditions.set_resolved(builder, time, message, fault)


def judge_sensors(builder: FindingBuilder, entry: str, time: datetime, sensors: Sensors) -> None:
    for sensor in sensors.sensors:
        fault = builder.policy.catalogue.sensors.get(sensor.kind)
        if fault and (not sensor.ok or conditions.is_active(builder, fault, sensor.id)):
            message = Message(
                kind="sensor", component=node_component(sensors.node), text=sensor.text, sensor=sensor.id
            )
            conditions.judge(builder, entry, time, message, fault, not sensor.ok)


def judge_benchmark(builder: FindingBuilder, entry: str, time: datetime, run: Benchmark) -> None:
    """The subject is one test on one kind of node, so each result is held against the others' latest."""
    readings, fault = builder.memory.readings, builder.policy.catalogue.classify("bandwidth", None, "")
    if time < readings.get(f"result/{run.node}", (time, 0))[0]:
        return
    builder.set_reading(f"result/{run.node}", time, run.bandwidth)
    results = {
        key.partition("/")[2]: value for key, (_, value) in readings.items() if key.startswith("result/")
    }
    usual = median(results.values())
    if len(results) <= _PEERS or not usual:
        return
    for node, bandwidth in results.items():
        slow = bandwidth < usual * (1 - builder.policy.detection.bandwidth_below)
        if slow != conditions.is_active(builder, fault, node) or (slow and node == run.node):
            text = f"{bandwidth:g} GB/s, where {len(results) - 1} like nodes reach {usual:g} ({run.test})"
            message = Message(kind="bandwidth", component=node_component(node), text=text, sensor=node)
            conditions.judge(builder, entry, time, message, fault, slow)


def judge_gpu_counts(builder: FindingBuilder, entry: str, time: datetime, nodes: Sequence[Node]) -> None:
    """Compare the GPUs that like nodes offer.

    A node that offers no GPU at all may be starting, or be sliced with MIG.
    """
    fault = builder.policy.catalogue.classify("gpu_missing", None, "")
    offered = Counter((node.flavour, node.usable) for node in nodes if node.flavour and node.usable)
    alike = Counter(flavour for flavour, _ in offered.elements())
    for (flavour, gpus), count in offered.items():
        if (
            count >= _PEERS
            and count * 3 >= alike[flavour] * 2
            and builder.reading(f"usual/{flavour}") != gpus
        ):
            builder.set_reading(f"usual/{flavour}", time, gpus)
    for node in nodes:
        usual = builder.reading(f"usual/{node.flavour or ''}") or 0
        # Peers that offer over twice as many are sharing theirs.
        expected = max(node.gpus or 0, usual if usual <= 2 * (node.usable or 0) else 0)
        if node.usable and (node.usable < expected or conditions.is_active(builder, fault, node.name)):
            text = f"It offers {node.usable} of {expected:g} GPUs"
            message = Message(
                kind="gpu_missing", component=node_component(node.name), text=text, sensor=node.name
            )
            conditions.judge(builder, entry, time, message, fault, node.usable < expected)
