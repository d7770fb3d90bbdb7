"""pyPESTO's columns for censored values, in and out."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si

MODEL = si.Model.from_antimony("S' = -k * S; S = 10; k = 0.5")
TIMES = np.array([0.2, 2, 4, 6])
KINDS = ["right-censored", "", "interval-censored", "left-censored"]


def load(folder, kinds=KINDS, bounds=("8", "", "1;2", "0.4"), noise="normal"):
    data = pd.DataFrame({"time": TIMES, "S": 3.7})
    path = si.Problem(MODEL, data, ["k"], noise=noise, set={"sd_S": 0.5}).save(folder)
    table = pd.read_csv(file := folder / "problem_measurements.tsv", sep="\t")
    table = table.assign(measurement=[0, 3.7, None, 0], measurementType=kinds, censoringBounds=bounds)
    table.to_csv(file, sep="\t", index=False)
    return si.Problem.load(path, engine="roadrunner", rtol=1e-9)


@pytest.mark.parametrize("noise", ["normal", "lognormal"])
def test_censored_rows_count_as_their_probability_and_are_written_back(noise, tmp_path):
    at = [
        stats.norm(m, 0.5) if noise == "normal" else stats.lognorm(0.5, 0, m) for m in 10 / np.exp(TIMES / 2)
    ]
    expected = at[0].logsf(8) + at[1].logpdf(3.7) + np.log(at[2].cdf(2) - at[2].cdf(1)) + at[3].logcdf(0.4)
    problem = load(tmp_path, noise=noise)
    assert problem.log_likelihood([0.5]) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="pyPESTO's columns"):
        again = si.Problem.load(problem.save(tmp_path / "again"), engine="roadrunner", rtol=1e-9)
    assert again.log_likelihood([0.5]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kind", "bounds", "words"),
    [
        ("ordinal", "", "row 2: 'measurementType' is 'ordinal'"),
        ("semiquantitative", "", "only left-censored"),
        ("left-censored", "", "needs one number"),
        ("interval-censored", "2;1", "two rising numbers"),
        ("", "2", "on which side"),
    ],
)
def test_rows_that_cannot_be_read_are_named(kind, bounds, words, tmp_path):
    with pytest.raises(si.Error, match=words):
        load(tmp_path, [kind, *KINDS[1:]], [bounds, "", "1;2", "0.4"])
