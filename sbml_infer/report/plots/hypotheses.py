"""Families of models, and the reduction of one."""

import numpy as np
from matplotlib.figure import Figure

from sbml_infer.analysis.reduction import ReductionRecord
from sbml_infer.analysis.survey import SurveyRecord
from sbml_infer.methods.selection.choice import ChoiceRecord
from sbml_infer.report import style
from sbml_infer.report.catalog import plot

MOST_MODELS = 12


def _has_mechanisms(result: ChoiceRecord | SurveyRecord) -> bool:
    return bool(result.inclusion.notna().any())


@plot(ChoiceRecord, SurveyRecord, title="Mechanisms", when=_has_mechanisms, order=4)
def inclusion(result: ChoiceRecord | SurveyRecord) -> Figure:
    """Left: the best models, with a dot for each mechanism that they have, under their weights. Right: the
    summed weight of all models with the mechanism. That by evidence has two Monte Carlo standard errors."""
    shares, errors = result.inclusion, None
    if isinstance(result, ChoiceRecord):
        weights, errors = result.probabilities, 2 * result.inclusion_errors
        models, label = result.problems, "inclusion probability"
    else:
        weights = result.weights()[result.criterion]
        models, label = result.family, f"inclusion by {result.criterion}"  # type: ignore[assignment]
    weights, rows = weights.sort_values(ascending=False, kind="stable")[:MOST_MODELS], np.arange(len(shares))
    figure = style.figure(5.4, 1.9 + 0.17 * len(shares))
    panels = figure.subplot_mosaic(
        "w.;mi", height_ratios=[0.7, 0.3 + 0.17 * len(shares)], width_ratios=[3, 2]
    )
    places = np.arange(1, len(weights) + 1)
    panels["w"].bar(places, weights, color=style.GREY)
    panels["w"].set(xticks=[], ylabel="weight", xlim=(0.4, len(places) + 0.6))
    for place, name in zip(places, weights.index, strict=True):
        has = shares.index.isin(models[name].space.ids)
        panels["m"].scatter(np.full(len(rows), place), rows, 28, np.where(has, style.BLUE, "#E8E8E8"))
    panels["m"].set(
        xticks=places, xlabel="model, by rank", xlim=panels["w"].get_xlim(), ylim=(len(rows) - 0.5, -0.5)
    )
    panels["m"].set_yticks(rows, [style.label(name, 24, 1) for name in shares.index])
    panels["i"].barh(rows, shares, 0.6, xerr=errors, color=style.SKY, error_kw={"linewidth": 0.8})
    panels["i"].set(xlim=(0, 1), xlabel=label, ylim=panels["m"].get_ylim(), yticks=[])
    return figure


@plot(ReductionRecord, title="Loss of fit", order=5)
def losses(result: ReductionRecord) -> Figure:
    """The total loss in log-likelihood after each step. One beyond the dashed line would be significant."""
    steps = result.steps
    figure, axes = style.panel(4.2, 1.2 + 0.25 * len(steps))
    rows, names = np.arange(len(steps) + 1), steps["action"] + " " + steps["parameter"]
    axes.plot([0, *steps["total loss"]], rows, "o-", color=style.BLUE, clip_on=False)
    axes.plot([0, *steps["allowed"]], rows, "--", color=style.GREY, linewidth=0.8)
    axes.set_yticks(rows, ["whole model", *(style.label(name, 28, 1) for name in names)])
    axes.set(xlabel="loss in log-likelihood", ylim=(len(steps) + 0.5, -0.5))
    return figure
