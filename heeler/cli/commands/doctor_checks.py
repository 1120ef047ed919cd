"""What `heeler doctor` finds of the sources, and of the detectors that they leave blind."""

import asyncio
import socket
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from heeler.agents.detect.missing_fields import MissingFields, gaps
from heeler.cli.settings import Site
from heeler.errors import HeelerError
from heeler.events.vendors import NVIDIA, VENDORS, Vendor
from heeler.policies.policy import Policy
from heeler.settings.section import Section
from heeler.sources.collectors import registry
from heeler.sources.collectors.dry_run import DryRun, try_out
from heeler.sources.collectors.settings import CollectSettings
from heeler.sources.reading import Context
from heeler.wording import named_nodes


@dataclass(frozen=True)
class Check:
    name: str
    status: Literal["ok", "warning", "failure"]
    detail: str
    fields: tuple[str, ...] = ()  # to add to the exporter


async def source_checks(site: Site, policy: Policy) -> list[Check]:
    tables = [name for name, value in site.collect if value and isinstance(value, Section | tuple)]
    if not tables:
        return [Check("collect", "warning", "no source is named under [collect]")]
    results = await asyncio.gather(*(_try_table(site, table) for table in tables))
    trials = [trial for _, tried in results for trial in tried]
    return [*(check for checks, _ in results for check in checks), *_blind_spots(trials, policy)]


async def _try_table(site: Site, table: str) -> tuple[list[Check], list[DryRun]]:
    """Each on its own, so that one secret that cannot be read hides nothing about the other sources."""
    node = site.collect.node or socket.gethostname().partition(".")[0]
    alone = CollectSettings().model_copy(update={table: getattr(site.collect, table)})
    try:
        named = registry.configured(alone, node, site.limits)
    except HeelerError as error:
        return [Check(f"collect.{table}", "failure", str(error))], []
    trials = await try_out(named, Context(datetime.now(UTC), site.zone, site.limits, fallback_node=node))
    return list(_judged(table, trials)), trials


def _judged(table: str, trials: Sequence[DryRun]) -> Iterator[Check]:
    name = f"collect.{table}"
    if table == "redfish_events":
        yield Check(name, "ok", "its token and certificate can be read; its port was not opened")
    elif read := [trial for trial in trials if not trial.problem]:
        records, skipped = sum(trial.records for trial in read), sum(trial.skipped for trial in read)
        detail = f"read {len(read):,} of {len(trials):,} (records: {records:,}, unusable: {skipped:,})"
        no_gpus = table in ("dcgm", "amd", "prometheus") and not all(trial.fields for trial in read)
        detail += "; no recent sample of any GPU came from one" if no_gpus else ""
        yield Check(name, "warning" if skipped or no_gpus else "ok", detail)
    yield from (Check(name, "failure", f"{one.target.name}: {one.problem}") for one in trials if one.problem)


def _blind_spots(trials: Sequence[DryRun], policy: Policy) -> Iterator[Check]:
    exported: dict[str, set[str]] = defaultdict(set)
    for trial in trials:
        for node, fields in trial.fields.items():
            exported[node] |= fields
    alike: dict[tuple[Vendor, tuple[MissingFields, ...]], list[str]] = defaultdict(list)
    for node, fields in sorted(exported.items()):
        vendor = next(
            (one for one in VENDORS.values() if any(name.startswith(one.field_prefixes) for name in fields)),
            NVIDIA,
        )
        alike[vendor, tuple(gaps(policy, fields, vendor))].append(node)
    for (vendor, found), nodes in alike.items():
        exporter = "DCGM" if vendor is NVIDIA else "the exporter"
        if not found:
            yield Check(
                "detectors", "ok", f"on {named_nodes(nodes)}, {exporter} has every field that they read"
            )
            continue
        names = {blind: ", ".join(g.detector for g in found if g.blind == blind) for blind in (True, False)}
        said = [
            f"{words} {names[b]}" for b, words in ((True, "nothing of"), (False, "only part of")) if names[b]
        ]
        missing = tuple(sorted({field for gap in found for field in gap.missing}))
        detail = f"on {named_nodes(nodes)}, {exporter} shows {'; and '.join(said)}. "
        detail += (
            "Give the exporter a counters file from deploy/dcgm-exporter, or add to its own:"
            if vendor is NVIDIA
            else "Have it export:"
        )
        yield Check("detectors", "warning", detail, missing)
