"""Where text for people is printed."""

import os

from rich.console import Console


def console(widest: int) -> Console:
    """A file or a pipe gets the full width, unless $COLUMNS gives one."""
    made = Console(markup=False, emoji=False, highlight=False)
    made.width = min(made.width, widest) if made.is_terminal or "COLUMNS" in os.environ else widest
    return made
