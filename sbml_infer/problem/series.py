"""Which measurements form one curve."""

from collections.abc import Sequence

import pandas as pd


def series_labels(points: pd.DataFrame, sources: Sequence[pd.Series]) -> pd.Series:
    """A series is one observable's time course from one source, or its dose-response at one time.

    `points` has the columns observable, experiment and time. Each of `sources` labels them, or is "".
    """
    source = pd.Series("", points.index)
    for labels in sources:
        source += labels.where(labels == "", ", " + labels)
    labels = points["observable"]
    if points["experiment"].nunique() > 1:
        is_course = points["time"].groupby([labels, source]).transform("nunique") > 1
        labels = labels.where(~is_course, labels + " in " + points["experiment"])
    return labels + source
