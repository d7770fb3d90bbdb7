"""Structural identifiability."""

import numpy as np
from matplotlib.figure import Figure

from sbml_infer.analysis.identifiability import IdentifiabilityRecord
from sbml_infer.report import style
from sbml_infer.report.catalog import plot


@plot(IdentifiabilityRecord, title="Structural identifiability", order=5)
def structure(result: IdentifiabilityRecord) -> Figure:
    """The parameters that perfect measurements would determine are blue. Red ones that a line joins make up
    for each other, and one that stands alone has no effect."""
    groups = result.structure.groups
    order, labels = np.argsort(groups, kind="stable"), np.unique(groups[groups >= 0])
    figure, axes = style.panel(height=0.9 + 0.18 * len(order))
    axes.plot(np.zeros((groups < 0).sum()), np.flatnonzero(groups[order] < 0), "o", color=style.BLUE)
    for label in labels:
        rows = np.flatnonzero(groups[order] == label)
        axes.plot(np.ones(len(rows)), rows, "o-", color=style.RED)
    axes.set_yticks(range(len(order)), [style.label(result.problem.space.ids[i], 24, 1) for i in order])
    axes.set_xticks([0, 1], ["determined", "not determined"])
    axes.set(xlim=(-0.5, 1.5), ylim=(len(order) - 0.5, -0.5))
    axes.grid(axis="y", color="0.92")
    axes.set_title("exact" if result.exact else "numerical")
    return figure
