"""The options that many commands share."""

from pathlib import Path

import click

path = click.Path(path_type=Path, readable=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config = click.option(
    "--config", type=path, metavar="FILE", help="Settings. [default: ./heeler.toml, if there]"
)
url = click.option("--url", metavar="URL", help="The service. [default: the configured address]")
