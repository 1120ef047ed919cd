"""Know a host that was given back to its cloud as faulty, when it comes back under any name."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from heeler.agents.correlate.enriched_finding import EnrichedFinding
from heeler.agents.state.rows import ReturnedGpu
from heeler.agents.state.store import State
from heeler.agents.state.tick_context import TickContext
from heeler.events.component import node_component
from heeler.events.inbox import Finding
from heeler.events.record import digest

_REMEMBERED = timedelta(days=90)


def remember(findings: Sequence[EnrichedFinding], node: str, time: datetime, context: TickContext) -> None:
    """The GPUs that were at fault, or all of the host's if another part was. A retirement is no fault."""
    faults = [finding for finding in findings if not finding.due]
    sick, gpus = {finding.identity for finding in faults}, context.fleet.identities.gpus(node, time)
    at_fault = [gpu for gpu in gpus if None in sick or not sick.isdisjoint((gpu.uuid, gpu.serial))]
    for name in (name for gpu in at_fault for name in (gpu.serial, gpu.uuid) if name):
        known = context.state.returned_gpus.get(name)
        if known is None or known.time < time:
            context.state.returned_gpus[name] = ReturnedGpu(node=node, time=time, title=faults[0].fault.title)


def come_back(cluster: str, context: TickContext) -> Iterator[Finding]:
    """A finding for each node in which such a GPU has been seen since."""
    returned, found = context.state.returned_gpus, {}
    for name, gpu in list(returned.items()):
        seen = context.fleet.identities.whereabouts(name)
        if seen and seen[0] > gpu.time and seen[0] != gpu.seen:
            returned[name] = gpu.model_copy(update={"seen": seen[0]})
            found[seen[1]] = (
                f"Its GPU {name} was in {gpu.node}, given back on {gpu.time:%Y-%m-%d}: {gpu.title}"
            )
    for node, text in found.items():
        yield Finding(
            cluster=cluster,
            id=digest("returned", node, context.now.timestamp()),
            time=context.now,
            last=context.now,
            received=context.now,
            kind="returned",
            fault="bad_host_returned",
            source="heeler",
            component=node_component(node),
            text=text,
            live=True,
        )


def forget(state: State, now: datetime) -> None:
    state.returned_gpus.drop(lambda _, gpu: now - gpu.time > _REMEMBERED)
