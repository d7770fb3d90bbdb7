"""The one way to predict anything but the measurements: restate the problem with those points as its data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.engines.auto import Decision
from sbml_infer.engines.task import Period
from sbml_infer.model.expression import symbols
from sbml_infer.problem.description import Description
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.references import along_curves

CURVE_TIMES = 61


@dataclass(frozen=True, eq=False)
class Grid:
    problem: Problem
    # Its measurements are the points. Their series name the measured series whose noise each shares, if any.
    description: Description
    points: pd.Index  # those of a question, or the series and the time of each
    decision: Decision | None = None  # the problem's, where the points follow its own experiments

    @classmethod
    def between(
        cls,
        problem: Problem,
        rows: tuple[Ints, Ints],
        shares: Floats,
        times: Floats,
        experiments: Sequence[str],
        added: Mapping[str, tuple[Period, ...]],
    ) -> Grid:
        """Points that each lie a share of the way from one measurement to another, and are made like the
        first. Numbers among their overrides, such as stated SDs, are interpolated."""
        description, table = problem.description, along_curves(problem.description)
        points, others = (table.iloc[own].reset_index(drop=True) for own in rows)
        for column in points.filter(like="override_"):
            low, high = (pd.to_numeric(own[column], errors="coerce") for own in (points, others))
            between = low + shares * (high - low)
            points[column] = points[column].astype(object).mask(between.notna(), between)
        points = points.assign(time=times, experiment=experiments)
        description = replace(
            description, measurements=points, experiments={**description.experiments, **added}
        )
        return cls(
            problem, description, pd.MultiIndex.from_frame(points[["series", "time"]]), problem.decision
        )

    @cached_property
    def on_points(self) -> Problem:
        return restated(self.problem, self.description, self.decision)

    def predict(self, theta: Floats) -> Floats:
        """The model's value at each point."""
        return self.on_points.predict(theta)

    def moments(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The model's values, and the width of a new measurement's noise."""
        problem, series = self.problem, self.description.measurements["series"]
        # A chain often stays where it is.
        distinct, places = np.unique(theta, axis=0, return_inverse=True)
        values, noise = (x[places.ravel()] for x in self.on_points.predictor.moments(distinct))
        with np.errstate(all="ignore"):
            if problem.likelihood.integrates_widths:  # only each row's fit to a series tells its noise
                names = problem.description.measurements["series"]
                widths = problem.likelihood.draw_widths(*problem.predictor.moments(theta), rng)
                noise = widths[:, ~names.duplicated()][:, pd.Index(names.unique()).get_indexer(series)]
        return values, noise

    def simulate(self, theta: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The model's values, and new measurements of them: NaN where there is no noise model."""
        (values, noise), has_noise = self.moments(theta, rng), self.description.measurements["series"].notna()
        with np.errstate(all="ignore"):
            return values, np.where(has_noise, self.on_points.likelihood.draw(values, noise, rng), np.nan)


def restated(problem: Problem, description: Description, decision: Decision | None = None) -> Problem:
    """A problem that predicts at the points of `description`, which need no measured values."""
    points = description.measurements.assign(value=1.0, series="", lower=np.nan, upper=np.nan)
    points = points.reset_index(drop=True)
    return Problem(replace(description, measurements=points), *problem.settings, decision)


def is_curve(description: Description, rows: pd.DataFrame) -> bool:
    """Whether these measurements, at several times, follow one formula in one experiment."""
    settings = rows[["observable", "experiment", *rows.filter(like="override_")]]
    alike = len(settings.drop(columns=stated_noise(description, rows).columns).drop_duplicates()) == 1
    return alike and rows["time"].nunique() > 1 and bool(np.isfinite(rows["time"]).all())


def stated_noise(description: Description, rows: pd.DataFrame) -> pd.DataFrame:
    """The overrides that are numbers which only the noise uses, such as an SD for each row."""
    observable = description.observables[rows["observable"].iloc[0]]
    used = symbols(observable.formula)
    columns = [f"override_{i}" for i, name in enumerate(observable.placeholders) if name not in used]
    return rows[columns].apply(pd.to_numeric, errors="coerce").dropna(axis=1)
