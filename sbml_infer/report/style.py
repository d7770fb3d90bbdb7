"""One look for all figures: journal sizes, colour-blind safe, and free of pyplot's global state."""

import io
import math
import re
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatterMathtext, LogFormatterSciNotation
from matplotlib.transforms import Bbox

# Okabe and Ito's palette, with its pale yellow last.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
BLUE, RED, GREEN, _, _, SKY, BLACK, _ = COLORS
GREY = "#808080"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
COLUMN, PAGE = 3.5, 7.2  # a journal's widths, in inches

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
    for axes in panels[:count]:
        axes.locator_params(nbins=4)
    return sheet, panels[:count]


def time_label(unit: str) -> str:
    return f"time ({unit})" if unit else "time"


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def label(text: object, width: int = 22, lines: int = 2) -> str:
    """A user's name, wrapped to fit a panel. A long one loses its middle: names often differ at the end."""
    name, room = str(text), width * lines
    if len(name) > room:
        name = f"{name[: room // 2]}…{name[-(room - room // 2 - 1) :]}"
    wrapped = [line.rstrip() for line in re.findall(rf".{{1,{width}}}(?:$|(?<=[ _,]))|.{{{width}}}", name)]
    return "\n".join(
        wrapped if len(wrapped) <= lines else (name[i : i + width] for i in range(0, room, width))
    )


class _Panel(Axes):
    """Claims fixed margins. Measuring every tick label of a grid takes longer than drawing it."""

    def get_tightbbox(self, *_: Any, **__: Any) -> Bbox:
        title = 0.14 * len(self.get_title().splitlines())
        has_factor = not 1e-2 <= np.abs(self.get_xlim()).max() < 1e5  # such as 1e-3, under the ticks
        left = 0.42 * (
            len(self.get_yticks()) > 0 and self.yaxis.majorTicks[0].label1.get_visible()
        ) + 0.15 * bool(self.get_ylabel())
        below = 0.2 + 0.15 * bool(self.get_xlabel() or has_factor)
        margins = np.array([[-max(left, 0.1), -below], [0.1, title + 0.06]]) * self.figure.dpi
        return Bbox(self.bbox.get_points() + margins)


class _PlainLogFormatter(LogFormatterSciNotation):
    """Matplotlib's choice of which ticks to label, written without mathtext."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if not super().__call__(x, pos):
            return ""
        if x == 0 or 1e-2 <= abs(x) < 1e4:
            return self.fix_minus(f"{x:.4g}")
        mantissa, exponent = f"{x:.2e}".split("e")
        factor = {1.0: "", -1.0: "-"}.get(float(mantissa), f"{float(mantissa):g}\N{MULTIPLICATION SIGN}")
        return self.fix_minus(factor) + "10" + str(int(exponent)).translate(_SUPERSCRIPTS)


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
