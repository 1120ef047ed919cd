"""`heeler dead-letters`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from heeler.cli import flags, settings
from heeler.cli.client.api import Client
from heeler.cli.render import json_output
from heeler.errors import HeelerError
from heeler.events.record import plain
from heeler.events.signals import DeadLetter


@click.command("dead-letters")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--retry", is_flag=True, help="Send them through again.")
@flags.as_json
@flags.url
@flags.config
def dead_letters(
    ids: Sequence[str], retry: bool, as_json: bool, url: str | None, config: Path | None
) -> None:
    """List the input that a running service could not use."""
    with closing(Client(url, settings.load(config).site)) as client:
        letters = [letter for letter in client.dead_letters() if not ids or letter.id in ids]
        if unknown := set(ids) - {letter.id for letter in letters}:
            raise HeelerError(f"there is no dead letter {min(unknown)!r}")
        if retry:
            _retry(letters, client, as_json)
        elif as_json:
            json_output.print_json(dead_letters=letters)
        else:
            for letter in letters:
                click.echo(
                    plain(
                        f"{letter.id}  {letter.time:%Y-%m-%d %H:%M:%S}  {letter.origin}: {letter.reason}",
                        2000,
                    )
                )
                if letter.content:
                    click.echo(f"    {plain(letter.content, 4096 if ids else 100)}")
            if not letters:
                click.echo("No dead letters.")


def _retry(letters: Sequence[DeadLetter], client: Client, as_json: bool) -> None:
    problems = {letter.id: client.retry(letter.id) for letter in letters}
    if as_json:
        json_output.print_json(retried=[{"id": id, "problem": problem} for id, problem in problems.items()])
    else:
        for id, problem in problems.items():
            click.echo(plain(f"{id}  {problem or 'went through'}", 2000))
    if failed := sum(map(bool, problems.values())):
        raise HeelerError(f"{failed} of {len(problems)} dead letters still cannot be used")
