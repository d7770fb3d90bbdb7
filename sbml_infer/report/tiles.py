"""Hundreds of small panels. Axes are slow to make and to draw, so all of these share one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sbml_infer.arrays import Floats
from sbml_infer.report import style

MOST_AXES = 36  # up to so many panels, each is an Axes that users can edit
WIDTH = 4 / 3 * style.PAGE
TICK, BELOW = 0.035, 0.24  # inches


@contextmanager
def small_multiples(
    titles: Sequence[str], width: float, height: float, with_y: bool = True
) -> Iterator[tuple[Figure, Sequence[Axes | Tile]]]:
    """A titled panel for each. Give each its scales and limits with `set`, and then draw on it."""
    wrapped = [style.label(title, int(14 * width)) for title in titles]
    if len(titles) <= MOST_AXES:
        figure, grid = style.grid(len(titles), width=width, height=height)
        for axes, title in zip(grid, wrapped, strict=True):
            axes.set_title(title)
            if not with_y:
                axes.set_yticks([])
                axes.spines["left"].set_visible(False)
        yield figure, grid
        return
    columns, left = int(WIDTH / width), 0.45 if with_y else 0.15
    sheet, tiles, top = _Sheet(), [], 0.0
    for first in range(0, len(titles), columns):
        row = wrapped[first : first + columns]
        top -= 0.08 + style.LINE * max(title.count("\n") + 1 for title in row)
        for i, title in enumerate(row):
            corner, size = (i * width + left, top - height + 0.4), (width - left - 0.15, height - 0.4)
            tiles.append(Tile(sheet, corner, size, with_y))
            sheet.texts.append((corner[0] + size[0] / 2, top + 0.05, title, {"ha": "center", "size": 7}))
        top -= height - 0.4 + BELOW
    figure, sheet.axes = style.panel(columns * width + 0.2, 0.6 - top)
    sheet.axes.set(xlim=(0, columns * width), ylim=(top, 0), xticks=[], yticks=[], frame_on=False)
    yield figure, tiles
    sheet.draw()


class _Sheet:
    """Gathers shapes by their look, in inches."""

    axes: Axes

    def __init__(self) -> None:
        self.shapes: dict[tuple[type, str, float], list[Floats]] = defaultdict(list)
        self.dots: dict[tuple[str, str], list[Floats]] = defaultdict(list)  # by marker and colour
        self.texts: list[tuple[float, float, str, dict[str, Any]]] = []

    def draw(self) -> None:
        for (kind, color, linewidth), shapes in self.shapes.items():
            self.axes.add_collection(kind(shapes, color=color, linewidth=linewidth, in_layout=False), False)
        for (marker, color), dots in self.dots.items():
            look: dict[str, Any] = (
                {"markersize": 2, "mew": 0} if marker == "o" else {"mfc": "none", "mew": 0.7}
            )
            self.axes.plot(*np.vstack(dots).T, marker, color=color, **look)
        for x, y, text, look in self.texts:
            self.axes.text(x, y, text, in_layout=False, **look)


class Tile:
    """Stands in for an Axes, with the few methods that such figures call."""

    def __init__(self, sheet: _Sheet, corner: Sequence[float], size: Sequence[float], with_y: bool) -> None:
        self._sheet, self._corner, self._size, self._with_y = sheet, np.array(corner), np.array(size), with_y

    def set(self, xlim: Any, ylim: Any, xscale: str = "linear", yscale: str = "linear") -> None:
        self._limits, self._logarithmic = (xlim, ylim), (xscale == "log", yscale == "log")
        frame = self._sheet.shapes[LineCollection, style.BLACK, 0.6]
        for axis in range(1 + self._with_y):
            along, outward = np.eye(2)[axis], -TICK * np.eye(2)[1 - axis]
            frame.append(np.array([self._corner, self._corner + along * self._size]))
            look = {"size": 6, "ha": ("center", "right")[axis], "va": ("top", "center")[axis]}
            for value in _ticks(self._limits[axis], self._logarithmic[axis]):
                foot = self._corner + along * self._size * self._share(axis, value)
                frame.append(np.array([foot, foot + outward]))
                x, y = foot + 1.6 * outward
                self._sheet.texts.append((x, y, style.plain_number(value), look))

    def plot(self, x: Any, y: Any, color: str, linewidth: float) -> None:
        self._sheet.shapes[LineCollection, color, linewidth].append(self._placed(x, y))

    def fill(self, x: Any, y: Any, color: str, linewidth: float) -> None:
        self._sheet.shapes[PolyCollection, color, linewidth].append(self._placed(x, y))

    def scatter(self, x: Any, y: Any, **_: Any) -> None:
        self.mark(x, y, "o", style.BLACK)

    def mark(self, x: Any, y: Any, marker: str, color: str) -> None:
        self._sheet.dots[marker, color].append(self._placed(x, y))

    def imshow(self, values: Floats, extent: Any, **look: Any) -> Any:
        (left, bottom), (right, top) = self._placed(extent[:2], extent[2:])
        return self._sheet.axes.imshow(values, extent=(left, right, bottom, top), in_layout=False, **look)

    def _share(self, axis: int, values: Any) -> Floats:
        scale = np.log if self._logarithmic[axis] else np.asarray
        low, high = scale(self._limits[axis])
        return np.clip((scale(values) - low) / (high - low), 0, 1)

    def _placed(self, x: Any, y: Any) -> Floats:
        return self._corner + self._size * np.column_stack([self._share(0, x), self._share(1, y)])


def _ticks(ends: Sequence[float], is_logarithmic: bool) -> list[float]:
    """The outermost round values within the limits."""
    low, high = ends
    if is_logarithmic:
        return [10.0 ** math.ceil(math.log10(low)), 10.0 ** math.floor(math.log10(high))]
    inside = [x for x in MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(low, high) if low <= x <= high]
    return sorted({*inside[:1], *inside[-1:]})


def limits(values: Floats, is_logarithmic: bool = False) -> tuple[float, float]:
    """A little beyond the values, and apart even where those are all the same."""
    scaled = np.log(values) if is_logarithmic else values
    finite = scaled[np.isfinite(scaled)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    margin = max(0.05 * (high - low), 1e-9 * abs(high)) if high > low else 0.05 * abs(high) or 1.0
    ends = np.array([low - margin, high + margin])
    return tuple((np.exp(ends) if is_logarithmic else ends).tolist())


def outline(heights: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """The corners of a histogram."""
    return edges.repeat(2), np.concatenate([[0], heights.repeat(2), [0]])
