"""What a test or a probe printed is evidence like any other."""

import io
from collections.abc import Sequence
from dataclasses import replace

from heeler.events.effects import Task
from heeler.events.job_failures import RankEvent
from heeler.events.signals import Delivery
from heeler.sources import registry
from heeler.sources.reading import Context, Reading
from heeler.sources.signals import Stamping
from heeler.wording import named_nodes


def read(task: Task, outputs: Sequence[bytes], cluster: str, context: Context) -> Delivery:
    context = replace(context, node=task.node, job=task.job if task.kind == "probe" else None)
    readings = [Reading(f"{task.kind} on {task.node or named_nodes(task.nodes)}", context) for _ in outputs]
    for output, reading in zip(outputs, readings, strict=True):
        registry.read(io.BytesIO(output), reading)
        if task.kind == "probe":  # the job has a say in what a probe prints
            reading.observations = [one for one in reading.observations if type(one.fact) is RankEvent]
        for observation in reading.observations:
            observation.source = "validation"  # from anyone else, nccl-tests is a tenant's word
            observation.job = task.job if task.kind == "test_pairs" else None
    stamping = Stamping(cluster, at=context.now, received=context.now, imported=False)
    return stamping.deliver(reading for reading in readings if reading.format)
