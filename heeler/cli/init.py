"""`heeler init`."""

from importlib.resources import files
from pathlib import Path

import click

from heeler.cli.settings import DEFAULT_FILE
from heeler.errors import HeelerError


def init(config: Path | None) -> None:
    path = config or DEFAULT_FILE
    try:
        with path.open("xb") as file:
            file.write(files(__package__).joinpath("example.toml").read_bytes())
    except FileExistsError:
        raise HeelerError(f"{path} is already there, and was left as it is") from None
    except OSError as error:
        raise HeelerError(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"Wrote {path}, in observe mode. Uncomment what your site has, then run `heeler doctor`.")
