"""Plain scientific charts. This places the marks; chart.html draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asmfw.arrays import Array
from asmfw.report.ticks import round_step, ticks
from asmfw.report.wording import number

# Okabe and Ito's colours, which differ for every kind of colour vision.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
GREY = "#8a929c"

_LETTER = 6.6  # The mean width of a letter, in the chart's units.
_LONGEST_NAME = 24


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


@dataclass
class Chart:
    """Add marks in the data's units, then call :meth:`placed`. What is not finite is left out."""

    title: str
    x_label: str
    y_label: str
    width: int = 400
    height: int = 300
    whole_x: bool = False
    whole_y: bool = False
    categories: Sequence[str] = ()
    """Names for y = 0, -1, -2 and so on, in place of numbers."""
    marks: list[dict[str, Any]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    numbers: list[list[Any]] = field(default_factory=list)
    """A header and rows, for a reader to save as CSV."""

    def line(self, x: ArrayLike, y: ArrayLike, colour: str = COLOURS[0], width: float = 2) -> None:
        self._add("line", x, y, colour=colour, width=width)

    def area(self, x: ArrayLike, y: ArrayLike, colour: str, opacity: float = 0.16) -> None:
        self._add("area", x, y, colour=colour, opacity=opacity)

    def band(self, x: Array, low: Array, high: Array, colour: str = COLOURS[0]) -> None:
        self.area(np.r_[x, x[::-1]], np.r_[low, high[::-1]], colour)

    def dots(
        self, x: ArrayLike, y: ArrayLike, colour: str = COLOURS[0], tips: Sequence[str] = ()
    ) -> None:
        self._add("dots", x, y, tips, colour=colour)

    def names(self, x: ArrayLike, y: ArrayLike, names: Sequence[str]) -> None:
        """Lettering beside points, clear of the dots and of each other."""
        self._add("names", x, y, names)

    def level(self, y: float, text: str = "", *, dashed: bool = False) -> None:
        """A line across the whole chart, with two short lines of text beside it."""
        self._add("level", [0], [y], text=text, dashed=dashed)

    def include(self, x: ArrayLike, y: ArrayLike) -> None:
        """Stretch the axes to reach these points."""
        self._add("nothing", x, y)

    def placed(self) -> dict[str, Any]:
        """Everything in the drawing's own units, for the template."""
        names = [_shortened(name) for name in self.categories]
        left = round(16 + _LETTER * max(map(len, names))) if names else 58
        lettered = any(mark["kind"] == "level" and mark["text"] for mark in self.marks)
        right = self.width - (58 if lettered else 14)
        legend, top = self._legend(left, right)
        bottom = self.height - 44
        x_low, x_high = _limits([it["points"][:, 0] for it in self.marks if it["kind"] != "level"])
        y_low, y_high = _limits([it["points"][:, 1] for it in self.marks])
        scale = np.array([(right - left) / (x_high - x_low), (top - bottom) / (y_high - y_low)])
        shift = (left, bottom) - scale * (x_low, y_low)
        x_ticks = _lettered(ticks(x_low, x_high, whole=self.whole_x))
        y_ticks = _lettered(ticks(y_low, y_high, whole=self.whole_y))
        y_ticks = [(-float(n), name) for n, name in enumerate(names)] or y_ticks
        marks = [it | {"points": (it["points"] * scale + shift).round(1)} for it in self.marks]
        marks.sort(key=lambda it: it["kind"] == "names")
        dots, named = (
            np.vstack([np.empty((0, 2)), *(it["points"] for it in marks if it["kind"] == kind)])
            for kind in ("dots", "names")
        )
        places = _Places((left, top, right, bottom), dots, named)
        for mark in marks:
            mark["points"] = mark["points"].tolist()
            if mark["kind"] == "names":
                mark["texts"] = [_shortened(text) for text in mark["texts"]]
                mark["places"] = list(map(places.take, mark["points"], mark["texts"]))
        crowd = len(dots)
        return vars(self) | {
            "marks": marks,
            "numbers": [list(map(_plain, row)) for row in self.numbers],
            "legend": legend,
            "frame": (left, top, right, bottom),
            "radius": 3.4 if crowd <= 100 else 2.6 if crowd <= 500 else 1.8,
            "x_ticks": [(round(it * scale[0] + shift[0], 1), text) for it, text in x_ticks],
            "y_ticks": [(round(it * scale[1] + shift[1], 1), text) for it, text in y_ticks],
        }

    def _add(
        self, kind: str, x: ArrayLike, y: ArrayLike, texts: Sequence[str] = (), **style: Any
    ) -> None:
        points = np.c_[np.asarray(x, dtype=float), np.asarray(y, dtype=float)]
        kept = np.flatnonzero(np.isfinite(points).all(axis=1))
        if len(kept):
            texts = [str(texts[n]) if len(texts) else "" for n in kept.tolist()]
            self.marks.append({"kind": kind, "points": points[kept], "texts": texts, **style})

    def _legend(self, left: int, right: int) -> tuple[list[tuple[int, float, str, str]], float]:
        """The entries in rows above the plot, and where the plot may then begin."""
        entries, x, y = [], float(left), 10.0
        for name, shade in self.legend.items():
            width = 28 + _LETTER * len(name := _shortened(name))
            if x + width > right + 14 and x > left:
                x, y = left, y + 16
            entries.append((round(x), y, name, shade))
            x += width
        return entries, y + 14 if entries else 12


def histogram(title: str, label: str, values: Array) -> Chart:
    chart = Chart(title, label, "Cases", height=230, whole_y=True)
    values = values[np.isfinite(values)]
    low, high = _limits([values], margin=0)
    step = round_step((high - low) / min(3 * math.sqrt(len(values)), 50))
    bins, counts = np.unique(np.floor(values / step), return_counts=True)
    for start, count in zip(bins, counts, strict=True):
        x = step * (start + np.array([0.04, 0.04, 0.96, 0.96]))
        chart.area(x, [0, count, count, 0], COLOURS[0], opacity=0.8)
    return chart


def _limits(parts: list[Array], margin: float = 0.05) -> tuple[float, float]:
    values = np.concatenate(parts) if parts else np.zeros(1)
    low, high = float(values.min()), float(values.max())
    if high - low <= 1e-9 * max(abs(low), abs(high), 1):
        return low - max(0.1 * abs(low), 0.5), high + max(0.1 * abs(high), 0.5)
    room = margin * (high - low)
    return low - room if low else 0.0, high + room


def _lettered(values: list[float]) -> list[tuple[float, str]]:
    step = values[1] - values[0] if len(values) > 1 else 1
    places = max(-math.floor(math.log10(step) + 1e-6), 0)
    return [(value, number(value, places)) for value in values]


def _shortened(text: str) -> str:
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def _plain(cell: Any) -> str | float | None:
    return cell if isinstance(cell, str) else float(cell) if np.isfinite(cell) else None


@dataclass
class _Places:
    """Finds room for names: above all off the named dots and each other, then off other dots."""

    frame: tuple[float, float, float, float]
    dots: Array
    named: Array
    taken: list[tuple[float, float, float]] = field(default_factory=list)

    def take(self, dot: Sequence[float], text: str) -> tuple[float, float, float]:
        """The middle of the name, and the x of its end that a line from the dot leads to."""
        (left, top, right, bottom), half = self.frame, _LETTER * len(text) / 2
        across = np.array([half + 9, -half - 9, half + 30, -half - 30, 0])
        x, y = (
            it.ravel() for it in np.meshgrid(dot[0] + across, dot[1] + 7.0 * np.arange(-16, 17))
        )
        x, y = x.clip(left + half + 2, right - half), y.clip(top + 6, bottom - 8)
        ends = np.clip(dot[0], x - half, x + half)

        def covered(points: Array, reach: Any, height: float) -> Array:
            near = np.abs(x[:, None] - points[:, 0]) < half + reach
            return (near & (np.abs(y[:, None] - points[:, 1]) < height)).sum(axis=1)

        taken = np.reshape(self.taken, (-1, 3))
        costs = 1e4 * (covered(self.named, 8, 13) + covered(taken, taken[:, 2] + 3, 13))
        costs += 25 * covered(self.dots, 4, 10) + np.hypot(ends - dot[0], 1.2 * (y - dot[1]))
        best = costs.argmin()
        self.taken.append((x[best], y[best], half))
        return round(float(x[best]), 1), round(float(y[best]), 1), round(float(ends[best]), 1)
