"""The default priors of scale factors, and of the backgrounds of relative data."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.model.expression import Expr
from sbml_infer.problem.description import Description
from sbml_infer.problem.priors import LogUniform
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Parameter, Space

SCALE_DECADES = 4
SCALE_PROBES = 24
HUGE = 2.0**200  # a factor beside which any background is lost in rounding


def scale_parameter(name: str, ratio: float, nominal: float = math.nan) -> Parameter:
    """A factor near `ratio`. Its bounds are whole decades, so that similar models get the same prior."""
    ratio = ratio if 0 < ratio < math.inf else 1.0
    decade = round(math.log10(ratio))
    prior = LogUniform(10.0 ** (decade - SCALE_DECADES), 10.0 ** (decade + SCALE_DECADES))
    return Parameter(
        name, prior, float(f"{nominal if prior.lower < nominal < prior.upper else ratio:.3g}"), True
    )


def centred_scales(
    description: Description, scales: dict[str, pd.Index], points: pd.Index
) -> dict[str, Parameter]:
    """Blots and models differ by any power of ten, so simulations say where each factor belongs.

    The file's values of estimated parameters may be placeholders, and give each factor only its nominal one.
    Its prior follows the draw from the priors that needs the least scaling, among the best shaped.
    """
    problem = Problem(description, engine="roadrunner")
    space, measured = problem.space, np.abs(problem.measured)
    theta = np.vstack([_probes(space), space.nominal])
    # A background is no part of what a factor scales, and would hide a faint signal.
    is_scale, outputs = np.isin(space.ids, list(scales)), problem.engine.solve(theta).values
    with np.errstate(all="ignore"):
        huge, none = (
            problem.measurement.moments(np.where(is_scale, x, theta), outputs)[0] for x in (HUGE, 0)
        )
        predicted, ratios, unlike = np.abs(huge - none) / HUGE, {}, np.zeros(len(theta))
    for name, members in scales.items():
        rows = points.get_indexer(members)
        curves, data = predicted[:, rows], measured[rows]
        with np.errstate(all="ignore"):
            ratio = data.sum() / curves.sum(axis=1)
            unlike += np.fmin(1 - (curves @ data) ** 2 / np.vecdot(curves, curves) / (data @ data), 1)
        ratios[name] = np.where((ratio > 0) & (ratio < np.inf), ratio, data.max())
    is_alike = unlike[:-1] <= 2 * unlike[:-1].min() + 0.01 * len(scales)
    chosen = np.where(is_alike, np.abs(np.log([*ratios.values()])).sum(axis=0)[:-1], np.inf).argmin()
    return {name: scale_parameter(name, ratio[chosen], ratio[-1]) for name, ratio in ratios.items()}


def centred_backgrounds(
    description: Description, backgrounds: dict[str, tuple[str, Expr]]
) -> dict[str, Parameter]:
    """Each is added to an observable's formula, in the model's units, and starts at a tenth of its peak."""
    signals = {label: replace(description.observables[label], formula=x) for label, x in backgrounds.values()}
    problem = Problem(
        replace(description, observables=description.observables | signals), engine="roadrunner"
    )
    sizes = pd.DataFrame(np.abs(problem.predict(_probes(problem.space))).T)
    peaks = sizes.groupby(description.measurements["observable"]).max().median(axis=1)
    return {name: scale_parameter(name, peaks[label] / 10) for name, (label, _) in backgrounds.items()}


def _probes(space: Space) -> Floats:
    """From the middle of the priors outwards."""
    offsets = np.random.default_rng(0).random((SCALE_PROBES, len(space))) - 0.5
    return space.start_quantile(0.5 + np.linspace(0, 1, SCALE_PROBES)[:, None] * offsets)
