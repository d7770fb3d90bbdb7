"""A population: each individual's fit, and whether simulated populations look like the measured one."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sbml_infer.arrays import Floats, group
from sbml_infer.errors import unknown
from sbml_infer.methods.individuals.fit import PopulationFitRecord
from sbml_infer.methods.individuals.sampler import PopulationPosteriorRecord
from sbml_infer.problem.description import Description, start_of
from sbml_infer.problem.grid import is_curve, restated
from sbml_infer.report import style
from sbml_infer.report.catalog import plot
from sbml_infer.report.plots.posterior import MOST_PANELS
from sbml_infer.report.plots.predictions import draw_measurements

Population = PopulationFitRecord | PopulationPosteriorRecord
KINDS = (PopulationFitRecord, PopulationPosteriorRecord)
POPULATIONS, BINS, FEWEST = 400, 10, 15  # simulated; of time, at most; points in a bin
PERCENTILES = (0.1, 0.5, 0.9)
TIMES = 401  # of a curve, which doses make jagged


@plot(*KINDS, title="Individuals", order=5)
def individuals(result: Population, labels: Sequence[str | int] | None = None) -> Figure:
    """Each individual's measurements and fit (blue), and a typical individual with the same doses and
    covariates (grey)."""
    problem, cohort = result.problem, result.problem.cohort
    theta, effects = result.calibration().best, result.likeliest_effects
    description = problem.description
    table = description.measurements.assign(owner=np.array(cohort.names)[cohort.individual])
    wanted = cohort.names if labels is None else [str(x) for x in np.ravel(labels)]
    for name in {*wanted} - {*cohort.names}:
        raise unknown(name, cohort.names, "an individual of the problem")
    curves = table[table["owner"].isin(wanted)].groupby(["owner", "observable", "experiment"], sort=False)
    shown = list(islice(curves, MOST_PANELS if labels is None else None))
    courses = [_course(description, rows).assign(panel=i) for i, (_, rows) in enumerate(shown)]
    points = pd.concat(courses)
    drawn = restated(problem, replace(description, measurements=points)).cohort
    own = effects[[cohort.names.index(name) for name in drawn.names]]
    lines = drawn.moments(np.tile(theta, (2, 1)), np.stack([0 * own, own]))[0]
    has_several = table["experiment"].nunique() > len(cohort.names)
    figure, panels = style.grid(len(shown))
    for i, (((owner, observable, experiment), rows), axes) in enumerate(zip(shown, panels, strict=True)):
        is_course = len(courses[i]) == TIMES
        x, at = (courses[i]["time"], rows["time"]) if is_course else [np.arange(len(rows)) + 1] * 2
        for line, color in zip(lines[:, points["panel"] == i], (style.GREY, style.BLUE), strict=True):
            axes.plot(x, line, "-" if is_course else "_", color=color, linewidth=0.9)
        draw_measurements(axes, at, rows)
        axes.set(
            title=style.label(f"{observable} of {experiment if has_several else owner}"),
            xlabel=style.time_label(description.time_unit) if is_course else "measurement",
        )
    if len(shown) < curves.ngroups:
        figure.suptitle(f"The first {len(shown)} of {curves.ngroups:,} curves; choose with labels=[...]")
    return figure


def _course(description: Description, rows: pd.DataFrame) -> pd.DataFrame:
    """Times along which these measurements lie on one curve, however few they are. Or else the points."""
    start, end = start_of(description.experiments[rows["experiment"].iloc[0]]), rows["time"].max()
    if not (is_curve(description, rows) or (len(rows) == 1 and start < end < np.inf)):
        return rows
    return rows.iloc[np.zeros(TIMES, int)].assign(time=np.linspace(start, end, TIMES))


@plot(*KINDS, title="Visual predictive check", order=6)
def vpc(result: Population) -> Figure:
    """The median (solid) and the 10th and 90th percentiles (dashed) of the measurements, in bins of time.
    If the model is right, each lies in its band, which holds it in 95% of simulated populations."""
    problem, rng = result.problem, np.random.default_rng(0)
    rows = np.atleast_2d(result.theta)
    simulated = problem.generate(rows[rng.integers(len(rows), size=POPULATIONS)], rng, True)[0]
    table = problem.description.measurements.reset_index(drop=True)
    by_observable = list(table.groupby("observable", sort=False))[:MOST_PANELS]
    figure, panels = style.grid(len(by_observable), width=3.4, height=2.4)
    for (name, own), axes in zip(by_observable, panels, strict=True):
        # The steady state is drawn a little after the last time.
        times = own["time"].clip(upper=1.2 * own["time"][np.isfinite(own["time"])].to_numpy().max(initial=0))
        bins = _bins(times)
        x = [times.iloc[points].median() for points in bins]
        measured, ranges = (_percentiles(y[..., own.index], bins) for y in (problem.measured, simulated))
        for i, color in enumerate((style.SKY, style.RED, style.SKY)):
            band = np.nanquantile(ranges[i], [0.025, 0.975], axis=0)
            if len(x) > 1:
                axes.fill_between(x, *band, color=color, alpha=0.3, linewidth=0)
            else:
                axes.vlines(x, *band, color=color, alpha=0.3, linewidth=20)
            axes.plot(x, measured[i], "_-" if i == 1 else "_--", color=style.BLACK, linewidth=0.9)
        axes.plot(
            times, own["value"], ".", color=style.GREY, markersize=2, rasterized=len(own) > 2000, zorder=0
        )
        axes.set(title=style.label(name), xlabel=style.time_label(problem.description.time_unit))
    return figure


def _bins(times: pd.Series) -> list[np.ndarray]:
    """Of about equal size, with equal times in one bin."""
    count = np.clip(len(times) // FEWEST, 1, BINS)
    shares = (times.rank().to_numpy() - 0.5) / len(times)
    return group(np.unique((shares * count).astype(int), return_inverse=True)[1])


def _percentiles(values: Floats, bins: list[np.ndarray]) -> Floats:
    """(percentiles, any rows, bins)"""
    return np.stack([np.quantile(values[..., points], PERCENTILES, axis=-1) for points in bins], axis=-1)
