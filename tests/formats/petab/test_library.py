"""Random PEtab problems mean what the petab library's linter and parameter mapping say."""

import math

import petab.v1 as library
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats

import sbml_infer as si
from tests.formats.petab.test_writing import check_round_trip

# X relaxes to (u + dose) / k, and has reached it after an equilibration.
VALUES = {"u": 1.5, "dose": 0.5, "k": 1.0}
MODEL = si.Model.from_antimony(
    "species X = 1; -> X; u + dose; X -> ; k * X; " + "; ".join(f"{name} = {x}" for name, x in VALUES.items())
)
THETA = {"k": 2.0, "p": 3.0, "s": 0.7}
BLANK = st.sampled_from(["", "NA", "nan", "NaN"])
NUMBER = st.sampled_from(["0.25", "2", "4.5"])
CONDITION = st.tuples(
    BLANK | NUMBER | st.just("p"),
    BLANK | NUMBER | st.sampled_from(["p", "dose"]),
    BLANK | NUMBER | st.just("p"),
)
POINT = st.tuples(
    BLANK | st.sampled_from("ab"), st.sampled_from("ab"), NUMBER, NUMBER, NUMBER | st.just("s"), BLANK
)
# Each replaces a text in a table. The linter refuses some of them.
EDITS = [
    ("parameters", "", ""),
    ("parameters", "k,log10,0.01", "k,log10,-1"),
    ("parameters", "k,log10,0.01,100,2.0,1,,", "k,log10,0,100,2.0,1,uniform,1;3"),
    ("parameters", "k,log10,0.01,100,2.0,1,,", "k,log10,0.01,100,2.0,1,NA,NA"),
    ("parameters", "k,log10,0.01,100,2.0,1,,", "k,log10,0.01,100,2.0,1,normal,"),
    ("parameters", "k,log10", "k,log2"),
    ("parameters", "\np,lin,0,9,3.0,1", "\np,lin,NA,NA,3.0,0"),
    ("conditions", "conditionId,dose", "conditionId,Dose"),
    ("measurements", ",remark", ",Time"),
    ("measurements", ",remark", ",Measurement"),
    ("measurements", "\ny,", "\nz,"),
    ("observables", "* X", "* Z"),
]


def write(folder, conditions, points, scale, noise, edit):
    tables = {
        "parameters": "parameterId,parameterScale,lowerBound,upperBound,nominalValue,estimate,"
        "initializationPriorType,initializationPriorParameters\n"
        "k,log10,0.01,100,2.0,1,,\np,lin,0,9,3.0,1,,\ns,log,0.1,9,0.7,1,,",
        "conditions": "conditionId,dose,u,X\n"
        + "\n".join(",".join([name, *cells]) for name, cells in zip("ab", conditions, strict=True)),
        "observables": "observableId,observableFormula,noiseFormula,observableTransformation,"
        "noiseDistribution\n"
        f"y,observableParameter1_y * X + p,s,{scale},{noise}",
        "measurements": "observableId,preequilibrationConditionId,simulationConditionId,time,measurement,"
        "observableParameters,noiseParameters,remark\n" + "\n".join(f"y,{','.join(row)},7" for row in points),
    }
    tables[edit[0]] = tables[edit[0]].replace(*edit[1:])
    for name, text in tables.items():
        (folder / f"{name}.tsv").write_text(text.replace(",", "\t") + "\n")
    (folder / "model.xml").write_text(MODEL.sbml)
    lists = "".join(f"  {x}_files: [{x}s.tsv]\n" for x in ("condition", "observable", "measurement"))
    head = "format_version: 1\nparameter_file: parameters.tsv\nproblems:\n- sbml_files: [model.xml]\n"
    (folder / "p.yaml").write_text(head + lists)
    return folder / "p.yaml"


def log_likelihood(problem):
    """From the library's tables and its mapping of parameters, with the closed form of X."""

    def value(cell):
        return THETA[cell] if cell in THETA else float(cell)

    def course(condition, start, time):
        mapping, _ = library.get_parameter_mapping_for_condition(
            condition, True, None, None, problem.condition_df, problem.parameter_df, model=problem.model
        )
        u, dose, k = (value(mapping[name]) for name in VALUES)
        stated = value(problem.condition_df.loc[condition, "X"])
        start = start if math.isnan(stated) else stated
        return (u + dose) / k + (start - (u + dose) / k) * math.exp(-k * time)

    total, observable = 0, problem.observable_df.loc["y"]
    family = stats.laplace if observable["noiseDistribution"] == "laplace" else stats.norm
    base = {"log": math.e, "log10": 10}.get(observable["observableTransformation"])
    for row in problem.measurement_df.itertuples():
        before = row.preequilibrationConditionId
        start = course(before, 1, math.inf) if isinstance(before, str) else 1
        y, m = (
            row.measurement,
            value(row.observableParameters) * course(row.simulationConditionId, start, row.time),
        )
        m += THETA["p"]
        if base:
            total -= math.log(y * math.log(base))
            y, m = math.log(y, base), math.log(m, base)
        total += family.logpdf(y, m, THETA["s"])
    return total


def check(folder, *problem):
    path = write(folder, *problem)
    theirs = library.Problem.from_yaml(path)
    if library.lint_problem(theirs):
        with pytest.raises(si.Error):
            si.Problem.load(path)
        return
    ours = si.Problem.load(path, engine="roadrunner")
    assert ours.log_likelihood(ours.nominal) == pytest.approx(log_likelihood(theirs), rel=1e-3, abs=1e-3)
    check_round_trip(ours, folder / "again")


PROBLEMS = {
    "conditions": st.tuples(CONDITION, CONDITION),
    "points": st.lists(POINT, min_size=1, max_size=4),
    "scale": BLANK | st.sampled_from(["lin", "log", "log10"]),
    "noise": BLANK | st.sampled_from(["normal", "laplace"]),
}


@settings(derandomize=True, max_examples=12, deadline=None, phases=[Phase.generate])
@given(**PROBLEMS)
def test_conditions_and_likelihood(tmp_path_factory, conditions, points, scale, noise):
    check(tmp_path_factory.mktemp("petab"), conditions, points, scale, noise, EDITS[0])


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
@settings(derandomize=True, max_examples=8, deadline=None, phases=[Phase.generate])
@given(**PROBLEMS)
def test_acceptance(tmp_path_factory, edit, conditions, points, scale, noise):
    check(tmp_path_factory.mktemp("petab"), conditions, points, scale, noise, edit)
