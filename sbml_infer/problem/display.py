"""How a problem's authors want it shown, as plain data. Nothing here changes a result."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Line:
    """One entry of a plot's legend."""

    series: tuple[str, ...]
    label: str = ""
    along: str = "time"  # or "condition", or an id that conditions set
    x_offset: float = 0.0
    y_offset: float = 0.0


@dataclass(frozen=True)
class Chart:
    """One plot of PEtab's visualization table."""

    lines: tuple[Line, ...]
    title: str = ""
    kind: str = "LinePlot"  # or BarPlot, ScatterPlot
    data: str = "MeanAndSD"  # or MeanAndSEM, replicate, provided
    x_label: str = ""
    y_label: str = ""
    x_scale: str = "lin"  # or log, log10, order
    y_scale: str = "lin"


@dataclass(frozen=True)
class Display:
    experiments: dict[str, str] = field(default_factory=dict)  # their names for readers, by id
    observables: dict[str, str] = field(default_factory=dict)  # the same
    charts: tuple[Chart, ...] = ()
    datasets: dict[str, str] = field(default_factory=dict)  # by series, the `datasetId` that charts go by
