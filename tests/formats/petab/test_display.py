from dataclasses import replace

import pytest
import yaml
from scipy import stats

import sbml_infer as si
from sbml_infer.formats.petab.display import without_tex
from sbml_infer.problem.display import Chart, Line

MODEL = "X' = L - k * X; X = 0; k = 1; L = 1"
TABLES = {
    "parameter": "parameterId,parameterScale,lowerBound,upperBound,nominalValue,estimate\nk,log10,0.1,10,1,1",
    "observable": "observableId,observableName,observableFormula,noiseFormula\nx,Level,X,0.1\ny,,2 * X,0.1",
    "condition": "conditionId,conditionName,L\nc1,low,1\nc2,high,10\nc3,,100",
    "measurement": "observableId,simulationConditionId,time,measurement,datasetId\n"
    "x,c1,1,0.6,x_c1\nx,c1,1,0.8,x_c1\nx,c1,2,0.9,x_c1\nx,c2,1,6,Li\nx,c2,2,9,Li\nx,c2,1,6,Wu\nx,c2,2,8,Wu\n"
    "y,c1,5,2,doses\ny,c2,5,20,doses\ny,c3,5,200,doses",
}
CHARTS = (
    "plotId,plotName,datasetId,xValues,xOffset,xScale,yLabel,legendEntry\n"
    "p,Courses,x_c1,time,-1,,Ca$^{2+}$ [$\\mu$M],one\np,Courses,Li,time,0,,,ten\np,Courses,simulated,,,,,\n"
    "q,,doses,L,,log10,,"
)


def load(folder, visualization=CHARTS):
    for kind, text in (TABLES | {"visualization": visualization}).items():
        (folder / f"{kind}.tsv").write_text(text.replace(",", "\t") + "\n")
    (folder / "model.xml").write_text(si.Model.from_antimony(MODEL).sbml)
    kinds = ("observable", "condition", "measurement", "visualization")
    files = {f"{kind}_files": [f"{kind}.tsv"] for kind in kinds} | {"sbml_files": ["model.xml"]}
    config = {"format_version": 1, "parameter_file": "parameter.tsv", "problems": [files]}
    (folder / "problem.yaml").write_text(yaml.safe_dump(config))
    return si.Problem.load(folder / "problem.yaml")


def test_series_have_the_shortest_names_that_tell_them_apart(tmp_path):
    series = load(tmp_path).description.measurements["series"]
    assert series.unique().tolist() == ["x in c1", "x in c2, Li", "x in c2, Wu", "y"]


def test_names_and_charts_are_read_and_stored(tmp_path):
    si.fit(load(tmp_path), si.Multistart(starts=1), seed=1, out=tmp_path / "run", progress=False)
    display = si.load(tmp_path / "run").problem.description.display
    assert (display.experiments, display.observables) == ({"c1": "low", "c2": "high"}, {"x": "Level"})
    courses = Line(("x in c1",), "one", x_offset=-1), Line(("x in c2, Li",), "ten")
    assert display.charts == (
        Chart(courses, "Courses", y_label="Ca²⁺ [μM]"),
        Chart((Line(("y",), along="L"),), x_scale="log10"),
    )


def shown(problem):
    """What is drawn, with measured values in place of the names of series."""
    description = problem.description
    values, display = description.measurements.set_index("series")["value"], description.display
    charts = [
        replace(x, lines=[replace(y, series=sorted(values[values.index.isin(y.series)])) for y in x.lines])
        for x in display.charts
    ]
    return display.experiments, display.observables, charts, values.index.factorize()[0].tolist()


@pytest.mark.parametrize(
    "table",
    [
        CHARTS,
        "plotId,yValues,datasetId,legendEntry,plotTypeData\np,x,,=all,replicate\nq,x,Wu,-Wu,\nr,,,,",
    ],
)
def test_names_and_charts_survive_a_save(tmp_path, table):
    saved = (problem := load(tmp_path, table)).save(tmp_path / "saved")
    assert problem.description.display.charts and shown(si.Problem.load(saved)) == shown(problem)
    assert "\t=" not in (tmp_path / "saved" / "problem_visualizations.tsv").read_text()


def test_a_chart_goes_with_its_data_and_version_2_has_none(tmp_path):
    smaller = load(tmp_path).drop("y")
    assert shown(si.Problem.load(smaller.save(tmp_path / "one")))[2] == shown(smaller)[2][:1]
    with pytest.warns(UserWarning, match="no visualization table"):
        saved = smaller.free({"k": stats.gamma(2)}).save(tmp_path / "two")
    assert shown(si.Problem.load(saved))[:3] == ({}, {"x": "Level"}, [])


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("plotId,xValues\np,Lx", "row 2: 'Lx'"),
        ("plotId,yScale\np,ln", "row 2: 'ln'"),
        ("plotId,xOffset\np,late", "must be numbers"),
    ],
)
def test_a_faulty_table_costs_a_note_and_not_the_problem(tmp_path, table, complaint):
    description = load(tmp_path, table).description
    assert not description.display.charts and complaint in description.notes[-1]


def test_dollars_that_are_no_formula_stay():
    assert without_tex("from $5 to $6") == "from $5 to $6"
    assert without_tex(r"H$_2$O$_2$, TGF$\beta$, $\Delta$") == "H₂O₂, TGFβ, Δ"
