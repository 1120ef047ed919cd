"""A month's report, for the CFO and for one tenant."""

from collections.abc import Iterator

from heeler.views.fleet_report import FleetReport
from heeler.views.render.document import Block, Heading, Lines, ReportDocument, Text, facts, note, table
from heeler.views.tenant_report import Downtime, Episode, TenantReport
from heeler.views.writeups.figures import KINDS, amount, amounts, by_ledger, moment, period
from heeler.wording import apportioned, listed, named_jobs, usd

_SIDES = {"hardware": "Hardware and facility", "application": "Your application", "unknown": "Not determined"}


def for_the_cfo(report: FleetReport) -> ReportDocument:
    share, hours = report.productive_share, report.gpu_hours
    of_what = "the GPU-hours that Heeler saw" if hours.unknown else "installed GPU-hours"
    unseen = (
        f"{hours.unknown / hours.installed:.1%} of GPU-hours, in which Heeler heard nothing"
        if hours.unknown
        else None
    )
    earlier = (
        f". {report.began_earlier:,} began before this month, and their reviews have what was lost then."
    )
    summary = {
        "Covers": period(report.start, report.end),
        "Unknown": unseen,
        "Productive": "Unknown: no job was reported" if share is None else f"{share:.1%} of {of_what}",
        "Measured losses": _measured_losses(report),
        "Incidents": f"{report.incidents:,}{earlier if report.began_earlier else ''}",
        "Mode": ", then ".join(report.modes),
    }
    blocks = (facts(summary), *_hours(report), *_losses(report), *_claims(report), *_savings(report))
    return ReportDocument(title=f"Cluster {report.cluster}, {report.start:%B %Y}", blocks=blocks)


def _measured_losses(report: FleetReport) -> str:
    total, share = usd(report.losses.total_usd), report.measured_share
    if report.gpu_hours.unknown >= report.gpu_hours.installed > 0:
        return "Unknown"
    if share is None or share == 1:
        return f"At least {total}" if report.gpu_hours.unknown else total
    return f"At least {total}. Step times, which show slowdowns, cover {share:.0%} of jobs' GPU-hours."


def _hours(report: FleetReport) -> Iterator[Block]:
    hours = report.gpu_hours
    rows = {
        "Productive": hours.productive,
        "Lost by jobs": hours.lost_by_jobs,
        "Out of service": hours.out_of_service,
        "Idle, spares included": hours.idle,
        **({"Unknown": hours.unknown} if hours.unknown else {}),
    }
    if hours.installed:
        yield Heading(text="Where the GPU-hours went")
        parts = list(rows.values())
        shares = (f"{share / 10_000:.2%}" for share in (*apportioned(10_000, parts), 10_000))
        yield table(
            "Use | >GPU-hours | >Share", zip((*rows, "Installed"), amounts(parts), shares, strict=True)
        )
        yield note(
            "A GPU is productive while a job holds it and loses nothing to a fault, however busy it is."
        )


def _losses(report: FleetReport) -> Iterator[Block]:
    yield Heading(text="Measured losses")
    if not report.by_kind:
        yield Text(text="None that Heeler saw." if report.gpu_hours.unknown else "None.")
        return
    yield note(
        "Lost job time is work that jobs lost or did slowly. Idle hardware and parts is nodes out of "
        "service, and the parts that were replaced. Labour is people's time."
    )
    yield by_ledger("Cause", ((one.name, one) for one in report.by_cause))
    yield by_ledger("Model", ((one.name, one) for one in report.by_model))
    yield by_ledger("Loss", ((KINDS.get(one.name, one.name), one) for one in report.by_kind))
    yield note(
        f"{usd(report.assumed_usd)} of the total rests on jobs' hints or the policy's figures: "
        "restart times, labour, parts, and checkpoints and slowdowns that no job reported."
    )
    if report.costliest:
        rows = ((one.id, moment(one.opened_at), one.title, usd(one.usd)) for one in report.costliest)
        yield table("Costliest incidents | Opened | Cause | >Lost", rows)


def _claims(report: FleetReport) -> Iterator[Block]:
    if report.claims:
        yield Heading(text="Downtime to claim from providers")
        rows = (
            (
                one.node,
                one.instance,
                one.cause,
                moment(one.start),
                moment(one.end),
                amount(one.hours),
                usd(one.usd),
            )
            for one in report.claims
        )
        yield table("Node | Instance | Cause | From | To | >Hours | >At your price", rows)


def _savings(report: FleetReport) -> Iterator[Block]:
    yield Heading(text="Modelled savings")
    if report.modes == ("observe",) and not any(one.incidents for one in report.savings):
        yield Text(text="None. Heeler only observed, and observing saves nothing.")
        return
    rows = ((one.baseline.capitalize(), f"{one.incidents:,}", usd(one.usd)) for one in report.savings)
    yield table("Against the baseline of | >Decisions that differ | >Saving", rows)
    yield note(
        "These are Heeler's own expected costs when it decided, and are not measured. Do not add them to "
        "each other or to the losses. A plan that was only observed, or was rejected, saves nothing."
    )


def for_a_tenant(report: TenantReport) -> ReportDocument:
    down = sum(one.down_gpu_hours for one in report.downtime)
    degraded = sum(one.degraded_gpu_hours for one in report.downtime)
    assumed = sum(one.assumed_gpu_hours for one in report.downtime)
    summary = {
        "Covers": period(report.start, report.end),
        "Held": f"{amount(report.held_gpu_hours)} GPU-hours",
        "Jobs": f"{report.jobs:,}",
        "Down": f"{amount(down)} GPU-hours",
        "Degraded": f"{amount(degraded)} GPU-hours",
    }
    blocks = (
        facts(summary),
        Heading(text="GPU-hours by cause"),
        table(
            "Cause | >Down | >Degraded | >Lost while degraded",
            ([_SIDES[one.side], *_figures(one)] for one in report.downtime),
        ),
        note(
            "Down is work since the last checkpoint, time hung, the wait to start again, and the restart. "
            f"{amount(assumed)} of the GPU-hours lost rest on your jobs' hints, or on defaults."
        ),
        *([Heading(text="Incidents")] if report.episodes else []),
        *(block for episode in report.episodes for block in _episode(episode)),
        *_gaps(report),
    )
    return ReportDocument(title=f"{report.tenant}, {report.start:%B %Y}", blocks=blocks)


def _figures(downtime: Downtime) -> list[str]:
    return [
        amount(downtime.down_gpu_hours),
        amount(downtime.degraded_gpu_hours),
        amount(downtime.slowed_gpu_hours),
    ]


def _episode(episode: Episode) -> Iterator[Block]:
    downtime = episode.downtime
    hours = {"down": downtime.down_gpu_hours, "degraded": downtime.degraded_gpu_hours}
    cost = listed([f"{amount(n)} GPU-hours {name}" for name, n in hours.items() if n]) or "no loss was seen"
    about = ", ".join(filter(None, [episode.incident, _SIDES[downtime.side].lower()]))
    yield Text(text=f"{moment(episode.time)}, {named_jobs(episode.jobs)}: {episode.cause} ({about}); {cost}.")
    if episode.evidence:
        lines = (
            f"{one.time:%H:%M:%S} {one.node or 'job'} {one.source}: {one.text or one.title}"
            for one in episode.evidence
        )
        yield Lines(lines=tuple(lines))


def _gaps(report: TenantReport) -> Iterator[Block]:
    yield Heading(text="Gaps in telemetry")
    if not report.gaps:
        yield Text(text="None: some source reported on each of your nodes throughout.")
        return
    yield Text(
        text=f"For {amount(report.unwatched_gpu_hours)} of your GPU-hours no source is known to have "
        "watched the node, so a fault could have gone unseen. The largest gaps:"
    )
    rows = (
        (gap.job, gap.nodes, moment(gap.start), moment(gap.end), amount(gap.gpu_hours)) for gap in report.gaps
    )
    yield table("Job | Nodes | From | To | >GPU-hours", rows)
