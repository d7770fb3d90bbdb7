"""Profiles of formulas, against a model that has the formula as its parameter. The data are synthetic."""

import numpy as np
import pandas as pd
import pytest

import sbml_infer as si

QUIET = {"seed": 1, "progress": False, "workers": 1}
TIMES = np.array([0.5, 1, 2, 4, 8])
DATA = pd.DataFrame({"time": TIMES, "x": 6 * np.exp(-0.3 * TIMES) + [0.5, -0.5, 0.2, 0, -0.3], "x_sd": 0.6})


def fitted(rate, priors):
    model = si.Model.from_antimony(f"x' = -({rate}) * x; x = 5; k1 = 1; k2 = 1; two = 2")
    return si.fit(si.Problem(model, DATA, {"x": (1, 20), **priors}), si.Multistart(starts=4), **QUIET)


@pytest.fixture(scope="module")
def reference():
    return si.profile(fitted("k1", {"k1": (1e-3, 10)}), "k1", **QUIET).intervals().iloc[0, :3].to_numpy(float)


@pytest.mark.parametrize("rate", ["k1*k2", "k1 + k2"])
def test_the_determined_combination_has_the_profile_of_a_single_rate(reference, rate, tmp_path):
    fit = fitted(rate, {"k1": (1e-3, 1e2), "k2": (1e-3, 1e2)})
    half_life = f"log(two) / ({rate})"
    si.profile(fit, [rate, half_life, "k1 / k2", "x"], out=tmp_path / "run", **QUIET)
    table = si.load(tmp_path / "run").intervals()
    assert table.loc[rate].tolist()[:3] == pytest.approx(reference, rel=0.005)
    assert table.loc[half_life].tolist()[:3] == pytest.approx(np.log(2) / reference[[0, 2, 1]], rel=0.005)
    classes = table["identifiability"][[rate, half_life, "k1 / k2"]]
    assert classes.tolist() == ["identifiable", "identifiable", "not identifiable"]


def test_patterns_match_estimated_ids_and_mistakes_are_named():
    fit = fitted("k1 * k2", {"k1": (0.1, 1), "k2": (0.1, 1)})
    assert si.profile(fit, "k*", **QUIET).parameters == ["k1", "k2"]
    for text, message in {
        "q*": "not an estimated",
        "k1 * k3": "'k3' is not",
        "two * 3": "no profile",
    }.items():
        with pytest.raises(si.Error, match=message):
            si.profile(fit, text)


def test_a_ratio_that_levels_off_at_a_bound_is_limited_by_the_data():
    """With K far above S, the rate is V / K: a wider range for both would hardly move that."""
    model, times = (
        si.Model.from_antimony("S' = -V * S / (K + S); S = 1; V = 1; K = 1"),
        np.linspace(0.2, 4, 10),
    )
    table = {"time": times, "S": np.exp(-0.7 * times), "S_sd": [0.02] * 10}
    fit = si.fit(si.Problem(model, table, ["V", "K"]), si.Multistart(0), start=[35, 50], **QUIET)
    found = si.profile(fit, "V / K", **QUIET).intervals().iloc[0]
    half = 1.96 * 0.02 / np.linalg.norm(times * table["S"])
    assert found["identifiability"] == "identifiable"
    assert found["lower"] == pytest.approx(0.7 - half, abs=0.01)
