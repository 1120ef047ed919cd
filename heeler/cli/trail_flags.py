"""The flags of the commands that read an audit trail, and of those that write a document from it."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from heeler.cli.flags import as_json, config, path
from heeler.cli.inputs.audit_log import Place

output = click.option("-o", "--output", type=path, metavar="FILE", help="[default: standard output]")
WHERE = (
    "It reads EXPORT, a file from `heeler audit export`, or the place that an option names. With neither it "
    "asks the configured service or, if that is not running, reads its broker or data directory."
)


def reads_a_trail(command: Callable[..., None]) -> Callable[..., None]:
    @click.argument("export", type=path, required=False)
    @click.option("--data-dir", type=path, metavar="DIR", help="Read this data directory.")
    @click.option("--broker", metavar="kafka://HOST:PORT", help="Read this broker.")
    @click.option("--url", metavar="URL", help="Ask this running service.")
    @wraps(command)
    def placed(**options: Any) -> None:
        place = Place(*map(options.pop, ("export", "data_dir", "broker", "url")))
        command(place=place, **options)

    return placed


def writes_up(command: Callable[..., None]) -> Callable[..., None]:
    @output
    @click.option(
        "--format", type=click.Choice(["markdown", "html", "json"]), help="[default: by FILE's name]"
    )
    @as_json
    @config
    @wraps(command)
    def formatted(as_json: bool, format: str | None, **options: Any) -> None:
        command(format="json" if as_json else format, **options)

    return formatted
