"""Which measurements share a panel, against what they are drawn, and where the model is solved for them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.engines.task import Period
from sbml_infer.errors import unknown
from sbml_infer.model.expression import symbols
from sbml_infer.model.units import stated_units
from sbml_infer.problem.description import Description, start_of
from sbml_infer.problem.display import Chart, Line
from sbml_infer.problem.grid import Grid
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.references import along_curves
from sbml_infer.report import style
from sbml_infer.report.conditions import Conditions, Setting

MOST_CURVES, MOST_DOSES, MOST_CATEGORIES = 7, 12, 16  # in a panel: by colour, by shade, and side by side
CROWD = 72  # so many curves of one observable are a cloud, which one panel shows better than a dozen
MOST_TIMES = 240  # measured ones, at which a curve is solved


@dataclass(frozen=True, eq=False)
class Trace:
    """Measurements that belong to one curve of the model, or stand in one category."""

    rows: Ints  # positions in the table of measurements
    x: Floats
    along: str | Setting  # "time", "category" or a dose
    label: str = ""
    source: str = ""  # tells apart traces of one curve
    line: Line = field(default_factory=lambda: Line(()))  # for its offsets
    until: float = -math.inf  # a time up to which its course goes on, beyond the measurements


@dataclass(frozen=True, eq=False)
class Panel:
    traces: tuple[Trace, ...]
    chart: Chart  # its titles, scales and way of showing replicates
    categories: tuple[str, ...] = ()  # the names of x = 0, 1, ...
    ordered: bool = False  # its curves are those of rising doses
    part: str = ""  # such as "1 of 2", where its chart continues in other panels


class Layout:
    """Every chosen measurement is in a panel. `series` are names of series or of observables."""

    def __init__(
        self, description: Description, series: Sequence[str] | None = None, visualization: bool = True
    ) -> None:
        self.description, self.conditions = description, Conditions(description)
        self.table = table = _annotated(description)
        ids = [*(x.formula.name for x in description.observables.values()), *description.changed_ids]
        self._units = stated_units(description.model, filter(None, ids))[1]
        self._time_unit = description.shown_time_unit
        self.time_label = style.time_label(self._time_unit)
        if series is not None:
            known = {*table["series"], *table["observable"]}
            for name in (name for name in series if name not in known):
                raise unknown(name, known, "a series or an observable of the problem")
            table = table[table["series"].isin(series) | table["observable"].isin(series)]
        charts = description.display.charts if visualization else ()
        stated = (x.x_label for x in charts if all(y.along == "time" and not y.x_offset for y in x.lines))
        self.time_label = next((x for x in stated if "time" in x.lower()), self.time_label)
        self.panels = [panel for chart in charts for panel in self._charted(chart, table)]
        shown = [trace.rows for panel in self.panels for trace in panel.traces]
        lone: list[pd.DataFrame] = []
        for _, rows in table.drop(np.unique(np.concatenate(shown)) if shown else []).groupby(
            "observable", sort=False
        ):
            if len(rows.drop_duplicates(["curve", "time"])) == 1:  # it is shown beside the rest, not alone
                rows = table[table["observable"] == rows["observable"].iloc[0]]
            self.panels += self._of_observable(rows, lone)
        if lone:
            self.panels += self._lone(pd.concat(lone))

    def _of_observable(self, rows: pd.DataFrame, lone: list[pd.DataFrame]) -> Iterator[Panel]:
        """Time courses, then responses to doses, then whatever is left. Single points are added to `lone`."""
        times = rows["time"].where(np.isfinite(rows["time"])).groupby(rows["curve"]).transform("nunique")
        is_course = times >= (3 if rows["experiment"].nunique() <= MOST_CURVES else 4)
        is_left, responses = ~is_course, list[Panel]()
        settings = rows["experiment"].where(is_left).groupby([rows["blot"], rows["time"]])
        candidates = rows[settings.transform("nunique") >= 2] if is_left.any() else rows[:0]
        for dose in self._doses(candidates):
            traces = []
            for own in self._by_other_settings(candidates, dose):
                doses = self.conditions.amounts(dose, own["experiment"])
                if doses.nunique() >= 3 and doses[is_left[own.index]].nunique() >= 2:
                    traces.append(Trace(own.index.to_numpy(), doses.to_numpy(), dose))
                    is_left[own.index] = False
            responses += self._overlaid(traces, self._chart(rows, dose))
        # A control that was measured once belongs beside the courses of its own blot.
        is_course |= is_left & (rows["time"].groupby(rows["curve"]).transform("nunique") > 1)
        is_course |= is_left & rows["overrides"].isin(rows["overrides"][is_course])
        if is_course.any() and rows["curve"][is_left & ~is_course].nunique() == 1:
            is_course |= is_left
        yield from self._overlaid(list(self._courses(rows[is_course])), self._chart(rows, "time"))
        yield from responses
        left = rows[is_left & ~is_course]
        if len(left.drop_duplicates(["curve", "time"])) > 1:
            yield from self._side_by_side(self._categories(left), self._chart(rows, "category"))
        elif len(left):
            lone.append(left)

    def _doses(self, rows: pd.DataFrame) -> list[Setting]:
        """The settings that take three amounts or more, those with most first."""
        experiments = rows["experiment"].drop_duplicates()
        counts = {
            x: self.conditions.amounts(x, experiments).nunique()
            for x in self.conditions.varying([*experiments])
        }
        return sorted((x for x in counts if counts[x] >= 3), key=lambda x: -counts[x])

    def _by_other_settings(self, rows: pd.DataFrame, dose: Setting) -> Iterator[pd.DataFrame]:
        rows = rows[self.conditions.amounts(dose, rows["experiment"]).notna()]
        for _, own in rows.groupby(["blot", "time"]):
            experiments = [*own["experiment"].unique()]
            doses, *others = (
                pd.factorize(np.array([self.conditions.values[x][name] for name in experiments], object))[0]
                for x in (dose, *self.conditions.varying(experiments))
            )
            others = [codes for codes in others if not np.array_equal(codes, doses)]
            keys = dict(zip(experiments, map(str, zip(doses * 0, *others, strict=True)), strict=True))
            yield from (part for _, part in own.groupby(own["experiment"].map(keys), sort=False))

    def _courses(self, rows: pd.DataFrame) -> Iterator[Trace]:
        for _, own in rows.groupby("curve", sort=False):
            by_source = own.groupby("source", sort=False)
            is_split = by_source.ngroups > 1 and by_source["time"].nunique().max() > 1
            for source, part in by_source if is_split else [("", own)]:
                yield Trace(part.index.to_numpy(), part["time"].to_numpy(), "time", source=str(source))

    def _categories(self, rows: pd.DataFrame) -> list[Trace]:
        parts = [own.index.to_numpy() for _, own in rows.groupby(["curve", "time"], sort=False)]
        return self._labelled([Trace(own, np.zeros(len(own)), "category") for own in parts])

    def _lone(self, rows: pd.DataFrame) -> Iterator[Panel]:
        """Observables that were measured once share a panel. If there is only one, its course is shown."""
        first, times = rows.iloc[0], self.table["time"]
        end = times[np.isfinite(times)].max()
        if rows["observable"].nunique() == 1 and end > start_of(
            self.description.experiments[first["experiment"]]
        ):
            course = Trace(rows.index.to_numpy(), rows["time"].to_numpy(), "time", until=end)
            return self._overlaid([course], self._chart(rows, "time"))
        traces = [
            Trace(own.index.to_numpy(), np.zeros(len(own)), "category", self._title(str(name)))
            for name, own in rows.groupby("observable", sort=False)
        ]
        sizes = rows["value"].abs().groupby(rows["observable"]).max()
        is_wide = rows["value"].min() > 0 and style.is_wide(sizes.to_numpy())
        is_logarithmic = is_wide or all(self._is_logarithmic(name) for name in sizes.index)
        chart = Chart(
            (), "Measured at one point", data="replicate", y_scale="log" if is_logarithmic else "lin"
        )
        return self._side_by_side(traces, chart)

    def _side_by_side(self, traces: list[Trace], chart: Chart) -> Iterator[Panel]:
        for own, part in _parts(traces, MOST_CATEGORIES):
            placed = tuple(replace(x, x=np.full(len(x.rows), float(i)), label="") for i, x in enumerate(own))
            yield Panel(placed, chart, tuple(x.label for x in own), part=part)

    def _overlaid(self, traces: list[Trace], chart: Chart) -> Iterator[Panel]:
        if not traces:
            return
        if traces[0].along != "time" and not chart.lines:
            is_wide = style.is_wide(np.concatenate([trace.x for trace in traces]))
            chart = replace(chart, x_scale="log" if is_wide else "lin")
        times = self.table["time"].iloc[np.concatenate([trace.rows for trace in traces])].unique()
        if traces[0].along != "time" and len(times) == 1 and not chart.lines:
            chart = replace(chart, title=f"{chart.title}, {self._at(times[0])}")
        if len(traces) > CROWD:
            yield Panel(
                tuple(replace(x, label="", source="") for x in traces),
                replace(chart, title=f"{chart.title} ({len(traces):,} curves)"),
            )
            return
        firsts = self.table.iloc[[trace.rows[0] for trace in traces]]
        varying = self.conditions.varying([*firsts["experiment"]])
        doses = (
            self.conditions.amounts(varying[0], firsts["experiment"]).to_numpy() if varying else np.zeros(0)
        )
        is_ordered = len(varying) == 1 and np.isfinite(doses).all() and len({*doses}) == len(traces)
        if not chart.lines:
            order = np.argsort(doses if is_ordered else firsts["blot"].to_numpy(), kind="stable")
            traces = [traces[i] for i in order]
        is_shaded = is_ordered and len(traces) > MOST_CURVES and not chart.lines
        most = MOST_DOSES if is_shaded or chart.lines else MOST_CURVES
        for own, part in _parts(self._labelled(traces), most):
            yield Panel(tuple(own), chart, ordered=bool(is_shaded), part=part)

    def _labelled(self, traces: list[Trace]) -> list[Trace]:
        """Each by its experiments. Observable, time, source and blot follow where curves need them."""
        parts = [self.table.iloc[trace.rows] for trace in traces]
        firsts = [own.iloc[0] for own in parts]
        conditions = self.conditions.labels([tuple(own["experiment"].unique()) for own in parts])
        times = [
            "" if x.along == "time" else self._at(row["time"]) for x, row in zip(traces, firsts, strict=True)
        ]
        labels = [trace.label for trace in traces]
        blots = [row["source"] or row["overrides"] for row in firsts]
        # Traces of one curve share a label, and their sources tell them apart.
        curves = [(row["curve"], time, x.label) for x, row, time in zip(traces, firsts, times, strict=True)]
        names = [self._title(row["observable"]) for row in firsts]
        for extra in (names, conditions, times, blots, [row["overrides"] for row in firsts]):
            rivals: dict[str, dict[tuple, str]] = {}
            for label, curve, text in zip(labels, curves, extra, strict=True):
                rivals.setdefault(label, {}).setdefault(curve, text)
            for i, label in enumerate(labels):
                if len({*rivals[label].values()}) > 1 or (extra is conditions and not label):
                    labels[i] = ", ".join(filter(None, [label, rivals[label][curves[i]]]))
        return [replace(trace, label=label) for trace, label in zip(traces, labels, strict=True)]

    def _charted(self, chart: Chart, table: pd.DataFrame) -> Iterator[Panel]:
        """A plot of the visualization table."""
        lines = [(line, table[table["series"].isin(line.series)]) for line in chart.lines]
        if not (lines := [(line, rows) for line, rows in lines if len(rows)]):
            return
        everything, along = pd.concat([rows for _, rows in lines]), lines[0][0].along
        doses = {line.along: self._setting(line.along, rows) for line, rows in lines}
        is_single = len(everything.drop_duplicates(["curve", "time"])) == 1
        if is_single:  # it joins the other observables that were measured once
            return
        is_steady = along == "time" and np.isinf(everything["time"]).all()
        is_categorical = chart.kind == "BarPlot" or chart.x_scale == "order" or is_steady
        is_categorical |= any(name != "time" and dose is None for name, dose in doses.items())
        traces: list[Trace] = []
        for line, rows in lines:
            if is_categorical:
                parts = [own.index.to_numpy() for _, own in rows.groupby(["curve", "time"], sort=False)]
                found = [Trace(own, np.zeros(len(own)), "category") for own in parts]
            elif dose := doses[line.along]:
                found = [
                    Trace(
                        own.index.to_numpy(),
                        self.conditions.amounts(dose, own["experiment"]).to_numpy(),
                        dose,
                    )
                    for own in self._by_other_settings(rows, dose)
                ]
            else:
                found = list(self._courses(rows))
            traces += [replace(trace, label=line.label, line=line) for trace in found]
        usual = self._chart(everything, "category" if is_categorical else doses[along] or "time")
        is_mixed = everything["observable"].nunique() > 1
        chart = replace(
            chart,
            title=chart.title or ("" if is_mixed else usual.title),
            x_label=chart.x_label or usual.x_label,
            y_label=chart.y_label or ("" if is_mixed else usual.y_label),
        )
        if is_categorical:
            yield from self._side_by_side(self._labelled(traces), replace(chart, x_scale="lin", x_label=""))
        else:
            yield from self._overlaid(traces, chart)

    def _setting(self, name: str, rows: pd.DataFrame) -> Setting | None:
        """The one of that id which has an amount in each of these rows."""
        settings = (x for x in self.conditions.values if x.id == name)
        return next(
            (x for x in settings if self.conditions.amounts(x, rows["experiment"]).notna().all()), None
        )

    def _chart(self, rows: pd.DataFrame, along: str | Setting) -> Chart:
        name = rows["observable"].iloc[0]
        observable = self.description.observables[name]
        cells = {x for text in rows["overrides"].unique() for x in text.split("; ")}
        unit = self._units.get(observable.formula.name, "")
        if not cells.isdisjoint(self.description.references):
            unit = "relative"
        x_label = self.time_label if along == "time" else ""
        if isinstance(along, Setting):
            x_label = _with_unit(str(along), self._units.get(along.id, ""))
        return Chart(
            (),
            self._title(name),
            data="replicate",
            x_label=x_label,
            y_label="count" if observable.family.counts else unit,
            y_scale="log" if self._is_logarithmic(name) else "lin",
        )

    def _title(self, observable: str) -> str:
        names = self.description.display.observables
        name = names.get(observable, observable)
        return name if Counter(names.values())[name] <= 1 else observable

    def _is_logarithmic(self, observable: str) -> bool:
        return self.description.observables[observable].transformation != "lin"

    def _at(self, time: float) -> str:
        if math.isinf(time):
            return "at steady state"
        return f"at {time:.6g} {self._time_unit}" if self._time_unit else f"at time {time:.6g}"

    def grid(
        self, problem: Problem, times: int, doses: int
    ) -> tuple[Grid, dict[Trace, tuple[slice, Floats]]]:
        """Where to solve the model, with each trace's points and their abscissas.

        A course gets `times` more than were measured, and a response `doses` between any two measured ones.
        """
        experiments: dict[str, tuple[Period, ...]] = {}
        points: list[tuple[Ints, Ints, Floats, Floats, Sequence[str]]] = []
        places, count = {}, 0
        time, labels = self.table["time"].to_numpy(), self.table["experiment"].to_numpy(object)
        for panel in self.panels:
            for trace in panel.traces:
                measured, firsts = np.unique(trace.x, return_index=True)
                rows = trace.rows[firsts]
                if trace.along == "time":
                    x = _times(self.description.experiments[labels[rows[0]]], measured, times, trace.until)
                    between = {}
                else:
                    between = self._between(trace, rows, measured, doses, panel.chart.x_scale != "lin")
                    x = np.union1d(measured, list(between))
                place = np.interp(x, measured.clip(max=np.finfo(float).max), np.arange(len(rows)))
                low, high = rows[np.floor(place).astype(int)], rows[np.ceil(place).astype(int)]
                own = labels[low]
                for dose, periods in between.items():
                    i = np.searchsorted(x, dose)
                    own[i] = f"{own[i]}, {trace.along} = {dose!r}"
                    experiments[own[i]] = periods
                points.append((low, high, place % 1, x if trace.along == "time" else time[low], own))
                places[trace], count = (slice(count, count + len(x)), x), count + len(x)
        low, high, shares, at, own = map(np.concatenate, zip(*points, strict=True))
        return Grid.between(problem, (low, high), shares, at, own.tolist(), experiments), places

    def _between(
        self, trace: Trace, rows: Ints, measured: Floats, count: int, is_logarithmic: bool
    ) -> dict[float, tuple[Period, ...]]:
        """Experiments at doses that were not measured, unless those may be codes such as 1, 2, 3."""
        if not isinstance(trace.along, Setting) or self.table["overrides"].iloc[rows].nunique() > 1:
            return {}
        if (measured % 1 == 0).all() and (np.diff(measured) == 1).all():
            return {}
        found = {}
        for (low, first), (high, second) in pairwise(
            zip(measured, self.table["experiment"].iloc[rows], strict=True)
        ):
            spaced = np.geomspace if is_logarithmic and low > 0 else np.linspace
            for dose in spaced(low, high, count + 2)[1:-1].tolist():
                if periods := self.conditions.at_dose(trace.along, first, second, dose):
                    found[dose] = periods
        return found


def _annotated(description: Description) -> pd.DataFrame:
    """The measurements, with the `overrides` that their formula reads, the `blot` (a number for those that
    are ids), the `curve` of the model on which each lies, and the `source` in its series' name."""
    table = along_curves(description).reset_index(drop=True)
    overrides, blots = np.full((2, len(table)), "", object)
    for name, rows in table.groupby("observable").indices.items():
        observable = description.observables[str(name)]
        used = symbols(observable.formula)
        columns = [f"override_{i}" for i, x in enumerate(observable.placeholders) if x in used]
        cells = table[columns].to_numpy(object)[rows].tolist()
        overrides[rows] = ["; ".join(map(str, own)) for own in cells]
        blots[rows] = ["; ".join([str(name), *(x for x in own if isinstance(x, str))]) for own in cells]
    table = table.assign(overrides=overrides, blot=pd.factorize(blots)[0])
    # Numbers that differ at every time, such as a covariate's, leave the points on one course.
    times = table.groupby(["experiment", "blot", "overrides"])["time"].transform("nunique")
    is_fixed = times.groupby([table["experiment"], table["blot"]]).transform("max") > 1
    curve = table.groupby(["experiment", "blot", table["overrides"].where(is_fixed, "")], sort=False).ngroup()
    names = table[["series", "observable", "experiment"]].itertuples(index=False)
    source = [
        x.removeprefix(name).removeprefix(f" in {label}").removeprefix(", ") for x, name, label in names
    ]
    return table.assign(curve=curve, source=source)


def _parts(traces: list[Trace], most: int) -> Iterator[tuple[list[Trace], str]]:
    """Even shares of at most so many, each with its number."""
    count = math.ceil(len(traces) / most)
    for i, own in enumerate(np.array_split(np.arange(len(traces)), count), 1):
        yield [traces[j] for j in own], f"{i} of {count}" if count > 1 else ""


def _times(periods: Sequence[Period], measured: Floats, count: int, until: float) -> Floats:
    """From the start to the last measurement, with both sides of each change, and any steady state."""
    start, finite = start_of(periods), measured[np.isfinite(measured)]
    end = finite.max(initial=max(start, until))
    # Closer together at first, where most responses are fastest.
    even = start + (end - start) * np.linspace(0, 1, count)[:-1] ** 1.5
    changes = np.array([period.start for period in periods if start < period.start <= end])
    few = measured[np.unique(np.linspace(0, len(measured) - 1, MOST_TIMES).round().astype(int))]
    return np.unique(np.concatenate([even, changes, changes - 1e-6 * (changes - start), few, [end]]))


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
