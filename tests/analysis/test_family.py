"""A polynomial in time with normal priors has closed forms for every variant's fit and evidence."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.api import families
from sbml_infer.cli import main
from sbml_infer.engines.batch.engine import BatchEngine

T, SD, IDS = np.linspace(0.2, 2, 8), 0.3, ["b", "c"]
Y = 1 + 0.35 * T + SD * np.random.default_rng(1).normal(size=len(T))  # synthetic
MODEL = si.Model.from_antimony("x' = b + 2 * c * time; x = a; a = 1; b = 0.5; c = 0.1")
TABLE = pd.DataFrame({"time": T, "x": Y, "x_sd": SD})
COLUMNS = {"a": T**0, "b": T, "c": T**2}
SUBSETS = {"none": "", "with c": "c", "with b": "b", "with b, c": "bc"}


def family(prior=(-20, 20), **options):
    return si.Problem(MODEL, TABLE, dict.fromkeys("abc", prior), **options).variants({"b": 0, "c": 0})


def rows(ids):
    return np.column_stack([COLUMNS[x] for x in "a" + ids])


def least_squares(matrix, y=Y, sd=SD):
    return stats.norm.logpdf(y, matrix @ np.linalg.lstsq(matrix, y)[0], sd).sum()


def inclusion(logs):
    shares = np.exp(np.subtract(logs, max(logs)))
    return np.array([shares @ [x in own for own in SUBSETS.values()] for x in IDS]) / shares.sum()


@pytest.mark.parametrize("engine", ["batch", "roadrunner"])
def test_a_variant_is_the_problem_with_those_values_fixed(engine):
    whole = si.Problem(
        MODEL,
        TABLE,
        {"a": None, "b": None, "c": None, "s": (0.1, 10)},
        observe={"x": "s * x + b"},
        engine=engine,
    )
    rng = np.random.default_rng(0)
    for held in ({"b": 0}, {"s": 2, "a": -1}, {"a": 1, "b": 0, "c": 3, "s": 1}):
        variant, fixed = whole.variant(held), whole.fix(held)
        theta = rng.uniform(0.5, 2, (3, len(fixed.space)))
        assert variant.log_likelihood(theta) == pytest.approx(fixed.log_likelihood(theta), rel=1e-5)
        assert variant.gradient(theta) == pytest.approx(fixed.gradient(theta), rel=1e-3)
    assert np.array_equal(pickle.loads(pickle.dumps(variant)).predict(theta), variant.predict(theta))


def test_a_family_compiles_once(monkeypatch):
    built, build = [], BatchEngine.__init__
    monkeypatch.setattr(BatchEngine, "__init__", lambda *arguments: built.append(1) or build(*arguments))
    models = family()
    assert list(models) == list(SUBSETS) and "with a" not in models and "with c, b" not in models
    assert all(np.isfinite(x.log_likelihood(x.nominal)) for x in models.values()) and len(built) == 1


def test_inclusion_by_criteria_is_that_of_least_squares():
    result = si.compare(family(), criterion="BIC", prior={"c": 0.2}, seed=0)
    fits = [least_squares(rows(ids)) for ids in SUBSETS.values()]
    assert list(result.criteria["log-likelihood"][list(SUBSETS)]) == pytest.approx(fits, abs=1e-4)
    logs = [
        x - len(ids) * np.log(8) / 2 + np.log(0.25) * ("c" in ids)
        for x, ids in zip(fits, SUBSETS.values(), strict=True)
    ]
    assert list(result.inclusion) == pytest.approx(inclusion(logs), abs=1e-4)
    assert result.winner == list(SUBSETS)[np.argmax(logs)] and "All 4 models" in result.summary()


@pytest.mark.slow
def test_inclusion_by_evidence_is_the_closed_form_within_its_errors(tmp_path):
    method = si.FlowMcmc(sensitivity=False)
    si.select(family(si.Normal(0, 1)), method, prior={"c": 0.8}, seed=0, out=tmp_path)
    choice = si.load(tmp_path)
    logs = np.array(
        [
            stats.multivariate_normal.logpdf(Y, cov=rows(x) @ rows(x).T + SD**2 * np.eye(8))
            for x in SUBSETS.values()
        ]
    )

    def agrees(odds):
        truth = inclusion(logs + [np.log(odds) * ("c" in ids) for ids in SUBSETS.values()])
        return (np.abs(choice.inclusion - truth) < 4 * choice.inclusion_errors).all()

    assert agrees(4) and not agrees(3) and "Mechanisms" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_search_finds_the_best_of_all_subsets_from_a_few():
    rng, times, count = np.random.default_rng(0), np.linspace(0, 3, 40), 11
    waves = np.cos(np.outer(times, np.linspace(0.5, 6, count)))
    y = 1 + waves[:, [1, 4, 8]] @ [1, -0.7, 0.5] + 0.1 * rng.normal(size=len(times))  # synthetic
    terms = " + ".join(f"k{i} * cos({w} * time)" for i, w in enumerate(np.linspace(0.5, 6, count)))
    ids = [f"k{i}" for i in range(count)]
    model = si.Model.from_antimony(f"x := a + {terms}; a = 1; " + "; ".join(f"{x} = 0.1" for x in ids))
    table = pd.DataFrame({"time": times, "x": y, "x_sd": 0.1})
    models = si.Problem(model, table, dict.fromkeys(["a", *ids], (-50, 50))).variants(dict.fromkeys(ids, 0))
    result = si.compare(models, criterion="BIC", models=120, seed=0)
    bic = {
        own: (1 + len(own)) * np.log(40)
        - 2 * least_squares(np.column_stack([times**0, waves[:, own]]), y, 0.1)
        for size in range(count + 1)
        for own in itertools.combinations(range(count), size)
    }
    best = min(bic, key=bic.get)
    assert result.winner == "with " + ", ".join(ids[i] for i in best)
    assert result.criteria["BIC"].iloc[0] == pytest.approx(bic[best], abs=1e-3)
    assert (
        len(result.criteria) < 150 and f"Only {len(result.criteria)} of the 2,048 models" in result.summary()
    )


@pytest.mark.slow
def test_the_evidence_of_a_large_family_is_that_of_its_best_models_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(families, "MOST_LISTED", 3)
    monkeypatch.setattr(families, "SHORTLIST", 2)
    choice = si.select(
        family(), si.TemperedSmc(particles=200, error=1, sensitivity=False), seed=0, out=tmp_path
    )
    bic = {name: len(ids) * np.log(8) - 2 * least_squares(rows(ids)) for name, ids in SUBSETS.items()}
    assert list(choice.problems) == sorted(bic, key=bic.get)[:2] and list(choice.inclusion.index) == IDS
    assert "shares among the 2 best models by BIC" in choice.summary()


@pytest.fixture
def selection(tmp_path):
    """In its PEtab problem, `c` is not estimated."""
    file = si.Problem(MODEL, TABLE, dict.fromkeys("abc", (-20, 20))).save(tmp_path / "petab")
    [table] = file.parent.glob("*param*")
    parameters = pd.read_csv(table, sep="\t")
    parameters.assign(estimate=[1, 1, 0]).to_csv(table, sep="\t", index=False)

    def write(*lines):
        head = "model_subspace_id\tmodel_subspace_petab_yaml\tb\tc"
        (tmp_path / "space.tsv").write_text(
            "\n".join([head, *(x.replace("@", f"petab/{file.name}") for x in lines)])
        )
        (yaml := tmp_path / "select.yaml").write_text(
            "format_version: beta_1\ncriterion: AIC\nmethod: forward\nmodel_space_files: [space.tsv]"
        )
        return yaml

    return write


def test_the_command_reads_petab_select_and_stores_its_result(selection, tmp_path, capsys):
    file = selection("M\t@\t0;estimate\t0;estimate", "N\t@\t0.35\t")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["compare", str(file), "--out", str(tmp_path / "run"), "--seed", "0"])
    result = si.load(tmp_path / "run")
    expected = {"M-00": "", "M-01": "c", "M-10": "b", "M-11": "bc"}
    expected = {name: 2 * (1 + len(ids)) - 2 * least_squares(rows(ids)) for name, ids in expected.items()}
    expected["N-00"] = 2 - 2 * least_squares(rows(""), Y - 0.35 * T - 0.1 * T**2)
    assert result.criteria["AIC"].to_dict() == pytest.approx(expected, abs=1e-3)
    assert f"AIC prefers '{min(expected, key=expected.get)}'" in capsys.readouterr().out
    assert "Mechanisms" in (tmp_path / "run/report.html").read_text()
    exported = si.Model.load(result.export(tmp_path / "best.xml")).simulate(T, ["x"])["x"]
    assert stats.norm.logpdf(Y, exported, SD).sum() == pytest.approx(
        result.criteria["log-likelihood"].iloc[0], abs=1e-3
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["M\t@\t0;maybe\t0"], "space.tsv, row 2: 'b' is '0;maybe'"),
        (["M\t@\t0\t0", "M\t@\t1\t0"], "row 3: The subspace 'M' is listed twice"),
        (["M\tnone.yaml\t0\t0"], "names the file none.yaml"),
    ],
)
def test_mistakes_in_a_model_space_are_named(selection, lines, message):
    with pytest.raises(si.Error, match=message):
        si.Family.load(selection(*lines))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.variants({"z": 0}), "'z' is not an estimated parameter"),
        (lambda x: x.variants({"b": "off"}), "one finite number"),
        (lambda x: x.variants(["b"]), "the value that switches it off"),
        (lambda x: si.compare(x.variants({"b": 0}), prior={"b": 1}), "between 0 and 1"),
        (lambda x: si.select(x.variants({"b": 0}), prior={"none": 1}), "no weight for 'with b'"),
        (lambda x: si.compare(x.variants({"b": 0}), criterion="DIC"), "not a criterion"),
    ],
)
def test_mistakes_in_a_call_are_named(call, message):
    with pytest.raises(si.Error, match=message):
        call(si.Problem(MODEL, TABLE, ["a", "b"]))


@pytest.mark.parametrize(
    ("equations", "options", "idle"),
    [
        ("x' = 1 - k * x - V * x / (K + x)", {}, ["K"]),
        ("J: x -> ; W * x / (K + x); -> x; 1 - k * x; W = 2 * V", {}, ["K"]),
        ("x' = 1 - k * x - V * y; y' = x - K * y; y = 0", {}, ["K"]),
        ("x' = 1 - k * x - V * y; y' = x - K * y; y = 0", {"observe": {"x": "x + y"}}, []),
        ("x' = 1 - k * x; y' = x - K * y; y = 0", {"observe": {"x": "x + V * y"}}, ["K"]),
        ("x' = 1 - k * x / (1 + V * x^K)", {}, ["K"]),
        ("x' = 1 - k * x - V * x / (K + x)", {"observe": {"x": "K * x"}}, []),
        ("x' = 1 - k * x - W * x / (K + x); W = V; at time > 1: W = 1", {}, []),
        ("x' = 1 - k * x - V * x / (K + x); at time > K: x = 0", {}, []),
        ("x' = 1 - k * x - y * x / (K + x); y' = 1; y = V", {}, []),
    ],
)
def test_the_idle_parameters_are_those_that_no_longer_change_the_likelihood(equations, options, idle):
    model = si.Model.from_antimony(f"{equations}; x = 0.1; k = 1; V = 1; K = 1")
    both = si.Problem(model, TABLE, ["k", "V", "K"], engine="roadrunner", **options).variants({"V": 0})
    assert [both.idle(member) for member in both.members()] == [idle, []]
    assert (np.ptp(both["none"].log_likelihood([[1, 0.5], [1, 1.5]])) < 1e-4) == bool(idle)


SATURATING = si.Model.from_antimony("x' = 1 - V * x / (K + x); x = a; a = 0; V = 0.5; K = 1")


def test_a_criterion_does_not_count_what_a_missing_mechanism_leaves_idle(tmp_path, monkeypatch):
    monkeypatch.setattr(si.Result, "report", lambda _, path: path)
    table = TABLE.assign(x=Y + 0.65 * T)
    whole = si.Problem(SATURATING, table, {"a": (0.1, 5), "V": (0.1, 5), "K": (0.1, 5)})
    si.compare(whole.variants({"V": 0}), seed=0, out=tmp_path)
    result = si.load(tmp_path)
    assert result.criteria.loc["none", "AIC"] == pytest.approx(
        2 - 2 * least_squares(rows(""), table["x"] - T)
    )
    assert result.criteria.loc["with V", "parameters"] == 3 and "not counted: K." in result.summary()


@pytest.mark.slow
def test_a_mechanism_is_not_needed_just_because_the_model_without_it_divides_by_zero():
    text = si.compare(
        si.Problem(SATURATING, TABLE, {"V": (0.1, 5), "K": (0.1, 5)}).variants({"K": 0}), seed=0
    ).summary()
    assert "NO VERDICT on K." in text and "values tried for 'none'" in text and "Needed" not in text
