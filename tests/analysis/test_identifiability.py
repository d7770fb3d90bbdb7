"""The verdicts of the first four models are those in the tests of StructuralIdentifiability.jl."""

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si
from sbml_infer.analysis import series
from sbml_infer.analysis.identifiability import numerical, structure_of
from sbml_infer.cli import main


def problem(equations, values, observed, estimate=None, **options):
    """Every value is unknown, unless `estimate` names some. The table only says what is measured."""
    model = si.Model.from_antimony(f"{equations}; " + "; ".join(f"{x} = {y}" for x, y in values.items()))
    table = pd.DataFrame({"time": [0.5, 1, 2, 5], "y": 1.0, "y_sd": 0.1})
    priors = {x: (values[x] / 3, values[x] * 3) for x in estimate or values}
    return si.Problem(model, table, priors, observe={"y": observed}, **options)


def undetermined(found, of):
    return {name for name, known in zip(of.parameter_ids, found.determined, strict=True) if not known}


COMPARTMENTS = (
    "x0' = -(a01 + a21) * x0 + a12 * x1; x1' = a21 * x0 - a12 * x1",
    {"a01": 0.4, "a21": 0.7, "a12": 1.1, "x0": 2, "x1": 0.5},
    "x0",
)
PREDATORS = {"a": 1, "b": 0.9, "c": 0.1, "d": 0.2, "x0": 1, "x1": 0.7}
PUBLISHED = {
    "compartments": (*COMPARTMENTS, {"a01", "a21", "a12", "x1"}),
    "predators": (
        "x0' = a * x0 - b * x0 * x1 + 1 + sin(time); x1' = c * x1 + d * x0 * x1",
        PREDATORS,
        "x0",
        {"b", "x1"},
    ),
    "cholera": (
        "S' = mu - bi * S * I - bw * S * W - mu * S + a * R; I' = bw * S * W + bi * S * I - (g + mu) * I; "
        "W' = xi * (I - W); R' = g * I - (mu + a) * R",
        {
            "mu": 0.3,
            "bi": 3,
            "bw": 4,
            "a": 0.9,
            "g": 1.5,
            "xi": 0.8,
            "k": 2,
            "S": 2,
            "I": 0.1,
            "W": 0.3,
            "R": 1,
        },
        "k * I",
        set(),
    ),
    "oscillator": (
        "x1' = -b * x1 + 1 / (c + x4); x2' = al * x1 - be * x2; x3' = ga * x2 - de * x3; "
        "x4' = si * x4 * (ga * x2 - de * x3) / x3",
        {
            "b": 0.7,
            "c": 1,
            "al": 2,
            "be": 1.3,
            "ga": 3,
            "de": 2,
            "si": 2,
            "x1": 2,
            "x2": 0.4,
            "x3": 1,
            "x4": 1,
        },
        "x1",
        {"al", "ga", "x2", "x3"},
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_verdicts_are_reproduced_exactly(name):
    *stated, expected = PUBLISHED[name]
    found = structure_of(one := problem(*stated))
    assert not found.obstacle and undetermined(found, one) == expected
    if name == "compartments":
        assert set(found.combinations) == {"a01 * a12", "a01 + a21 + a12"} and found.flat == 1


@pytest.mark.parametrize(
    "name", [x if x == "compartments" else pytest.param(x, marks=pytest.mark.slow) for x in PUBLISHED]
)
@pytest.mark.parametrize("engine", ["batch", "roadrunner"])
def test_the_numerical_method_agrees(name, engine):
    *stated, expected = PUBLISHED[name]
    found = numerical(one := problem(*stated, engine=engine), np.random.default_rng(0))
    assert undetermined(found, one) == expected
    if name == "compartments":
        assert set(found.combinations) == {"a01 * a12", "a01 + a21 + a12"}


def test_a_known_initial_value_determines_more():
    assert structure_of(problem(*COMPARTMENTS, ["a01", "a21", "a12"])).determined.all()


def test_an_effect_that_zeros_hide_for_many_orders_is_found():
    """The constant of the second Hill term first shows in the 41st derivative."""
    equations = "x' = 1 - x; z' = x^4 / (1 + x^4) - z; w' = V * z^4 / (K^4 + z^4); x = 0; z = 0; w = 0"
    found = structure_of(problem(equations, {"V": 1, "K": 0.3}, "w"))
    assert found.determined.all() and not found.obstacle


def test_a_parameter_that_the_experiment_silences_is_not_determined():
    one = problem("x' = -k * x + b * L * x; L = 0; x = 1", {"k": 1, "b": 1}, "x")
    assert undetermined(structure_of(one), one) == {"b"}


def test_scale_and_noise_parameters_take_part():
    model = si.Model.from_antimony("x' = p - k * x; x = 0; p = 1; k = 1")
    table = pd.DataFrame({"time": [1, 2, 3], "y": [1.0, 2, 3]})
    found = structure_of(
        one := si.Problem(model, table, {"p": None, "k": None, "s": (0.1, 10)}, observe={"y": "s * x"})
    )
    assert len(one.space) == 4 and undetermined(found, one) == {"p", "s"} and found.combinations == ("p * s",)


@pytest.mark.parametrize("seed", range(5))
def test_random_chains_determine_what_their_transfer_function_does(seed):
    """From a known dose, the end of a chain shows each loss rate, and of the gains only their product."""
    rng = np.random.default_rng(seed)
    links = range(1, rng.integers(3, 7))
    equations = "x0' = -x0; x0 = 1; " + "; ".join(
        f"x{i}' = g{i} * x{i - 1} - k{i} * x{i}; x{i} = 0" for i in links
    )
    values = {f"{x}{i}": rng.uniform(0.5, 2) for x in "gk" for i in links}
    found = structure_of(one := problem(equations, values, f"x{links[-1]}"))
    assert undetermined(found, one) == {f"g{i}" for i in links} and found.flat == len(links) - 1
    assert found.combinations == (" * ".join(f"g{i}" for i in links),)


def test_decimals_and_their_ratios_keep_their_relations():
    assert (series.residue(0.1) + series.residue(0.2) - series.residue(0.3)) % series.PRIME == 0
    assert series.residue(1 / 1.4) * series.residue(1.4) % series.PRIME == 1
    assert all(series.PRIME % n for n in range(2, 12_000))


def test_a_model_that_is_not_rational_gets_a_numerical_answer_and_says_so():
    values = {"a": 1, "b": 2, "n": 1.5, "T": 1.3}
    one = problem("x' = a * b * piecewise(1, time < T, 0) - x^n; x = 0.2", values, "x")
    result = si.identifiability(one)
    assert result.structural.to_dict() == {"a": False, "b": False, "n": True, "T": True}
    assert not result.exact and result.combinations == ["a * b"] and "ONLY NUMERICAL" in result.summary()
    assert "probably not determine a, b" in result.summary() and "No amount" not in result.summary()


def test_a_rate_too_fast_to_see_is_followed_to_where_it_shows():
    """A fit may leave it there. The product a * b is a symmetry, and stays one."""
    model = si.Model.from_antimony("x' = -k * x; y' = a * b - y^1.5; x = 1; y = 0.2; k = 1e6; a = 1; b = 2")
    table = pd.DataFrame({"time": [1, 5], "x": 1.0, "x_sd": 0.1, "y": 1.0, "y_sd": 0.1})
    result = si.identifiability(si.Problem(model, table, {"k": (1e3, 1e10), "a": (0.1, 10), "b": (0.1, 10)}))
    assert result.groups() == [["a", "b"]] and result.combinations == ["a * b"]


@pytest.mark.parametrize("engine", ["batch", "roadrunner"])
def test_relative_data_hide_the_start_of_a_decay_and_nothing_else(engine):
    model = si.Model.from_antimony("species S = 10, P = 0; S => P; k * S; k = 0.5")
    table = pd.DataFrame({"time": [1, 2, 4] * 2, "line": np.repeat(["a", "b"], 3), "S": [6, 4, 1, 4, 2, 1]})
    one = si.Problem(model, table, ["k", "S"], per={"k": "line"}, relative_to=1, engine=engine)
    assert undetermined(structure_of(one), one) == {"S"}


def test_a_fit_tells_more_data_from_no_amount_of_them():
    model = si.Model.from_antimony("x' = -a * b * x + w; x = 1; a = 1; b = 1; w = 1e-4")
    table = pd.DataFrame({"time": (t := np.arange(1.0, 5)), "x": np.exp(-t), "x_sd": 0.1})
    text = si.fit(si.Problem(model, table, ["a", "b", "w"]), si.Multistart(4), seed=0).summary()
    assert "No amount of these data would determine a, b:" in text and "data would help with w:" in text


def test_the_command_stores_its_result_with_a_report(tmp_path, capsys):
    file = problem(*COMPARTMENTS).save(tmp_path / "petab")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["identifiability", str(file), "--out", str(tmp_path / "run"), "--engine", "roadrunner"])
    assert "They would determine a01 * a12, a01 + a21 + a12." in capsys.readouterr().out
    assert si.load(tmp_path / "run").groups() == [["a01", "a21", "a12", "initial_x1"]]
    assert "image/svg" in (tmp_path / "run" / "report.html").read_text()
