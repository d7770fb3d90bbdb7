"""Synthetic data from x = 2 (1 - exp(-t)), and models that have more than that needs."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import sbml_infer as si
from sbml_infer.cli import main

T, SD = np.linspace(0.25, 5, 12), 0.04
Y = 2 * (1 - np.exp(-T)) + SD * np.random.default_rng(2).normal(size=len(T))
TABLE = pd.DataFrame({"time": T, "x": Y, "x_sd": SD})
# `d` is not needed, `a` and `b` act as their product, and `f` is too fast to see.
MODEL = si.Model.from_antimony(
    "make: -> y; a * b; pass: y -> x; f * y; decay: x -> ; k * x; pair: x -> ; d * x^2;"
    "x = 0; y = 0; a = 1; b = 2; f = 100; k = 1; d = 0.01"
)


def fitted(priors, **options):
    return si.fit(si.Problem(MODEL, TABLE, priors), si.Multistart(8), seed=0, **options)


def test_a_model_is_reduced_to_what_made_the_data(tmp_path, capsys):
    fit = fitted(["a", "b", "f", "k", "d"], out=tmp_path / "fit")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["reduce", str(tmp_path / "fit"), "--out", str(tmp_path / "run"), "--seed", "0"])
    assert "Remove d: it can be 0, which switches off pair." in capsys.readouterr().out
    reduction = si.load(tmp_path / "run")
    steps = reduction.steps
    assert isinstance(reduction.problem, si.Problem)
    assert list(steps["action"]) == ["remove", "limit", "fix"] and list(steps["parameter"][:2]) == ["d", "f"]
    assert reduction.cuts[2].followers == tuple({"a", "b"} - {steps["parameter"][3]})

    def curve(t, p, k):
        return p / k * (1 - np.exp(-k * t))

    best = stats.norm.logpdf(Y, curve(T, *optimize.curve_fit(curve, T, Y)[0]), SD).sum()
    assert steps["total loss"][3] == pytest.approx(fit.log_likelihood - best, abs=0.01)
    again = si.fit(reduction.problem, si.Multistart(0), start=reduction)
    assert (
        again.log_likelihood == pytest.approx(best, abs=0.01)
        and "every parameter is ident" in again.summary()
    )
    exported = si.Model.load(reduction.export(tmp_path / "reduced.xml")).simulate([0, *T], ["x"])["x"]
    assert stats.norm.logpdf(Y, exported[T], SD).sum() == pytest.approx(best, abs=0.01)
    assert "Loss of fit" in (tmp_path / "run/report.html").read_text()


def test_what_the_data_need_is_kept():
    reduction = si.reduce(fitted(["a", "k"]))
    assert not len(reduction.steps) and reduction.problem.parameter_ids == ["a", "k"]
    assert "Nothing can be cut" in reduction.summary() and reduction.plot()


def test_profiles_are_a_start_and_draw_the_paths_of_the_others():
    profiles = si.profile(fitted(["a", "b", "k"]), ["a"])
    [line] = [x for x in profiles.plot("paths").axes[0].lines if x.get_label() == "b"]
    assert np.log(line.get_xdata() * line.get_ydata() / profiles.best["a"]) == pytest.approx(0, abs=0.3)
    assert list(si.reduce(profiles).steps["action"]) == ["fix"]


def test_a_saturating_reaction_is_switched_off_and_leaves_its_constant_idle():
    model = si.Model.from_antimony("-> x; 2; x -> ; x; pump: x -> ; V * x / (K + x); x = 0; V = 0.1; K = 1")
    table = pd.DataFrame({"time": (t := np.arange(1.0, 5)), "x": 2 - 2 * np.exp(-t), "x_sd": 0.05})
    text = si.reduce(si.fit(si.Problem(model, table, ["V", "K"]), si.Multistart(2), seed=0)).summary()
    assert "Remove V: it can be 0, which switches off pump." in text and "it has no effect" in text


def test_a_fast_equilibrium_keeps_one_rate_for_its_ratio():
    """The ratio is 1, so the rate that is left ends beside its bound."""
    model = si.Model.from_antimony("A -> B; f * A; B -> A; r * B; B -> ; B; A = 1; B = 0; f = 100; r = 100")
    table = pd.DataFrame({"time": T, "A": np.exp(-T / 2) / 2, "A_sd": 0.01})
    fit = si.fit(si.Problem(model, table, dict.fromkeys("fr", (0.01, 1e4))), si.Multistart(2), seed=0)
    reduction = si.reduce(fit)
    assert list(reduction.steps["action"]) == ["limit"] and not reduction.undetermined
