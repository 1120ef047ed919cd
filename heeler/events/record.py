"""What all records have in common."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, StringConstraints

T = TypeVar("T")

MAX_RECORD_BYTES = 512 * 1024
MAX_INNER_BYTES = MAX_RECORD_BYTES - 16 * 1024  # of one that must still fit when an audit record wraps it
UNKNOWN = "unknown"


def in_utc(time: datetime, years: range = range(1900, 4000)) -> datetime:
    # Readers take fewer years than records do, which leaves room to add any duration that Heeler accepts.
    if time.year not in years or (time := time.astimezone(UTC)).year not in years:
        raise ValueError(f"the year {time.year} cannot be right")
    return time


Time = Annotated[AwareDatetime, AfterValidator(in_utc)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=253)]


class Model(BaseModel):
    """Immutable, and blind to fields that a later release adds."""

    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False, defer_build=True)


class StoredByAlias(Model):
    """A model with a field that is stored under another name, its alias."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Record(Model):
    version: Literal[1] = 1
    cluster: Name
    time: Time


M = TypeVar("M", bound=Model)


def amended(model: M, **changes: object) -> M:
    """The model with these changes, and the very same one if they change nothing."""
    return model if changes.items() <= vars(model).items() else model.model_copy(update=changes)


def digest(*parts: object) -> str:
    """An id that depends on nothing but `parts`."""
    return hashlib.blake2b("\x1f".join(map(str, parts)).encode(errors="replace"), digest_size=8).hexdigest()


def plain(text: str, most: int = 400) -> str:
    """Other people's text as one short line that cannot drive a terminal."""
    text = text.strip()
    if len(text) > most:
        text = text[: most - 3] + "..."
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def batches(items: Iterable[T], size: Callable[[T], int], most: int) -> Iterator[tuple[T, ...]]:
    """Split `items`, in order, into runs whose sizes add up to at most `most`."""
    batch: list[T] = []
    total = 0
    for item in items:
        added = size(item)
        if batch and total + added > most:
            yield tuple(batch)
            batch, total = [], 0
        batch.append(item)
        total += added
    if batch:
        yield tuple(batch)
