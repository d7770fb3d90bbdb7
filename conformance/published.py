"""The PEtab benchmark collection, against log-likelihoods that other simulators computed."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

import numpy as np

import sbml_infer as si
from conformance.cases import Case, Verdicts, judge

Reference = tuple[dict[str, list[float]], list[float]]


def cases(corpora: Path) -> list[Case]:
    folders = sorted({path.parent for path in corpora.glob("petab-benchmarks/*/*.yaml")})
    return [Case("benchmarks", folder.name, check, folder) for folder in folders]


def check(folder: Path) -> Verdicts:
    path = min(folder.glob("*.yaml"), key=lambda path: path.stem != folder.name)
    points, expected = _reference(folder, path)

    def attempt(engine: str) -> str | None:
        problem = si.Problem.load(path, engine=engine)
        theta = (
            np.array([points[name] for name in problem.parameter_ids]).T if points else problem.nominal[None]
        )
        found = problem.log_likelihood(theta)
        agrees = np.isclose(found, expected, rtol=1e-4, atol=0.01) if expected else np.isfinite(found)
        return None if agrees.all() else f"the log-likelihood is {found}, not {expected}"

    suffix = "" if expected else ", only finite (no reference)"
    return {engine + suffix: judge(partial(attempt, engine)) for engine in ("roadrunner", "auto")}


def _reference(folder: Path, path: Path) -> Reference:
    """Points by parameter, or none for the nominal one, and the log-likelihoods there."""
    recorded = folder.parents[2] / "references" / "log_likelihoods.json"
    if recorded.exists() and (entry := json.loads(recorded.read_text()).get(folder.name)):
        return entry["theta"], entry["log_likelihood"]
    if not (tables := sorted(folder.glob("simulat*.tsv"))):
        return {}, []
    import petab.v1 as petab

    problem = petab.Problem.from_yaml(path)
    simulated = petab.get_simulation_df(tables[0]).rename(columns={"measurement": "simulation"})
    return {}, [
        petab.calculate_llh(problem.measurement_df, simulated, problem.observable_df, problem.parameter_df)
    ]
