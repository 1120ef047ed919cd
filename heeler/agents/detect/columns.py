"""A scrape's values for one field, and the loads at which they mean something."""

from collections.abc import Iterator

from heeler.events.facts import Scrape
from heeler.events.hardware import Gpu

WORKING = 50  # percent; below this a GPU may slow its link to save power
LOADED = 90  # percent; above this it should be at its full clock


def column(scrape: Scrape, field: str) -> Iterator[tuple[Gpu, float]]:
    pairs = zip(scrape.gpus, scrape.fields.get(field, ()), strict=False)
    return ((gpu, value) for gpu, value in pairs if value is not None)
