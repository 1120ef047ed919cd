"""What a cloud has announced for a rented node."""

from typing import Annotated, Literal

from pydantic import Field

from heeler.events.record import Model, Name, Time

# `pause` takes seconds. After `maintenance` the node comes back. `retirement` is of its host.
NoticeKind = Literal["pause", "maintenance", "retirement", "preemption"]


class Notice(Model):
    id: Name
    kind: NoticeKind
    due: Time | None  # the earliest that it may happen; None if it has begun
    text: Annotated[str, Field(max_length=1000)]


class Notices(Model):
    """All that one source has for a node, so a notice that is missing is over."""

    type: Literal["notices"] = "notices"
    node: Name
    notices: Annotated[tuple[Notice, ...], Field(max_length=64)]
