"""Rows by key. A table knows which of them have changed, so that a runtime can store just those."""

from collections.abc import Callable, Hashable, ItemsView, Iterator, MutableMapping, ValuesView
from typing import Generic

from heeler.events.record import M


class Table(MutableMapping[str, M], Generic[M]):
    """It is read in the order of its keys, so that an owner acts alike whether or not it was restored."""

    def __init__(self, model: type[M]) -> None:
        self.indexes: list[Index[M]] = []
        self._model = model
        self._rows: dict[str, M] = {}
        self._changed: set[str] = set()
        self._grown = False
        self._before: dict[str, M | None] = {}  # each row that has changed since `begin`, as it was then

    def __getitem__(self, key: str) -> M:
        return self._rows[key]

    def get(self, key: str) -> M | None:  # type: ignore[override]
        return self._rows.get(key)

    def __setitem__(self, key: str, value: M) -> None:
        self._before.setdefault(key, self._rows.get(key))
        self._put(key, value)
        self._changed.add(key)

    def __delitem__(self, key: str) -> None:
        old = self._rows.pop(key)
        self._before.setdefault(key, old)
        for index in self.indexes:
            index.remove(key, old)
        self._changed.add(key)

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._in_order())

    def values(self) -> ValuesView[M]:
        return self._in_order().values()

    def items(self) -> ItemsView[str, M]:
        return self._in_order().items()

    def __len__(self) -> int:
        return len(self._rows)

    def drop(self, is_spent: Callable[[str, M], bool]) -> None:
        for key in [key for key, row in self.items() if is_spent(key, row)]:
            del self[key]

    def transform(self, change: Callable[[M], M]) -> None:
        for key, row in list(self.items()):
            if (changed := change(row)) is not row:
                self[key] = changed

    def begin(self) -> None:
        self._before.clear()

    def roll_back(self) -> bool:
        """Undo all changes since `begin`. False if there were none."""
        before = dict(self._before)
        for key, row in before.items():
            if row is None:
                self.pop(key, None)
            else:
                self[key] = row
        self.begin()
        return bool(before)

    def fill_from(self, other: "Table[M]") -> None:
        """Take another table's rows. No row is ever changed in place, so the two can share them."""
        self._rows = dict(other.items())
        for index, theirs in zip(self.indexes, other.indexes, strict=True):
            index.fill_from(theirs)

    def load(self, key: str, value: str) -> None:
        self._put(key, self._model.model_validate_json(value))

    def rows(self) -> list[tuple[str, str]]:
        return [(key, row.model_dump_json()) for key, row in self.items()]

    def take_changes(self) -> list[tuple[str, str | None]]:
        changed, self._changed = sorted(self._changed), set()
        return [(key, self._rows[key].model_dump_json() if key in self._rows else None) for key in changed]

    def _put(self, key: str, row: M) -> None:
        old, self._rows[key] = self._rows.get(key), row
        self._grown |= old is None
        for index in self.indexes:
            if old is not None:
                index.remove(key, old)
            index.add(key, row)

    def _in_order(self) -> dict[str, M]:
        if self._grown:
            self._rows, self._grown = {key: self._rows[key] for key in sorted(self._rows)}, False
        return self._rows


class Index(Generic[M]):
    """A table's rows, grouped by something that they have. The table keeps it up to date."""

    def __init__(self, table: Table[M], by: Callable[[M], Hashable]) -> None:
        self._by = by
        self._groups: dict[Hashable, dict[str, M]] = {}
        table.indexes.append(self)
        for key, row in table.items():
            self.add(key, row)

    def __getitem__(self, group: Hashable) -> list[M]:
        """The group's rows, in the table's order."""
        rows = self._groups.get(group)
        return [rows[key] for key in sorted(rows)] if rows else []

    def keys(self, group: Hashable) -> list[str]:
        return list(self._groups.get(group, ()))

    def fill_from(self, other: "Index[M]") -> None:
        self._groups = {group: dict(rows) for group, rows in other._groups.items()}

    def add(self, key: str, row: M) -> None:
        self._groups.setdefault(self._by(row), {})[key] = row

    def remove(self, key: str, row: M) -> None:
        group = self._by(row)
        del self._groups[group][key]
        if not self._groups[group]:
            del self._groups[group]
