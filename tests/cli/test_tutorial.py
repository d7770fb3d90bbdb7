import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import sbml_infer as si
from sbml_infer.cli import main

ROOT = Path(__file__).parents[2]
MAKER = runpy.run_path(str(ROOT / "data/tutorial/make_blots.py"))


def test_the_workbook_is_what_its_script_makes():
    table = pd.read_excel(ROOT / "data/tutorial/blots.xlsx", header=None)
    assert "SYNTHETIC" in table.iat[0, 0]
    assert table.iloc[3:].to_numpy().tolist() == [pytest.approx(row, abs=0.11) for row in MAKER["rows"]()]


def test_the_tutorials_command_recovers_the_values_that_made_the_data(tmp_path, monkeypatch):
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8").replace("\\\n", "")
    words = shlex.split(re.search(r"^sbml-infer (fit .*)", page, re.MULTILINE)[1])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main([str(ROOT / word) if "/" in word else word for word in words])
    assert stop.value.code == 0
    assert (tmp_path / "run/report.html").exists()

    fit, truth = si.load(tmp_path / "run"), dict(MAKER["TRUTH"])
    estimates = fit.intervals().loc[list(truth)]
    assert (abs(estimates["estimate"] - pd.Series(truth)) < 3 * estimates["sd"]).all()
    assert (estimates["sd"] < estimates["estimate"] / 2).all()
    for column, name in enumerate(["pEGFR", "pMEK", "pERK"]):
        truth[f"sd_{name}"] = MAKER["NOISE"]
        truth |= {f"scale_{name}_{gel}": scales[column] for gel, scales in MAKER["GELS"].items()}
    gain = fit.log_likelihood - fit.problem.log_likelihood(truth)
    assert 0 < 2 * gain < stats.chi2(len(truth)).ppf(0.99)
