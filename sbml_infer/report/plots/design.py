"""What to measure next."""

from matplotlib.figure import Figure

from sbml_infer.analysis.design import DesignRecord
from sbml_infer.report import style
from sbml_infer.report.catalog import plot

MOST_OUTPUTS, MOST_CURVES = 12, len(style.COLORS) - 1


@plot(DesignRecord, title="Expected information", order=5)
def information(result: DesignRecord) -> Figure:
    """What each single measurement is expected to tell, with two Monte Carlo standard errors. Numbers mark
    the chosen set. Where there are many outputs or experiments, the most informative are shown."""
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
    outputs, curves = ranked["output"].unique()[:MOST_OUTPUTS], list(ranked["curve"].unique()[:MOST_CURVES])
    figure, panels = style.grid(len(outputs), width=2.2, height=1.8, sharey=True)
    lines = {}
    for output, axes in zip(outputs, panels, strict=True):
        shown = table[(table["output"] == output) & table["curve"].isin(curves)].sort_values("time")
        for curve, rows in shown.groupby("curve"):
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
    description = getattr(next(iter(result.problems.values())), "description", None)
    figure.supxlabel(style.time_label(description.time_unit if description else ""))
    figure.supylabel("information (nats)")
    if table["curve"].nunique() > 1:
        figure.legend(lines.values(), map(style.label, lines), loc="outside upper center", ncols=3)
    return figure
