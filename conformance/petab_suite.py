"""The SBML cases of the PEtab test suite, in both versions of the format."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import sbml_infer as si
from conformance.cases import Case, Verdicts, judge


def cases(corpora: Path) -> list[Case]:
    solutions = sorted(corpora.glob("petab-test-suite/v*/*/_*_solution.yaml"))
    return [Case(f"petab {path.parts[-3][:2]}", path.parent.name, check, path) for path in solutions]


def check(path: Path) -> Verdicts:
    solution = yaml.safe_load(path.read_text())

    def attempt(engine: str) -> str | None:
        problem = si.Problem.load(path.with_name(f"_{path.parent.name}.yaml"), engine=engine)
        tables = [pd.read_csv(path.with_name(name), sep="\t") for name in solution["simulation_files"]]
        expected, found = pd.concat(tables)["simulation"].to_numpy(), problem.predict(problem.nominal)
        if not np.allclose(found, expected, rtol=0, atol=solution["tol_simulations"]):
            return f"it predicts {found}, not {expected}"
        if (
            not abs((value := problem.log_likelihood(problem.nominal)) - solution["llh"])
            <= solution["tol_llh"]
        ):
            return f"the log-likelihood is {value}, not {solution['llh']}"
        return None

    return {engine: judge(partial(attempt, engine)) for engine in ("roadrunner", "batch")}
