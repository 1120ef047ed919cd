"""A write-up, in no format yet. All of it is plain text, which each renderer must keep plain."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from heeler.events.record import Model, plain

Words = Annotated[str, AfterValidator(lambda text: plain(text, 4000))]  # one line, with no control character


class Heading(Model):
    type: Literal["heading"] = "heading"
    text: Words


class Text(Model):
    type: Literal["text", "note"] = "text"  # a note is small print
    text: Words


class Facts(Model):
    type: Literal["facts"] = "facts"
    rows: tuple[tuple[Words, Words], ...]


class TableBlock(Model):
    type: Literal["table"] = "table"
    columns: tuple[Words, ...]
    numeric: tuple[bool, ...]
    rows: tuple[tuple[Words, ...], ...]


class Lines(Model):
    """Quoted from a log."""

    type: Literal["lines"] = "lines"
    lines: tuple[Words, ...]


Block = Heading | Text | Facts | TableBlock | Lines


class ReportDocument(Model):
    title: Words
    blocks: tuple[Annotated[Block, Field(discriminator="type")], ...]


def facts(rows: Mapping[str, str | None]) -> Facts:
    """Those with no value are left out."""
    return Facts(rows=tuple((name, value) for name, value in rows.items() if value))


def table(columns: str, rows: Iterable[Iterable[str]]) -> TableBlock:
    """A table. `columns` are apart by `|`, and one of numbers begins with `>`."""
    names = [name.strip() for name in columns.split("|")]
    return TableBlock(
        columns=tuple(name.removeprefix(">") for name in names),
        numeric=tuple(name.startswith(">") for name in names),
        rows=tuple(map(tuple, rows)),
    )


def note(text: str) -> Text:
    return Text(type="note", text=text)
