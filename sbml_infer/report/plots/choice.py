"""The choice among models: by evidence, by information criteria and by likelihood-ratio tests."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from sbml_infer.analysis.comparison import CRITERIA, ComparisonRecord, LikelihoodRatioRecord
from sbml_infer.errors import Error
from sbml_infer.methods.selection.choice import ChoiceRecord, probabilities_of
from sbml_infer.report import style
from sbml_infer.report.catalog import plot
from sbml_infer.report.plots import posterior
from sbml_infer.report.plots.predictions import bands, simulates

MOST_POPULATIONS, MOST_MODELS = 24, 16


@plot(ChoiceRecord, title="Model probabilities", when=lambda choice: choice.decided, order=5)
def probabilities(choice: ChoiceRecord) -> Figure:
    """Each model's probability, with two Monte Carlo standard errors. Triangles show where it moves when
    all priors are half or twice as wide. Of many models, the most probable are shown."""
    table = choice.sensitivity.sort_values("as given", kind="stable").tail(MOST_MODELS)
    rows = np.arange(len(table))
    figure, axes = style.panel(4.6, 1.0 + 0.36 * len(table))
    errors = 2 * choice.probability_errors[table.index]
    axes.barh(rows, table["as given"], 0.45, xerr=errors, color=style.SKY, error_kw={"linewidth": 0.8})
    for width, marker, color in (("half as wide", "v", style.GREEN), ("twice as wide", "^", style.RED)):
        if width in table:
            shift = 0.3 if marker == "v" else -0.3
            axes.plot(table[width], rows + shift, marker, color=color, label=f"priors {width}", clip_on=False)
    axes.set_yticks(rows, map(style.label, table.index))
    axes.set(xlim=(0, 1), xlabel="probability")
    values = axes.secondary_yaxis("right")
    values.set_yticks(rows, [f"{share:.3g}" for share in table["as given"]])
    values.tick_params(length=0)
    values.spines["right"].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


@plot(ChoiceRecord, title="Populations", when=lambda choice: choice.tolerance is not None, order=20)
def populations(choice: ChoiceRecord, repeats: Sequence[ChoiceRecord] = ()) -> Figure:
    """The model probabilities in each ABC population, with two Monte Carlo standard errors.

    Given `repeats` of the run, the bars are their medians, and red marks the range between their quartiles.
    """
    assert choice.population_evidence is not None
    table = choice.populations
    shares, errors = probabilities_of(*np.moveaxis(choice.population_evidence, -1, 0))
    low, high = shares - 2 * errors, shares + 2 * errors
    if repeats:
        if not all(
            one.populations.index.equals(table.index) and set(one.evidence) == set(table) for one in repeats
        ):
            raise Error("Repeats need the same models and the same list of tolerances.")
        runs = [one.populations[table.columns] for one in repeats]
        low, shares, high = np.quantile(runs, [0.25, 0.5, 0.75], axis=0)
    shown = np.unique(np.linspace(0, len(table) - 1, MOST_POPULATIONS).round().astype(int))
    columns = min(len(shown), 5 if len(shown) <= 20 else 6)
    figure, panels = style.grid(len(shown), columns, width=1.4, height=1.15, sharey=True)
    places = np.arange(table.shape[1])
    colors = [style.color(i + (i > 0)) for i in places]  # red is kept for the ranges
    for row, axes in zip(shown, panels, strict=True):
        bars = axes.bar(places, shares[row], color=colors)
        axes.bar(places, high[row] - low[row], 0.8 if repeats else 0.12, low[row], color=style.RED)
        axes.set(
            title=f"{row + 1}: tolerance {table.index[row]:.3g}", xticks=[], ylim=(0, 1), yticks=[0, 0.5, 1]
        )
    figure.supylabel("probability")
    figure.legend(
        bars, map(style.label, table.columns), loc="outside lower center", ncols=min(len(places), 5)
    )
    if repeats:
        figure.suptitle(f"Medians of {len(repeats)} runs; red spans their quartiles")
    return figure


@plot(ChoiceRecord, title="The winner's fit", when=lambda c: c.decided and simulates(c.posterior), order=10)
def fit(choice: ChoiceRecord, series: Sequence[str] | None = None, level: float = 0.9) -> Figure:
    """The measurements, and the most probable model's median with its 90% credible and predictive bands."""
    figure = bands(choice.posterior, series, level)
    figure.suptitle(". ".join(filter(None, [figure.get_suptitle(), style.label(choice.winner, 60)])))
    return figure


def _has_parameters(choice: ChoiceRecord) -> bool:
    return choice.decided and len(choice.posterior.best_theta) > 0


@plot(ChoiceRecord, title="The winner's parameters", when=_has_parameters, order=15)
def marginals(choice: ChoiceRecord, parameters: Sequence[str] | None = None) -> Figure:
    """Each parameter's posterior (blue) beside its prior (grey), and its value at the best point (red)."""
    return posterior.marginals(choice.posterior, parameters)


@plot(ComparisonRecord, title="Weights of the models", order=5)
def criteria(result: ComparisonRecord) -> Figure:
    """Each model's weight under each information criterion. Of many models, the best are shown."""
    table = result.criteria
    table = table[table.index.isin(result.weights().max(axis=1).nlargest(MOST_MODELS).index)]
    figure, axes = style.panel(height=1 + 0.4 * len(table))
    rows = np.arange(len(table))
    for i, name in enumerate(CRITERIA):
        axes.barh(rows + 0.27 * (i - 1), table[f"{name} weight"], 0.25, color=style.color(i), label=name)
    axes.set_yticks(rows, [style.label(name) for name in table.index])
    axes.set(xlim=(0, 1), xlabel="weight", ylim=(len(table) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=len(CRITERIA))
    return figure


@plot(LikelihoodRatioRecord, title="Likelihood-ratio test", order=5)
def null_distribution(result: LikelihoodRatioRecord) -> Figure:
    """How often the statistic would be at least so large if the null model were true. At the observed value,
    this is the p-value."""
    from scipy.special import chdtri

    figure, axes = style.panel()
    if result.simulated is None:
        values = np.linspace(0, max(chdtri(result.degrees_of_freedom, 1e-3), 1.1 * result.statistic), 300)
        axes.plot(values, result.tail(values), label=style.label(f"by {result.distribution}", 28))
    else:
        values = np.sort(result.simulated)
        axes.step(values, np.linspace(1, 0, len(values), endpoint=False), label="simulated")
    axes.axvline(result.statistic, color=style.RED, label=f"observed: p = {result.p_value:.2g}")
    axes.set(xlabel="twice the gain in log-likelihood", ylabel="chance of as much or more", ylim=(0, 1.02))
    figure.legend(loc="outside upper center", ncols=2)
    return figure
