"""Where text for people is printed."""

import os

from rich.console import Console


def console(widest: int) -> Console:
    """A file or a pipe gets the full width. The console's Tools page gives its own in $HEELER_COLUMNS."""
    made = Console(markup=False, emoji=False, highlight=False)
    available = made.width if made.is_terminal else int(os.environ.get("HEELER_COLUMNS", widest))
    made.width = min(available, widest)
    return made
