"""The flags and arguments that many commands share."""

from pathlib import Path

import click

path = click.Path(path_type=Path, readable=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
config = click.option(
    "--config", type=path, metavar="FILE", help="Settings. [default: ./heeler.toml, if there]"
)
url = click.option("--url", metavar="URL", help="The service. [default: the configured address]")
paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
at = click.option("--at", metavar="TIME", help="The moment to judge. [default: the newest time in the input]")
node = click.option("--node", metavar="NAME", help="The node for input that names none.")
listen = click.option("--listen", metavar="HOST:PORT", help="The address. [default: 127.0.0.1:8470]")
details = click.option("--details", is_flag=True, help="Also show every option, assumption and sample line.")
format = click.option(
    "--format", metavar="NAME", help="Read every input in this format. [default: by its content]"
)
