"""What the console needs to know to run a command as this service's operator would."""

import os
from pathlib import Path

from heeler.cli import settings
from heeler.cli.inputs.paths import read
from heeler.cli.render.json_output import warnings
from heeler.console.routes.tools import Installation
from heeler.events.signals import Delivery


def installation(loaded: settings.Settings, trail: str) -> Installation:
    """`trail` is the option that names the service's data directory or its broker."""
    config = loaded.file or Path(os.devnull)

    def read_files(folder: Path, options: dict[str, str]) -> tuple[list[Delivery], list[str]]:
        present = settings.load(config)
        taken = read([str(folder)], options.get("at"), options.get("node"), present)
        return taken.deliveries(present.site.limits), list(warnings(taken))

    return Installation(f"--config={config}", trail, read_files)
