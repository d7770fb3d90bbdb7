"""Simulated time courses."""

import pandas as pd
from matplotlib.figure import Figure

from sbml_infer.report import style

MOST_PANELS = 36


def time_courses(course: pd.DataFrame) -> Figure:
    """A panel for each column, since the species of one model differ by orders of magnitude."""
    shown = course.iloc[:, :MOST_PANELS]
    with style.styled():
        figure, panels = style.grid(shown.shape[1], sharex=True)
        for axes, (name, values) in zip(panels, shown.items(), strict=True):
            axes.plot(course.index, values)
            axes.set_title(style.label(name))
            axes.tick_params(labelbottom=True)
        figure.supxlabel("time")
        if course.shape[1] > MOST_PANELS:
            figure.suptitle(
                f"The first {MOST_PANELS} of {course.shape[1]} outputs. Choose others with --output."
            )
    return figure
