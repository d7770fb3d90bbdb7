"""The figure of data and fit, on synthetic tables whose curves have closed forms."""

import io
from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import sbml_infer as si
from sbml_infer.model.units import stated_units
from sbml_infer.report.layout import Layout
from sbml_infer.report.plots.fit import curves as curves_figure
from tests.formats.petab.test_display import load

MODEL = si.Model.from_antimony("X' = L + D - k * X; Y := 2 * X; X = 0; k = 1; L = 1; D = 0")


def rise(dose, time):
    return dose * (1 - np.exp(-time))


def table(doses, times, **columns):
    rows = pd.DataFrame(product(doses, times), columns=["L", "time"], dtype=float)
    return rows.assign(X=rise(rows["L"], rows["time"]) + 0.01, **columns)


def problem(data, **options):
    return si.Problem(
        MODEL, data, {"k": si.LogUniform(0.1, 10)}, **{"engine": "roadrunner", "set": {"L": "L"}} | options
    )


def figure(case, **options):
    return curves_figure(SimpleNamespace(problem=case, theta=case.nominal), **options)


def legend(sheet):
    return [text.get_text() for text in sheet.legends[0].texts]


def curves(axes):
    return [line.get_xydata().T for line in axes.lines if line.get_linestyle() == "-"]


def test_conditions_share_a_panel_and_are_labelled_by_what_differs():
    sheet = figure(problem(table([20, 4], [1, 2, 3], D=0), set={"L": "L", "D": "D"}))
    [axes] = sheet.axes
    assert axes.get_title() == "X" and legend(sheet) == ["L = 4", "L = 20", "model", "measured"]
    for dose, (time, value) in zip([4, 20], curves(axes), strict=True):
        assert len(time) > 100 and value == pytest.approx(rise(dose, time), abs=1e-4)
    assert not axes.collections  # the table states no errors


@pytest.mark.parametrize(("doses", "scale"), [([0, 1, 10, 100], "symlog"), ([2, 4, 8], "linear")])
def test_a_response_is_drawn_against_the_dose_and_solved_between_the_doses(doses, scale):
    [axes] = figure(problem(table(doses, [2]))).axes
    [(dose, value)] = curves(axes)
    assert (axes.get_title(), axes.get_xlabel(), axes.get_xscale()) == ("X, at time 2", "L", scale)
    assert len(dose) > 2 * len(doses) and value == pytest.approx(rise(dose, 2), rel=1e-4)


def test_stated_errors_are_bars_and_logarithmic_noise_has_its_axis():
    data = table([1], [1, 2, 3], sd=[0.1, 0.2, 0.3])
    [axes] = figure(problem(data)).axes
    ends = np.array(axes.collections[0].get_segments())[:, :, 1]
    assert ends == pytest.approx(data[["X"]].to_numpy() + np.outer(data["sd"], [-1, 1]))
    assert figure(problem(data.drop(columns="sd"), noise="lognormal")).axes[0].get_yscale() == "log"


def test_a_steady_state_stands_at_the_end_of_its_course():
    [axes] = figure(problem(table([3], [1, 2, 3, np.inf]))).axes
    assert axes.get_xticklabels()[-1].get_text() == "∞"
    assert axes.lines[-1].get_xydata().tolist() == [[axes.get_xticks()[-1], pytest.approx(3, rel=1e-4)]]


@pytest.mark.parametrize("seed", range(12))
def test_any_design_shows_every_measurement_and_tells_its_curves_apart(seed):
    rng = np.random.default_rng(seed)
    levels = [rng.choice(x, rng.integers(1, len(x) + 1), replace=False) for x in (DOSES, [0, 1, 5], TIMES)]
    data = pd.DataFrame(product(*levels, "XY"), columns=["L", "D", "time", "observable"]).assign(value=1.0)
    data = data.sample(max(3, int(len(data) * rng.random())), replace=True, random_state=seed)
    layout = Layout(problem(data, set={"L": "L", "D": "D"}).description)
    shown = np.concatenate([trace.rows for panel in layout.panels for trace in panel.traces])
    assert {*shown} == {*range(len(data))}
    for panel in layout.panels:
        names = panel.categories or [trace.label for trace in panel.traces]
        assert len({*names}) == len(names)
        assert sum(len(trace.rows) for trace in panel.traces) > 1 or panel is layout.panels[-1]


DOSES, TIMES = [0, 0.1, 1, 2, 3, 10, 30, 100, 300], [0, 1, 2, 5, 10, np.inf]


def test_many_panels_continue_with_whole_titles_and_no_text_on_another():
    names = [f"a_long_name_of_an_observable_from_experiment_{i}" for i in range(13)]
    data = pd.concat(
        table([i + 1, i + 20], [1, 2, 3]).rename(columns={"X": "value"}).assign(observable=name)
        for i, name in enumerate(names)
    )
    case = problem(data.assign(value=1e-5 * data["value"]), observe=dict.fromkeys(names, "1e-5 * X"))
    sheet, last = figure(case), figure(case, page=2)
    assert [axes.get_title().replace("\n", "") for axes in sheet.axes] == names and len(last.axes) == 1
    canvas = FigureCanvasAgg(sheet)
    canvas.draw()
    parts = [x for axes in sheet.axes for x in (axes.title, axes.xaxis.label, axes.get_legend())]
    parts += [x for axes in sheet.axes for x in axes.yaxis.findobj(Text) if x is axes.yaxis.offsetText]
    boxes = [x.get_window_extent(canvas.get_renderer()) for x in (*parts, *sheet.legends)]
    assert not any(a.overlaps(b) for a, b in combinations([x for x in boxes if x.width], 2))
    with pytest.raises(si.Error, match="has 2 page"):
        figure(case, page=3)
    with pytest.raises(si.Error, match="a series or an observable"):
        figure(case, series=["Z"])


def test_petabs_visualization_table_comes_first_and_what_it_leaves_out_follows(tmp_path):
    case = load(tmp_path)
    courses, doses, rest = (sheet := figure(case)).axes
    assert [x.get_title() for x in (courses, doses, rest)] == ["Courses", "y", "Level"]
    assert (courses.get_ylabel(), doses.get_xscale()) == ("Ca²⁺ [μM]", "log")
    assert legend(sheet)[:2] == ["one", "ten"]
    # The mean of 0.6 and 0.8 with their SD, at the time less the offset.
    assert courses.lines[0].get_xydata() == pytest.approx(np.array([[0, 0.7], [1, 0.9]]))
    assert courses.collections[0].get_segments()[0][:, 1] == pytest.approx(
        0.7 + 0.02**0.5 * np.array([-1, 1])
    )
    plain = figure(case, visualization=False)
    assert len(plain.axes) == 2 and legend(plain)[:4] == ["low", "high", "Li", "Wu"]


@pytest.mark.parametrize("kind", ["BarPlot", "ScatterPlot"])
def test_the_other_kinds_of_plot(tmp_path, kind):
    sheet = figure(load(tmp_path, f"plotId,plotTypeSimulation,yValues\np,{kind},y"), series=["y"])
    sheet.savefig(io.BytesIO(), format="svg")
    marks = [x for x in sheet.axes[0].lines if x.get_marker() == ("_" if kind == "BarPlot" else "o")]
    x, y = np.vstack([mark.get_xydata() for mark in marks]).T
    assert x.tolist() == ([0, 1, 2] if kind == "BarPlot" else [2, 20, 200])
    assert y == pytest.approx(2 * rise(np.array([1, 10, 100]), 5), rel=1e-4)


def test_units_are_those_that_the_model_states():
    model = si.Model.from_antimony(
        "unit time_unit = 60 second; unit nmol = 1e-9 mole; unit substance = 1e-9 mole; compartment c = 1;"
        "c has litre; species X in c = 1; substanceOnly species N in c = 1;"
        "k = 1; q = 1; q has nmol; X -> ; k * X"
    )
    assert stated_units(model, "XNkq") == ("min", {"X": "nmol/L", "N": "nmol", "k": "", "q": "nmol"})
    assert stated_units(MODEL, "X") == ("", {"X": ""})


@pytest.mark.parametrize("time", [0, 2, np.inf])
def test_the_only_observable_that_was_measured_once_lies_on_its_course(time):
    data = pd.concat([table([1], [1, 2, 4]), pd.DataFrame({"L": [1], "time": [time], "Y": [1.7]})])
    axes = figure(problem(data)).axes[1]
    x, y = max((line.get_data() for line in axes.lines), key=lambda both: len(both[0]))
    assert axes.get_title() == "Y" and (x[0], x[-1]) == (0, 4)
    assert y == pytest.approx(2 * rise(1, x), abs=1e-4)
