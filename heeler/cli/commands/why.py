"""`heeler why`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import click

from heeler import wording
from heeler.cli import flags, settings
from heeler.events.record import plain
from heeler.views import why as why_view
from heeler.views.why import Why

_DO_NOT_RETRY = 3  # 1 and 2 are taken: Heeler itself failed, or was called wrongly
_OUTCOMES = {
    "running": "is running",
    "slow": "has slowed down",
    "cancelled": "was cancelled",
    "timed_out": "ran out of time",
    "preempted": "was preempted",
    "unknown": "has no known outcome",
}


@click.command()
@click.argument("job")
@click.argument("paths", metavar="[PATH...]", nargs=-1)
@flags.as_json
@click.option(
    "--retry", "only_retry", is_flag=True, help="Print nothing. Exit 0 if a retry may help, and 3 if not."
)
@flags.at
@flags.url
@flags.config
def why(
    job: str,
    paths: Sequence[str],
    as_json: bool,
    only_retry: bool,
    at: str | None,
    url: str | None,
    config: Path | None,
) -> None:
    """Say why a job failed or hung, and whether to run it again.

    Each PATH is read as triage reads it, and output that names no job is taken to be this job's. With no
    PATH, the running service is asked.
    """
    job = plain(job, 253)
    if not job:
        raise click.UsageError("JOB is empty.")
    if (url if paths else at) is not None:
        raise click.UsageError("--url is for a service, and --at for files: give one or the other.")
    answer = _from_files(job, paths, at, config) if paths else _from_service(job, url, config)
    if as_json:
        click.echo(answer.model_dump_json(indent=2))
    elif not only_retry:
        _show(answer)
    if only_retry and not answer.retry:
        raise SystemExit(_DO_NOT_RETRY)


def _from_files(job: str, paths: Sequence[str], at: str | None, config: Path | None) -> Why:
    from heeler.cli.inputs.paths import read
    from heeler.cli.render import json_output
    from heeler.streams.offline import conclude

    loaded = settings.load(config, mode="observe")
    taken = read(paths, at, None, loaded, job=job)
    conclusions = conclude(taken.signals(), loaded.site.cluster, loaded.policy, taken.at)
    json_output.warn_of_problems(taken)
    taken.require_something()
    owner = conclusions.owner
    return why_view.why(
        job, conclusions.incidents, owner.job_ending(job), owner.fleet, loaded.policy, taken.at
    )


def _from_service(job: str, url: str | None, config: Path | None) -> Why:
    from heeler.cli.client.api import Client

    with closing(Client(url, settings.load(config).site)) as client:
        return Why.model_validate(client.get(f"/v1/jobs/{quote(job, safe='')}"))


def _show(answer: Why) -> None:
    cause = answer.cause
    click.echo(
        f"Job {answer.job} {_OUTCOMES.get(answer.outcome, answer.outcome)}. {plain(cause.summary, 1000)}"
    )
    where = [wording.named_ranks(cause.ranks)] if cause.ranks else []
    where += [f"GPU {', '.join(cause.gpus)}"] if 0 < len(cause.gpus) <= 2 else []
    where += [wording.named_nodes(cause.nodes)] if cause.nodes else []
    is_explained = answer.incident is not None
    rows = {
        "Began on": ", on ".join(where),
        "Cause": f"{cause.kind}; its origin is {cause.origin}" if is_explained else "",
        "Retry": ("yes" if answer.retry else "no")
        if is_explained and answer.outcome in ("crashed", "hung")
        else "",
        "Advice": answer.advice,
        "Lost": "" if answer.lost_usd is None else wording.usd(answer.lost_usd),
        "Incident": answer.incident,
    }
    lines = [f"  {title:<9} {plain(text, 1000)}" for title, text in rows.items() if text]
    for number, one in enumerate(answer.evidence):
        place = one.path if one.line is None else f"{one.path}:{one.line}"
        lines.append(f"  {'' if number else 'Evidence':<9} {plain(place)}: {plain(one.text, 300)}")
    if lines:
        click.echo("\n" + "\n".join(lines))
