"""Join the files that are one rank's each. One dump or one stack shows nothing without the others."""

from collections import defaultdict
from collections.abc import Sequence

from heeler.events.facts import Step
from heeler.events.job_failures import Followed
from heeler.sources.reading import Reading
from heeler.sources.workload import flight_recorder, py_spy, slow_ranks, waits
from heeler.sources.workload.job_lines import job_of


def compare(readings: Sequence[Reading]) -> None:
    """Files of one job in different folders may be of different runs, so each folder is compared apart."""
    folders: dict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in readings:
        flight_recorder.finish(reading)
        if reading.dump or reading.stack:
            is_nodes = reading.context.node is not None
            folder = "" if is_nodes else reading.path.rpartition("/")[0]
            folders[job_of(reading.context), folder].append(reading)
    for files in folders.values():
        dumps = dict(one.dump for one in files if one.dump)
        stacks = dict(one.stack for one in files if one.stack)
        by_dumps = waits.follow(dumps) or slow_ranks.find(dumps) if dumps else None
        for found in filter(None, (by_dumps, py_spy.odd_ones(stacks))):
            _observe(found, files)


def mark_followed(readings: Sequence[Reading]) -> None:
    """Saved files hold all of a job's steps up to the moment that they describe."""
    last = {
        one.fact.job: reading
        for reading in readings
        for one in reading.observations
        if type(one.fact) is Step
    }
    for job, reading in last.items():
        reading.observe(Followed(job=job)).source = "tenant"


def _observe(found: waits.Culprits, files: list[Reading]) -> None:
    own = [one for one in files if (one.dump or one.stack or (None,))[0] in found.ranks]
    shown, nodes = (own or files)[0], (one.context.node for one in own if one.context.node)
    event = found.event(
        job_of(shown.context), shown.path, nodes, fatal=found.kind not in ("odd_stack", "slow")
    )
    shown.observe(event, max((one.newest for one in files if one.newest), default=None))
