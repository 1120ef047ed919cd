"""The log of a command that keeps running."""

import logging
import os


def configure() -> None:
    """The libraries log a traceback for each dropped connection, so only Heeler's own lines are shown."""
    debug = bool(os.environ.get("HEELER_DEBUG"))
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    if not debug:
        handler.addFilter(logging.Filter("heeler"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("heeler").setLevel(logging.DEBUG if debug else logging.INFO)
