import math
from importlib.resources import files

import numpy as np
import pytest
import yaml
from jsonschema.validators import validator_for
from scipy import stats

import sbml_infer as si
from sbml_infer.formats.petab import read_petab

# X relaxes to u / k.
MODEL = si.Model.from_antimony(
    "compartment cell = 2; species X in cell = 1; -> X; cell * u; "
    "X -> ; cell * k * X; u = 2 * dose; dose = 1; k = 1"
)
V1 = {
    "parameter": "parameterId|parameterScale|lowerBound|upperBound|nominalValue|estimate\n"
    "k|log10|0.01|100|2|1",
    "observable": "observableId|observableFormula|noiseFormula\ny|X|0.5",
    "condition": "conditionId\nc",
    "measurement": "observableId|simulationConditionId|time|measurement\ny|c|1|1.5",
}
V2 = {
    "parameter": "parameterId|lowerBound|upperBound|nominalValue|estimate\nk|0.01|100|2|true",
    "observable": V1["observable"],
    "measurement": "observableId|experimentId|time|measurement\ny||1|1.5",
}


@pytest.fixture
def petab(tmp_path):
    def write(base, config=None, **tables):
        (tmp_path / "model.xml").write_text(MODEL.sbml)
        listed = {}
        for kind, text in (base | tables).items():
            (tmp_path / f"{kind}.tsv").write_text(text.replace("|", "\t"))
            listed[f"{kind}_files"] = [f"{kind}.tsv"]
        if base is V1:
            whole = {"format_version": 1, "parameter_file": listed.pop("parameter_files")[0]}
            whole["problems"] = [listed | {"sbml_files": ["model.xml"]}]
        else:
            model = {"location": "model.xml", "language": "sbml"}
            whole = {"format_version": "2.0.0", "model_files": {"m": model}, **listed}
        (tmp_path / "p.yaml").write_text(yaml.safe_dump(whole | (config or {})))
        return tmp_path / "p.yaml"

    return write


def with_columns(**cells):
    header, row = V1["parameter"].split("\n")
    return "|".join([header, *cells]) + "\n" + "|".join([row, *cells.values()])


def predicted(path):
    problem = si.Problem.load(path, engine="roadrunner")
    return pytest.approx(problem.predict(problem.nominal), rel=1e-4)


def relax(start, end, time):
    return end + (start - end) * math.exp(-2 * time)


def test_rows_meet_their_own_condition_whatever_the_ids(petab):
    path = petab(
        V1,
        condition="conditionId|dose|X\nNA|5|\n001|3|0\n1|k|NaN",
        measurement="observableId|simulationConditionId|time|measurement\ny|1|1|0\ny|NA|inf|0\ny|001|1|0",
    )
    assert [relax(1, 2, 1), 5, relax(0, 3, 1)] == predicted(path)


def test_only_states_carry_over_from_equilibration(petab):
    header = "observableId|preequilibrationConditionId|simulationConditionId|time|measurement"
    path = petab(
        V1,
        condition="conditionId|dose|X\nrest|4|\nblank||\nreset|3|7",
        measurement=f"{header}\ny|rest|blank|0|0\ny|rest|blank|1|0\ny|rest|reset|1|0",
    )
    assert [4, relax(4, 1, 1), relax(7, 3, 1)] == predicted(path)


def test_overrides_by_row_and_by_condition_with_log10_noise(petab):
    path = petab(
        V1,
        parameter=V1["parameter"] + "\ns|log|||3|0",
        observable="observableId|observableFormula|noiseFormula|observableTransformation\n"
        "y|observableParameter1_y * X + offset|noiseParameter1_y * y|log10",
        condition="conditionId|offset\na|1\nb|k",
        measurement="observableId|simulationConditionId|time|measurement|observableParameters|noiseParameters\n"
        "y|a|0|3|s|0.1\ny|b|0|8|5|k",
    )
    problem = si.Problem.load(path, engine="roadrunner")
    reference = stats.lognorm(np.array([0.1 * 4, 2 * 7]) * math.log(10), scale=[4, 7])
    assert problem.log_likelihood(problem.nominal) == pytest.approx(reference.logpdf([3, 8]).sum())


def test_periods_aliases_and_placeholders_of_version_2(petab):
    path = petab(
        V2,
        mapping="petabEntityId|modelEntityId\nlevel|X",
        observable="observableId|observableFormula|noiseFormula|observablePlaceholders\ny|a * level|1|a",
        condition="conditionId|targetId|targetValue\nhigh|u|8\nadd|level|level + k\ngrow|cell|4",
        experiment="experimentId|time|conditionId\ne|-inf|high\ne|2|add\ne|1|\ne|3|grow",
        measurement="observableId|experimentId|time|measurement|observableParameters\ny|e|1|0|1\ny|e|2|0|10\ny|e|3|0|1",
    )
    assert [4, 60, relax(6, 4, 1)] == predicted(path)


LN10 = math.log(10)


@pytest.mark.parametrize(
    ("base", "cells", "reference", "mode"),
    [
        (V1, "log10||", stats.loguniform(0.01, 100), None),
        (V1, "lin||", stats.uniform(0.01, 99.99), None),
        (V1, "log10|uniform|1;500", stats.uniform(1, 99), None),
        (V1, "log10|parameterScaleUniform|-1;1", stats.loguniform(0.1, 10), None),
        (V1, "log10|normal|2;1", stats.norm(2, 1), 2),
        (V1, "lin|parameterScaleLaplace|2;1", stats.laplace(2, 1), 2),
        (V1, "log10|parameterScaleNormal|1;0.5", stats.lognorm(0.5 * LN10, scale=10), 10),
        (V1, "log|parameterScaleLaplace|1;0.5", stats.loglaplace(2, scale=math.e), math.e),
        (V1, "log10|logNormal|0;1", stats.lognorm(1), 1 / math.e),
        (V1, "lin|logLaplace|0;0.5", stats.loglaplace(2), 1),
        (V2, "||", stats.uniform(0.01, 99.99), None),
        (V2, "|log-uniform|1;10", stats.loguniform(1, 10), 0.01),
        (V2, "|log-normal|0;1", stats.lognorm(1), 1 / math.e),
        (V2, "|cauchy|2;1", stats.cauchy(2, 1), 2),
        (V2, "|chisquare|4", stats.chi2(4), 2),
        (V2, "|exponential|3", stats.expon(scale=3), 0.01),
        (V2, "|gamma|3;2", stats.gamma(3, scale=2), 4),
        (V2, "|rayleigh|3", stats.rayleigh(scale=3), 3),
    ],
)
def test_priors_have_the_stated_density_and_mode(petab, base, cells, reference, mode):
    columns = (
        "objectivePriorType|objectivePriorParameters" if base is V1 else "priorDistribution|priorParameters"
    )
    table = f"parameterId|lowerBound|upperBound|estimate|parameterScale|{columns}\nk|0.01|100|1|{cells}"
    prior = read_petab(petab(base, parameter=table)).parameters[0].prior
    x = np.array([1.5, 4, 9])
    assert np.exp(prior.log_density(x)) == pytest.approx(
        reference.pdf(x) / np.diff(reference.cdf([0.01, 100]))
    )
    shape = prior.log_shape(grid := np.geomspace(0.01, 100, 2001))
    assert not shape.any() if mode is None else grid[shape.argmax()] == pytest.approx(mode, rel=0.01)


def test_an_initialization_prior_moves_the_starts_and_not_the_objective(petab):
    table = with_columns(initializationPriorType="uniform", initializationPriorParameters="3;4")
    [parameter] = read_petab(petab(V1, parameter=table)).parameters
    assert (parameter.prior, parameter.start) == (si.LogUniform(0.01, 100), si.Uniform(3, 4))


def test_fits_start_evenly_on_the_scale_unless_an_initialization_prior_says_otherwise(petab):
    table = with_columns(objectivePriorType="normal", objectivePriorParameters="2;0.1")
    assert read_petab(petab(V1, parameter=table)).parameters[0].start == si.LogUniform(0.01, 100)


def test_a_log_scale_may_reach_0_beside_an_initialization_prior(petab):
    table = with_columns(initializationPriorType="uniform", initializationPriorParameters="3;4")
    measurement = f"{MEASUREMENTS}y|c|inf|4"
    problem = si.Problem.load(petab(V1, parameter=table.replace("0.01", "0"), measurement=measurement))
    assert si.fit(problem, seed=1, workers=1, progress=False).best["k"] == pytest.approx(0.5, rel=1e-3)


def test_version_2_takes_null_lists_and_refuses_the_conditions_of_version_1(petab):
    assert [relax(1, 1, 1)] == predicted(petab(V2, {"condition_files": None, "extensions": None}))
    with pytest.raises(si.Error, match=r"'simulationConditionId' is 'c'.*experiment table"):
        read_petab(petab(V2, measurement=V1["measurement"]))


def test_an_unbounded_parameter_can_be_evaluated_and_fitted(petab):
    table = "parameterId|lowerBound|upperBound|nominalValue|estimate\nk|-inf|inf|2|true"
    path = petab(V2, parameter=table, measurement="observableId|time|measurement\ny|1|1")
    problem = si.Problem.load(path, engine="roadrunner")
    assert problem.log_likelihood([2]) == pytest.approx(stats.norm(0, 0.5).logpdf(0))
    assert problem.space.start_quantile(np.array([0.5])) == pytest.approx(2)
    assert np.isfinite(problem.gradient([3])).all()


MEASUREMENTS = "observableId|simulationConditionId|time|measurement|noiseParameters\n"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"measurement": MEASUREMENTS + "y|c|1|1\nyy|c|1|1"},
            "measurement.tsv, row 3: 'yy'.*Did you mean 'y'",
        ),
        ({"measurement": MEASUREMENTS + "y|d|1|1"}, "'d' is not a condition"),
        ({"measurement": MEASUREMENTS + "y|c|1|NaN"}, "no gaps"),
        ({"measurement": MEASUREMENTS + "y|c|-1|1"}, "before its experiment starts"),
        ({"measurement": MEASUREMENTS + "y|c|1|1|0.5"}, "0 noise placeholder"),
        ({"measurement": "observableId|simulationConditionId|measurement\ny|c|1"}, "needs a column 'time'"),
        ({"observable": "observableId|observableFormula|noiseFormula\ny|x|1"}, "row 2.*Did you mean 'X'"),
        (
            {"observable": "observableId|observableFormula|noiseFormula\ny|__import__('os')|1"},
            "not a formula",
        ),
        ({"condition": "conditionId|dos\nc|1"}, "Did you mean 'dose'"),
        ({"condition": "conditionId\nc\nc"}, "a second time"),
        ({"parameter": V1["parameter"].replace("0.01", "0")}, "above 0"),
        ({"parameter": V1["parameter"].replace("|2|1", "||0")}, "needs a nominalValue"),
        ({"config": {"parameter_file": "https://example.invalid/p.tsv"}}, "URLs are never opened"),
        ({"config": {"parameter_file": "lost.tsv"}}, "lost.tsv, which is not in"),
        (
            {"measurement": MEASUREMENTS.replace("noiseP", "NoiseP") + "y|c|1|1|2"},
            "Head it 'noiseParameters'",
        ),
        (
            {
                "measurement": MEASUREMENTS.replace("noiseParameters", "observableTransformation")
                + "y|c|1|1|log"
            },
            "'observableTransformation' is 'log'.*in the observable table",
        ),
        ({"parameter": with_columns(priorDistribution="normal")}, "in objectivePriorType"),
        (
            {
                "parameter": with_columns(
                    objectivePriorType="parameterScaleUniform", objectivePriorParameters="3;4"
                )
            },
            "'objectivePriorParameters' is '3;4'.*bounds 0.01 and 100",
        ),
        ({"condition": "conditionId|dose|u\nc|u|dose"}, "defined by each other"),
        ({"observable": "observableId|observableFormula|noiseFormula\ny|X/max(X)|1"}, "max of one value"),
        ({"config": {"problems": [{}]}}, "not valid PEtab"),
        ({"config": {"format_version": 3}}, "version 3"),
    ],
)
def test_mistakes_are_named(petab, changes, message):
    with pytest.raises(si.Error, match=message):
        read_petab(petab(V1, **changes))


def test_measurements_may_repeat_what_the_observable_table_says(petab):
    header, row = V1["measurement"].split("\n")
    repeated = f"{header}|observableTransformation|noiseDistribution\n{row}|lin|normal"
    assert predicted(petab(V1, measurement=repeated)) == [1]


def damaged(node):
    """Copies of a YAML tree in which one entry is missing, misspelt, or a number."""
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        for value in (7, *damaged(node[key])):
            copy = node.copy()
            copy[key] = value
            yield copy
        if isinstance(node, dict):
            rest = {other: value for other, value in node.items() if other != key}
            yield from (rest, rest | {f"{key}x": node[key]})


@pytest.mark.parametrize(("version", "base"), [(1, V1), (2, V2)])
def test_the_yaml_file_is_refused_where_the_schema_of_the_petab_library_refuses_it(petab, version, base):
    schema = yaml.safe_load((files("petab") / f"schemas/petab_schema.v{version}.0.0.yaml").read_text())
    official = validator_for(schema)(schema)
    path = petab(
        base, {"id": "p", "extensions": {"e": {"version": "1.0", "required": False}}} if version == 2 else {}
    )
    config = yaml.safe_load(path.read_text())
    stated, verdicts = {"format_version": config.pop("format_version")}, []
    for variant in (config, *damaged(config)):
        path.write_text(yaml.safe_dump(stated | variant))
        try:
            read_petab(path)
            is_valid = True
        except si.Error as error:
            is_valid = "not valid PEtab" not in str(error)
        assert is_valid == official.is_valid(stated | variant), variant
        verdicts.append(is_valid)
    assert verdicts[0] and verdicts.count(False) > 15


def test_tables_saved_with_decimal_commas(petab):
    path = petab(
        V1,
        parameter=V1["parameter"].replace(".", ","),
        observable="observableId|observableFormula|noiseFormula\ny|max(X,0)|noiseParameter1_y",
        condition="conditionId|dose\nc|2,5\nd|k",
        measurement=MEASUREMENTS + "y|c|1|1,250|0,5\ny|d|1|2|k",
    )
    description = read_petab(path)
    assert description.measurements[["value", "override_0"]].to_numpy().tolist() == [[1.25, 0.5], [2, "k"]]
    assert description.experiments["c"][0].changes["dose"].value == 2.5


def test_aliases_cannot_blow_up_a_yaml_file(petab):
    nested = ["x"]
    for _ in range(30):
        nested = [nested, nested]
    with pytest.raises(si.Error, match="20 aliases"):
        read_petab(petab(V1, {"problems": nested}))


def test_a_required_extension_is_refused_by_name(petab):
    with pytest.raises(si.Unsupported, match="sciml"):
        read_petab(petab(V2, {"extensions": {"sciml": {"version": "1.0.0", "required": True}}}))
