"""The PEtab benchmark collection, against log-likelihoods that other simulators computed."""

from __future__ import annotations

import json
import re
from functools import partial
from pathlib import Path

import numpy as np

import sbml_infer as si
from conformance.cases import Case, Verdicts, judge

Reference = tuple[dict[str, list[float]], list[float]]


# Nominal values from AMICI 1.2.0. Chen's table gives -130669.49, and Oliveira has none.
FROM_AMICI = {"Chen_MSB2009": -130591.75, "Oliveira_NatCommun2021": -9623407.1}


def cases(corpora: Path) -> list[Case]:
    folders = sorted({path.parent for path in corpora.glob("petab-benchmarks/*/*.yaml")})
    return [Case("benchmarks", folder.name, check, folder) for folder in folders]


def problem_file(folder: Path) -> Path:
    return min(folder.glob("*.yaml"), key=lambda path: path.stem != folder.name)


def check(folder: Path) -> Verdicts:
    path = problem_file(folder)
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
    if folder.name in FROM_AMICI:
        return {}, [FROM_AMICI[folder.name]]
    if not (tables := sorted(folder.glob("simulat*.tsv"))):
        return {}, []
    return {}, [_log_likelihood_of_table(path, tables[0])]


def _log_likelihood_of_table(path: Path, table: Path) -> float:
    """What petab's `calculate_llh` gives, without its search through the table for each row."""
    import petab.v1 as petab
    import sympy
    from petab.v1 import calculate

    problem = petab.Problem.from_yaml(path)
    keys = ["observableId", "simulationConditionId", "time"]
    simulated = petab.get_simulation_df(table).rename(columns={"measurement": "simulation"})
    measured = problem.measurement_df
    if simulated[keys].to_numpy().tolist() == measured[keys].to_numpy().tolist():
        rows = measured.assign(simulation=simulated.simulation)
    else:
        rows = measured.merge(simulated[[*keys, "simulation"]].drop_duplicates(keys), "left", keys)
        if rows.simulation.isna().any():  # the table has ids of its own, but the same rows
            rows = measured.assign(simulation=simulated.simulation)
    # The table has no states, so noise that restates its observable's formula gets the observable's id.
    stated = problem.observable_df
    restated = [
        re.sub(rf"(?<!\w){re.escape(str(x.observableFormula))}(?!\w)", x.Index, str(x.noiseFormula))
        for x in stated.itertuples()
    ]
    formulas = calculate.get_symbolic_noise_formulas(stated.assign(noiseFormula=restated))
    observables, noises, total = stated.to_dict("index"), {}, 0.0
    nominal = problem.parameter_df.nominalValue.to_dict()
    for row in rows.to_dict("records"):
        name, value = row["observableId"], row["simulation"]
        if (key := (name, str(row.get("noiseParameters", "nan")))) not in noises:
            overrides = petab.split_parameter_replacement_list(row.get("noiseParameters"))
            given = {f"noiseParameter{i}_{name}": nominal.get(x, x) for i, x in enumerate(overrides, 1)}
            known = {
                x: v for x in formulas[name].free_symbols if (v := (nominal | given).get(str(x))) is not None
            }
            noises[key] = sympy.lambdify(sympy.Symbol(name, real=True), formulas[name].subs(known), "math")
        scale = observables[name].get("observableTransformation", "lin")
        distribution = observables[name].get("noiseDistribution", "normal")
        total += calculate.calculate_single_llh(
            row["measurement"], value, scale, distribution, noises[key](value)
        )
    return float(total)
