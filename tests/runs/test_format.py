"""Folders written by format 1 keep opening. `python -m tests.runs.test_format DIR` writes such a set."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import sbml_infer as si
from tests.runs.cases import DATA, rivals, run_algorithm

STORED = Path(__file__).parent / "format_1"
KINDS = {
    "multistart": "Fit",
    "tempering": "Posterior",
    "abc choice": "Choice",
    "profiles": "Profiles",
    "bootstrap": "Bootstrap",
    "ratio bootstrap": "LikelihoodRatio",
    "sobol": "Sobol",
}


@pytest.mark.parametrize("kind", KINDS.values())
def test_a_stored_folder_opens_with_its_estimate_and_its_problem(kind):
    result = si.load(STORED / kind.lower())
    best = result.calibration()
    assert type(result).__name__ == kind and result.run.seed == 7 and result.verdict() and result.tables()
    assert best.best.tolist() == json.loads((STORED / "best.json").read_text())[kind]
    values = {"A": 2.0} | dict(zip(best.problem.parameter_ids, best.best, strict=True))
    assert best.problem.predict(best.best) == pytest.approx(
        values["A"] * np.exp(-values["k"] * DATA["time"]), abs=1e-3
    )


def test_draws_are_readable_with_numpy_alone():
    with np.load(STORED / "posterior" / "result.zip") as archive:
        result = json.loads(archive["tree.json"])["result"]
        assert np.array_equal(archive[result["chains"]["file"]], si.load(STORED / "posterior").chains)


if __name__ == "__main__":
    out, best = Path(sys.argv[1]), {}
    for name, kind in KINDS.items():
        best[kind] = run_algorithm(name, rivals(), out=out / kind.lower()).calibration().best.tolist()
        for extra in ("checkpoint.zip", "report.html", ".lock"):
            (out / kind.lower() / extra).unlink()
    (out / "best.json").write_text(json.dumps(best, indent=2) + "\n")
