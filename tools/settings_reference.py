"""Write the tables of docs/configuration.md from the settings' classes and from defaults.toml.

A key's meaning is the comment on its field, or on its line of defaults.toml.
"""

import inspect
import json
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from types import UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from heeler.cli.settings import Site
from heeler.connectors.settings import NamedProgram, Program
from heeler.policies.catalogue import Fault, Rate, Repeated, Subcodes
from heeler.policies.execution import ExternalAutomation, ModeRule, NodePool, Window
from heeler.policies.rules.rule import Rule
from heeler.settings.limits import MIB
from heeler.settings.section import Section
from heeler.settings.servers import Secret

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "configuration.md"
MARKER = "<!-- `make schemas` writes the rest of this page. -->\n"

_HEAD = "\n| Key | Default | Meaning |\n|---|---|---|"
_VALUES = (Secret, Program, NamedProgram, Rate, Repeated, Subcodes)  # these are written as a key's value
_POLICY_TABLES: dict[str, type[Section]] = {
    "[[modes]]": ModeRule,
    "[pools.NAME]": NodePool,
    "[[maintenance]]": Window,
    "[owners.NAME]": ExternalAutomation,
    "[faults.NAME]": Fault,
    "[rules.NAME]": Rule,
}


def page() -> str:
    lines = ["", "## The site", *_tables(Site, ""), "", "## Policy", *_defaults()]
    for title, section in _POLICY_TABLES.items():
        lines += ["", f"### `{title}`", _HEAD, *_rows(section)]
    lines += ["", "## A command", _HEAD, *_rows(NamedProgram)]
    return PAGE.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"


def _tables(section: type[Section], prefix: str) -> Iterator[str]:
    yield from (_HEAD, *_rows(section))
    for name, field in section.model_fields.items():
        if inner := _table_of(field):
            is_list = get_origin(field.annotation) is tuple
            yield from ("", f"### `[[{prefix}{name}]]`" if is_list else f"### `[{prefix}{name}]`")
            yield from _tables(inner, f"{prefix}{name}.")


def _rows(section: type[Section]) -> Iterator[str]:
    for name, field in section.model_fields.items():
        if _table_of(field) is None:
            choices = ", ".join(f"`{value}`" for value in _leaves(field.annotation) if isinstance(value, str))
            meaning = ". ".join(
                filter(None, (_sentence(_comment(section, name)), choices and f"Among {choices}"))
            )
            default = (
                "required" if field.is_required() else _shown(field.get_default(call_default_factory=True))
            )
            yield f"| `{name}` | {default} | {meaning} |"


def _table_of(field: FieldInfo) -> type[Section] | None:
    classes = (one for one in _leaves(field.annotation) if isinstance(one, type))
    return next((one for one in classes if issubclass(one, Section) and one not in _VALUES), None)


def _leaves(annotation: object) -> list[object]:
    """The types and the literal values that a field can have."""
    if get_origin(annotation) in (Union, UnionType, Annotated, Literal, tuple, frozenset):
        inner = get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)
        return [leaf for one in inner for leaf in _leaves(one)]
    return [annotation]


def _comment(section: type[Section], name: str) -> str:
    """The comment after a field, or on the lines above it."""
    owner = next(one for one in section.__mro__ if name in inspect.get_annotations(one))
    found = re.search(rf"((?:    #.*\n)*)    {name}: .*?(?:  # (.*))?\n", inspect.getsource(owner))
    if not found or not (comment := found[2] or re.sub(r"\s*#\s*", " ", found[1]).strip()):
        raise ValueError(f"{owner.__name__}.{name} needs a comment that says what it means")
    return comment


def _shown(value: object) -> str:
    if isinstance(value, timedelta):
        seconds = int(value.total_seconds())
        unit, size = next(
            one for one in zip("dhms", (86400, 3600, 60, 1), strict=True) if seconds % one[1] == 0
        )
        return f'`"{seconds // size}{unit}"`' if seconds else ""
    if type(value) is int:
        return f"{value // MIB:,} MiB" if value and value % MIB == 0 else f"{value:,}"
    if value in (None, (), {}):
        return ""
    return f"`{json.dumps(sorted(value) if isinstance(value, frozenset) else value, default=str)}`"


def _defaults() -> Iterator[str]:
    """A table for each top-level table of defaults.toml, after the comment that is above it."""
    text = (ROOT / "heeler" / "policies" / "defaults.toml").read_text()
    table, inner, above = "", "", list[str]()
    yield _HEAD
    for line in text.partition("\n\n")[2].splitlines():
        if line.startswith("#"):
            above.append(line.removeprefix("# "))
        elif header := re.match(r"\[(\w+)\.?(.*?)\]", line):
            note, inner, above = " ".join(above), header[2], []
            if header[1] != table:
                table = header[1]
                yield from ("", f"### `[{table}]`", *(("", note) if note else ()), _HEAD)
            elif note:
                yield f"| `{inner}` | | {_sentence(note)} |"
        elif row := re.fullmatch(r"(\w+) = (.*?)(?: +# (.*))?", line):
            key, value = ".".join(filter(None, (inner, row[1]))), row[2].replace("|", r"\|")
            yield f"| `{key}` | `{value}` | {_sentence(row[3] or '')} |"


def _sentence(comment: str) -> str:
    return comment[:1].upper() + comment[1:].removesuffix(".")


if __name__ == "__main__":
    PAGE.write_text(page())
