"""Two kinds of plot, as SVG that takes its ink from the page."""

from collections.abc import Callable, Iterator, Mapping
from html import escape
from math import ceil, floor, log10

from heeler.sim.results import Estimate

_LEFT, _RIGHT, _ROW, _TOP = 130, 440, 22, 34
_COLOURS = ("#3b7dd8", "#e8a33d", "#5bab7f")
_GOOD, _BAD, _UNSURE = "#2f9e6b", "#d9534f", "#8a8f98"

Format = Callable[[float], str]


class _Frame:
    """A row for each name, over one axis."""

    def __init__(self, title: str, names: list[str], low: float, high: float, written: Format) -> None:
        self._title, self._names, self._written = title, names, written
        rough = (high - low or abs(high) or 1) / 4
        unit = 10.0 ** floor(log10(rough))
        self._step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        self._first = floor(low / self._step)
        self._last = max(ceil(high / self._step), self._first + 1)

    def x(self, value: float) -> float:
        return _LEFT + (value / self._step - self._first) / (self._last - self._first) * (_RIGHT - _LEFT)

    def y(self, row: float) -> float:
        return _TOP + (row + 0.5) * _ROW

    def around(self, marks: list[str]) -> str:
        height = self.y(len(self._names)) + 20
        parts = [_text(0, 14, self._title, 'font-weight="600" font-size="13"'), *self._axis(), *marks]
        parts += (
            _text(_LEFT - 8, self.y(n) + 4, name, 'text-anchor="end"') for n, name in enumerate(self._names)
        )
        return (
            f'<svg viewBox="0 0 480 {height:.0f}" width="480" role="img" '
            'style="max-width:100%;vertical-align:top" font-size="11" fill="currentColor" '
            f'aria-label="{escape(self._title)}">{"".join(parts)}</svg>'
        )

    def _axis(self) -> Iterator[str]:
        bottom = self.y(len(self._names) - 0.5)
        for tick in range(self._first, self._last + 1):
            x, ink = self.x(tick * self._step), 0.15 if tick else 0.6
            yield f'<path d="M{x:.1f} {_TOP}V{bottom}" stroke="currentColor" opacity="{ink}"/>'
            yield _text(x, bottom + 14, self._written(tick * self._step), 'text-anchor="middle" opacity=".7"')


def intervals(title: str, rows: Mapping[str, Estimate], written: Format) -> str:
    """Plot some intervals. An interval wholly above zero is green, and one wholly below it is red."""
    spans = {
        n: (e.mean, e.mean) if e.low is None or e.high is None else (e.low, e.high) for n, e in rows.items()
    }
    ends = [end for span in spans.values() for end in span] + [0]
    frame, marks = _Frame(title, list(rows), min(ends), max(ends), written), []
    for row, (name, (low, high)) in enumerate(spans.items()):
        colour = _UNSURE if low == high else _GOOD if low > 0 else _BAD if high < 0 else _UNSURE
        y = frame.y(row)
        marks.append(
            f'<path d="M{frame.x(low):.1f} {y}H{frame.x(high):.1f}" stroke="{colour}" stroke-width="2"/>'
            f'<circle cx="{frame.x(rows[name].mean):.1f}" cy="{y}" r="4" fill="{colour}"/>'
        )
    return frame.around(marks)


def stacks(title: str, rows: Mapping[str, Mapping[str, float]], written: Format) -> str:
    frame = _Frame(title, list(rows), 0, max(sum(parts.values()) for parts in rows.values()), written)
    marks = []
    for row, parts in enumerate(rows.values()):
        start = 0.0
        for colour, value in zip(_COLOURS, parts.values(), strict=True):
            marks.append(
                _box(frame.x(start), frame.y(row) - 7, frame.x(start + value) - frame.x(start), 14, colour)
            )
            start += value
    for place, (colour, name) in enumerate(zip(_COLOURS, next(iter(rows.values())), strict=True)):
        marks += [_box(230 + place * 75, 6, 9, 9, colour), _text(243 + place * 75, 14, name)]
    return frame.around(marks)


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(text)}</text>'
