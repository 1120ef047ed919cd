"""`heeler init`."""

import json
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import click

from heeler.cli import flags
from heeler.cli.commands.init_proposals import proposals
from heeler.cli.settings import DEFAULT_FILE
from heeler.console.local_token import new_token, write_token
from heeler.errors import HeelerError


@click.command()
@click.option("--config", type=flags.path, metavar="FILE", help="The file to write. [default: ./heeler.toml]")
def init(config: Path | None) -> None:
    """Write a commented heeler.toml. It never overwrites one.

    It also proposes the sources that this machine's own files and programs show.
    """
    path = config or DEFAULT_FILE
    if path.exists():
        raise HeelerError(f"{path} is already there, and was left as it is")
    token = path.absolute().with_name(f"{path.stem}.token")
    example = files("heeler.cli").joinpath("example.toml").read_text()
    try:
        settings = example.replace('"heeler.token"', json.dumps(str(token), ensure_ascii=False)).encode()
        with suppress(FileExistsError):  # others may be using it
            write_token(token, new_token())
        with path.open("xb") as file:
            file.write(settings)
    except UnicodeEncodeError:
        raise HeelerError(f"cannot write {path}: the name of its folder is not UTF-8") from None
    except OSError as error:
        raise HeelerError(f"cannot write {path}: {error.strerror}") from None
    click.echo(
        f"Wrote {path}, in observe mode. An operator's token is in {token.name}.\n"
        "Uncomment what your site has, then run `heeler doctor`."
    )
    if found := list(proposals()):
        click.echo("\nTo collect what this machine shows, add:")
    for proposal in found:
        click.echo(f"\n# {proposal.found}\n{proposal.settings}")
