"""One look for all figures: journal sizes, colour-blind safe, and free of pyplot's global state."""

import io
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FixedLocator, LogFormatterMathtext, LogFormatterSciNotation, ScalarFormatter
from matplotlib.transforms import Bbox, ScaledTranslation

from sbml_infer.arrays import Floats

# Okabe and Ito's palette, with its pale yellow last.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
BLUE, RED, GREEN, _, _, SKY, BLACK, _ = COLORS
GREY = "#808080"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
COLUMN, PAGE = 3.5, 7.2  # a journal's widths, in inches
LETTER, LINE = 0.058, 0.125  # the usual width and the height of small text, in inches

_STYLE: dict[Any, Any] = {
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.labelsize": 8,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # placing titles by measuring each axis takes longer than all the drawing
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.labelsize": 8,
    "figure.titlesize": 9,
    "font.size": 8,
    "image.cmap": SEQUENTIAL,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # labels stay editable text
    "svg.hashsalt": "sbml-infer",
    "text.parse_math": False,  # a user's "$" is a dollar sign
    "text.usetex": False,
    **{f"{axis}tick.labelsize": 7 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    **{f"{axis}tick.minor.size": 1.5 for axis in "xy"},
}
_LEGEND: dict[str, Any] = {
    "borderaxespad": 0.2,
    "borderpad": 0,
    "columnspacing": 1,
    "handlelength": 1.5,
    "handletextpad": 0.5,
    "labelspacing": 0.25,
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def styled() -> AbstractContextManager[None]:
    """The style, for the length of a `with` block. Functions marked `@plot` already run in one."""
    return matplotlib.rc_context(_STYLE)


def figure(width: float = COLUMN, height: float = 2.6) -> Figure:
    """An empty figure that lays itself out. Its `savefig` writes PDF, SVG or PNG by the file's ending."""
    return _StyledFigure(figsize=(width, height), dpi=120, layout="constrained")


def panel(width: float = COLUMN, height: float = 2.6) -> tuple[Figure, Axes]:
    sheet = figure(width, height)
    return sheet, sheet.add_subplot()


def grid(
    count: int, columns: int | None = None, width: float = 1.8, height: float = 1.5, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`count` panels, row by row, each `width` by `height` inches: the figure grows, panels never shrink."""
    columns = columns or (count if count <= 3 else min(math.ceil(math.sqrt(count)), 4 if count <= 32 else 6))
    rows = math.ceil(count / columns)
    growth = max(1.0, COLUMN / (columns * width))
    sheet = figure(columns * width * growth, rows * height * growth + 0.3)
    panels = list(
        sheet.subplots(rows, columns, squeeze=False, subplot_kw={"axes_class": _Panel}, **shared).flat
    )
    for unused in panels[count:]:
        unused.remove()
    for i, axes in enumerate(panels[:count]):
        axes.locator_params(nbins=4)
        axes.inches, axes.row = width * growth, i // columns
    return sheet, panels[:count]


def caution(sheet: Figure, converged: bool) -> Figure:
    """Heads a figure with what its reader must not miss."""
    if not converged:
        sheet.suptitle("NOT CONVERGED", color=RED)
    return sheet


def time_label(unit: str) -> str:
    return f"time ({unit})" if unit else "time"


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def label(text: object, width: int = 22, lines: int = 5) -> str:
    """A user's name, wrapped. Past `lines` it loses its middle: names often differ at the end."""
    name, room = str(text), width * lines
    if len(name) > room:
        name = f"{name[: room // 2]}…{name[-(room - room // 2 - 1) :]}"
    wrapped = [line.rstrip() for line in re.findall(rf".{{1,{width}}}(?:$|(?<=[ _,]))|.{{{width}}}", name)]
    return "\n".join(
        wrapped if len(wrapped) <= lines else (name[i : i + width] for i in range(0, len(name), width))
    )


def room(names: Iterable[object]) -> float:
    """The inches that the longest of these takes as a tick label or in a legend."""
    return LETTER * min(max((len(x) for name in names for x in str(name).splitlines()), default=0), 100)


def plain_number(x: float) -> str:
    """A tick's label, without mathtext."""
    if x == 0 or 1e-2 <= abs(x) < 1e4:
        return f"{x + 0:.6g}".replace("-", "\N{MINUS SIGN}")
    mantissa, exponent = f"{x:.4e}".split("e")
    factor = {1.0: "", -1.0: "-"}.get(float(mantissa), f"{float(mantissa):g}\N{MULTIPLICATION SIGN}")
    return factor.replace("-", "\N{MINUS SIGN}") + "10" + str(int(exponent)).translate(_SUPERSCRIPTS)


def is_wide(values: Floats) -> bool:
    """Whether they span enough for a logarithmic axis."""
    return bool(values.min() >= 0 and values.max() > 50 * values[values > 0].min(initial=np.inf))


def logarithmic_doses(axes: Axes, doses: Floats) -> None:
    """A dose of 0 keeps its place, a short linear stretch left of the others."""
    if not len(positive := doses[doses > 0]) or doses.min() < 0:
        return
    low, high = math.floor(math.log10(positive.min())), math.ceil(math.log10(positive.max()))
    if doses.min() > 0:
        axes.set_xscale("log")
        axes.locator_params(axis="x", numticks=5)
        return
    stride = math.ceil((high - low + 1) / 5)
    axes.set_xscale("symlog", linthresh=10.0**low, linscale=0.7 * stride)
    ticks = [0.0, *(10.0**power for power in range(low, high + 1, stride) if 10.0**power <= 2 * doses.max())]
    axes.set_xticks(ticks, map(plain_number, ticks))
    axes.set_xlim(-0.25 * 10.0**low, doses.max() * 1.4**stride)


def name_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Names x = 0, 1, ... of a grid's panel: level where they fit, and else upright."""
    assert isinstance(axes, _Panel)
    width = int(0.8 * (axes.inches - 0.6) / len(names) / LETTER)
    is_level = all(len(name) <= 3 * width and max(map(len, name.split(" "))) <= width for name in names)
    texts = [label(name, width if is_level else 22 if len(names) <= 4 else 100) for name in names]
    axes.set_xticks(range(len(names)), texts, rotation=0 if is_level else 90)
    axes.set_xlim(-0.6, len(names) - 0.4)
    axes.claim_below(LINE * max(text.count("\n") for text in texts) if is_level else room(texts) - 0.1)


def legend(sheet: Figure, entries: Mapping[str, Artist], side: str = "lower") -> None:
    """Outside the panels. The figure grows by it."""
    texts, columns, lines = _legend_shape(entries, sheet.get_figwidth() - 0.2)
    place: Any = f"outside {side} center"
    sheet.legend(entries.values(), texts, loc=place, ncols=columns, **_LEGEND)
    sheet.set_figheight(sheet.get_figheight() + LINE * lines)


def legend_below(axes: Axes, entries: Mapping[str, Artist]) -> None:
    """Under a grid's panel, where it covers no data. The figure grows by it."""
    assert isinstance(axes, _Panel)
    texts, columns, lines = _legend_shape(entries, axes.inches - 0.15)
    drop = 0.22 + 0.14 * max(len(axes.get_xlabel().splitlines()), 1) + axes.below
    shift = ScaledTranslation(-0.25, -drop, axes.figure.dpi_scale_trans)
    place: dict[str, Any] = {"bbox_to_anchor": (0.5, 0), "bbox_transform": axes.transAxes + shift}
    axes.legend(entries.values(), texts, loc="upper center", ncols=columns, **place, **_LEGEND)
    axes.claim_below(axes.below + LINE * lines + 0.05)


def _legend_shape(names: Collection[str], inches: float) -> tuple[list[str], int, int]:
    """The wrapped names, the columns that fit, and the lines that they then take."""
    texts = [label(name, int((inches - 0.3) / LETTER)) for name in names]
    if sum(room([text]) + 0.4 for text in texts) <= inches:
        return texts, len(texts), 1
    columns = int(np.clip(inches / (room(texts) + 0.35), 1, len(texts)))
    heights = np.array_split([text.count("\n") + 1 for text in texts], columns)
    return texts, columns, int(max(map(sum, heights)))


class _Panel(Axes):
    """Claims fixed margins. Measuring every tick label of a grid takes longer than drawing it."""

    inches = COLUMN  # its width, with its margins
    row = 0  # of its grid
    below = 0.0  # the inches that it needs beyond one line of ticks and a label

    def claim_below(self, inches: float) -> None:
        """The figure grows, unless another panel of the row has made it do so."""
        sheet = self.get_figure(root=True)
        assert sheet is not None
        before = max(x.below for x in sheet.axes if isinstance(x, _Panel) and x.row == self.row)
        self.below = inches
        sheet.set_figheight(sheet.get_figheight() + max(inches - before, 0))

    def draw(self, renderer: Any) -> None:
        """Each axis moves one tick along. Making an object for each tick takes longer than all the rest."""
        shown = [axis for axis in (self.xaxis, self.yaxis) if axis.get_visible() and self.axison]
        for axis in shown:
            axis.set_visible(False)
        try:
            super().draw(renderer)
        finally:
            for axis in shown:
                axis.set_visible(True)
        for axis in shown:
            self._draw_axis(axis, renderer)

    def _draw_axis(self, axis: Axis, renderer: Any) -> None:
        """A number that would touch another is left out."""
        (low, high), is_y = sorted(axis.get_view_interval()), axis is self.yaxis
        edge, taken = self.bbox.p0[1 - is_y], list[Bbox]()
        are_names = isinstance(axis.major.locator, FixedLocator)
        for ticker, places, ticks in (
            (axis.major, axis.get_majorticklocs(), axis.get_major_ticks),
            (axis.minor, axis.get_minorticklocs(), axis.get_minor_ticks),
        ):
            for place, text in zip(places, ticker.formatter.format_ticks([*places]), strict=True):  # type: ignore[union-attr]
                if not low - 1e-9 * abs(low) <= place <= high + 1e-9 * abs(high):
                    continue
                [tick] = ticks(1)
                tick.update_position(place)
                tick.label1.set_text(text)
                if text and tick.label1.get_visible():
                    box = tick.label1.get_window_extent(renderer)
                    if not are_names and any(
                        map(box.padded(renderer.points_to_pixels(3), 0).overlaps, taken)
                    ):
                        tick.label1.set_text("")
                    else:
                        taken.append(box)
                        edge = min(edge, box.p0[1 - is_y])
                tick.draw(renderer)
        edge -= renderer.points_to_pixels(axis.labelpad)
        axis.label.set_position((edge, 0.5) if is_y else (0.5, edge))
        axis.label.draw(renderer)

    def get_tightbbox(self, *_: Any, **__: Any) -> Bbox:
        title = 0.14 * len(self.get_title().splitlines())
        left = (0.42 if self.get_yscale() == "log" or _is_plain(self.get_ylim()) else 0.6) * (
            len(self.get_yticks()) > 0 and self.yaxis.majorTicks[0].label1.get_visible()
        ) + 0.15 * len(self.get_ylabel().splitlines())
        below = 0.2 + 0.15 * len(self.get_xlabel().splitlines()) + self.below
        margins = np.array([[-max(left, 0.1), -below], [0.15, title + 0.06]]) * self.figure.dpi
        return Bbox(self.bbox.get_points() + margins)


class _WholeFormatter(ScalarFormatter):
    """Each tick carries its own power of ten. A shared one would stand where the title does."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = self.axis.get_view_interval()  # type: ignore[union-attr]
        if _is_plain((low, high)):
            return super().__call__(x, pos)
        return plain_number(x if abs(x) > 1e-9 * abs(high - low) else 0.0)

    def get_offset(self) -> str:
        return ""


def _is_plain(limits: Sequence[float]) -> bool:
    return 1e-2 <= max(map(abs, limits)) < 1e5


class _PlainLogFormatter(LogFormatterSciNotation):
    """Matplotlib's choice of which ticks to label, written without mathtext."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return plain_number(x) if super().__call__(x, pos) else ""


class _StyledFigure(Figure):
    """Matplotlib makes ticks while it draws, so the style has to hold then too."""

    def draw(self, renderer: Any) -> None:
        self._avoid_mathtext()
        with styled():
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        self._avoid_mathtext()
        with styled():
            if not (engine := self.get_layout_engine()):
                return super().savefig(*args, **options)
            # Left to do the layout, Matplotlib would draw everything twice.
            engine.execute(self)
            self.set_layout_engine(None)
            try:
                super().savefig(*args, **options)
            finally:
                self.set_layout_engine(engine)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=self.dpi)
        return image.getvalue()

    def _avoid_mathtext(self) -> None:
        for axis in (axis for axes in self.axes for axis in (axes.xaxis, axes.yaxis)):
            for ticker in (axis.major, axis.minor):
                old = ticker.formatter
                if isinstance(old, LogFormatterMathtext) and not isinstance(old, _PlainLogFormatter):
                    ticker.formatter = plain = _PlainLogFormatter(labelOnlyBase=old.labelOnlyBase)
                    plain.set_axis(axis)
                elif type(old) is ScalarFormatter and isinstance(axis.axes, _Panel):
                    ticker.formatter = whole = _WholeFormatter()
                    whole.set_axis(axis)
                    whole.set_scientific(False)
                    if axis.axis_name == "x" and not _is_plain(axis.get_view_interval()):
                        axis.axes.locator_params("x", nbins=max(int(axis.axes.inches), 2))
