"""Which figures each kind of result has, for `result.plot(name)` and for the report."""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec

from matplotlib.figure import Figure

from sbml_infer.errors import Error, unknown
from sbml_infer.methods.records import Record
from sbml_infer.report import plots
from sbml_infer.report.style import styled

Options = ParamSpec("Options")


@dataclass(frozen=True)
class Plot:
    draw: Callable[..., Figure]
    kinds: tuple[type[Record], ...]
    title: str
    when: Callable[[Any], bool]
    order: int

    @property
    def caption(self) -> str:
        return " ".join((inspect.getdoc(self.draw) or "").split("\n\n")[0].split())


_PLOTS: list[Plot] = []


def plot(
    *kinds: type[Record], title: str, when: Callable[[Any], bool] = lambda _: True, order: int = 50
) -> Callable[[Callable[Options, Figure]], Callable[Options, Figure]]:
    """Lists a function `(result, **options) -> Figure` for those results of `kinds` for which `when` holds.

    Its name is what users pass to `result.plot`, and its docstring's first paragraph is the caption.
    Low `order`s come first, and the first is the default.
    """

    def register(function: Callable[Options, Figure]) -> Callable[Options, Figure]:
        @functools.wraps(function)
        def draw(*args: Options.args, **options: Options.kwargs) -> Figure:
            with styled():
                return function(*args, **options)

        _PLOTS.append(Plot(draw, kinds, title, when, order))
        return draw

    return register


def plots_of(result: Record) -> dict[str, Plot]:
    for module in pkgutil.iter_modules(plots.__path__):
        importlib.import_module(f"{plots.__name__}.{module.name}")
    listed = (entry for entry in _PLOTS if isinstance(result, entry.kinds) and entry.when(result))
    ordered = sorted(listed, key=lambda entry: (entry.order, entry.draw.__module__))
    return {entry.draw.__name__: entry for entry in ordered}


def draw(result: Record, name: str | None, **options: Any) -> Figure:
    available = plots_of(result)
    if not available:
        raise Error("This result has nothing to plot yet.")
    name = name or next(iter(available))
    if name not in available:
        raise unknown(name, available, "a plot of this result")
    known = list(inspect.signature(available[name].draw).parameters)[1:]
    for option in sorted(options.keys() - set(known)):
        raise unknown(option, known, f"an option of the plot '{name}'")
    return available[name].draw(
        result, **{key: [x] if isinstance(x, str) else x for key, x in options.items()}
    )
