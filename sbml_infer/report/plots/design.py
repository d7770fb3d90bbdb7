"""What to measure next."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sbml_infer.analysis.design import DesignRecord
from sbml_infer.methods.target import problem_of
from sbml_infer.report import style
from sbml_infer.report.catalog import plot

NAMED = len(style.COLORS) - 1  # curves


@plot(DesignRecord, title="Expected information", order=5)
def information(result: DesignRecord) -> Figure:
    """What each single measurement is expected to tell, with two Monte Carlo standard errors. Numbers mark
    the chosen set. Of many experiments, the most informative have a colour."""
    table = result.candidates.assign(information=result.gains[0, 0], error=result.gains[0, 1])
    labels = result.candidates.drop(columns=["output", "time"])
    scans = labels.columns.drop("experiment")
    table["curve"] = labels["experiment"]
    for name in scans:
        table["curve"] += labels[name].map(f", {name} = {{:g}}".format)
    finite = table["time"][table["time"] < float("inf")]
    beyond = 1.15 * finite.max() - 0.15 * finite.min() or 1.0 if len(finite) else 0.0
    has_steady_state, table["time"] = len(finite) < len(table), table["time"].clip(upper=beyond)
    ranked = table.iloc[[*result.picks, *(-table["information"]).argsort()]]
    outputs, curves = ranked["output"].unique(), list(ranked["curve"].unique()[:NAMED])
    figure, panels = style.grid(len(outputs), width=2.2, height=1.8, sharey=True)
    lines = {}
    for output, axes in zip(outputs, panels, strict=True):
        shown = table[table["output"] == output].sort_values("time")
        if len(rest := shown[~shown["curve"].isin(curves)]):
            each = rest.pivot_table("information", "time", "curve")  # as one line, with a gap after each
            x, y = np.append(each.index, np.nan), np.pad(each, [(0, 1), (0, 0)], constant_values=np.nan)
            look: dict[str, Any] = {
                "color": "0.8",
                "linewidth": 0.6,
                "markersize": 2,
                "rasterized": y.size > 2000,
            }
            [lines["others"]] = axes.plot(np.tile(x, y.shape[1]), y.T.ravel(), ".-", **look)
        for curve, rows in shown.drop(rest.index).groupby("curve"):
            color, margin = style.color(curves.index(curve)), 2 * rows["error"].fillna(0)
            [lines[curve]] = axes.plot(rows["time"], rows["information"], ".-", color=color)
            ends = rows["information"] - margin, rows["information"] + margin
            axes.fill_between(rows["time"], *ends, color=color, alpha=0.2, linewidth=0)
        for number, pick in enumerate(result.picks, 1):
            if pick in shown.index:
                point = shown.loc[pick, ["time", "information"]].tolist()
                axes.plot(*point, "o", color=style.BLACK, fillstyle="none", markersize=6)
                axes.annotate(str(number), point, (0, 5), textcoords="offset points", ha="center")
        if has_steady_state:
            ticks = sorted({finite.min(), finite.max()}) if len(finite) else []
            axes.set_xticks([*ticks, beyond], [*(f"{time:g}" for time in ticks), "∞"])
        axes.set_title(style.label(output))
        axes.set_ylim(0, 1.2 * (table["information"] + 2 * table["error"].fillna(0)).max() or 1)
    problem = problem_of(next(iter(result.problems.values())))
    figure.supxlabel(style.time_label(problem.description.shown_time_unit if problem else ""))
    figure.supylabel("information (nats)")
    if table["curve"].nunique() > 1:
        style.legend(figure, {name: lines[name] for name in (*curves, "others") if name in lines}, "upper")
    return figure
