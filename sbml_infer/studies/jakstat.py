"""Toni and Stumpf's choice among three mechanisms by which STAT5 returns from the nucleus."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import sbml_infer as si
from sbml_infer.studies.files import DATA

RIVALS = ("delay_x3", "delay_x4", "cycling")
TOLERANCES = (200, 100, 50, 35, 30, 25, 22, *range(20, 7, -1))
PARTICLES = 4000
ROADRUNNER_PARTICLES = 100
REPEATS = 7  # for the quartiles in the paper's Figure 2
REPEAT_PARTICLES = 500
PAPER = (
    "Toni and Stumpf found very strong evidence for 'cycling' and 'delay_x4' over 'delay_x3', and moderate "
    "evidence for 'cycling' over 'delay_x4'. They state no priors or distance: these are ours, and so are "
    "the Bayes factors."
)


def load(engine: str = "auto") -> dict[str, si.Problem]:
    # RoadRunner's delay layer pays for every digit, and these are far more than the data have.
    rtol = 1e-5 if engine == "roadrunner" else None
    return {
        name: si.Problem.load(DATA / "jakstat" / f"{name}.yaml", engine=engine, rtol=rtol) for name in RIVALS
    }


def run(
    out: Path,
    engine: str = "auto",
    seed: int | None = None,
    progress: bool = True,
    particles: int | None = None,
) -> str:
    """Writes the figures, the tables and the calibrated SBML to `out`, and returns the text to print."""
    problems = load(engine)
    # RoadRunner solves a delay model far more slowly, so there the study is smaller.
    fast = all(problem.engine.name == "batch" for problem in problems.values())
    if particles is None:
        particles = PARTICLES if fast else ROADRUNNER_PARTICLES
    abc = si.AbcSmc(particles=particles, tolerances=TOLERANCES, sensitivity=False)
    seed = secrets.randbelow(10**6) if seed is None else seed
    runs = out / "runs" / f"{engine}-{particles}-{seed}"
    options: dict[str, Any] = {"seed": seed, "progress": progress}

    choice = si.select(problems, abc, out=runs / "abc", **options)
    choices, repeats = {f"ABC at tolerance {choice.tolerance:g}": choice}, []
    if fast:
        small = replace(abc, particles=min(particles, REPEAT_PARTICLES))
        for repeat in range(REPEATS):
            repeats.append(si.select(problems, small, seed=(seed + 1) * 10**6 + repeat, progress=progress))
        error = 0.15 * (PARTICLES / particles) ** 0.5  # a smaller study stays small
        exact = si.FlowMcmc(error=error)
        choices["exact evidence"] = si.select(problems, exact, out=runs / "evidence", **options)
    winner = problems[choice.winner]
    fit = si.fit(winner, si.Annealing(), out=runs / "annealing", **options)
    # A plain random walk sticks in a thin arm of this posterior, where k2 is small and k3 large.
    posterior = si.sample(winner, start=fit, out=runs / "chains", **options)

    table = side_by_side(choices)
    table.to_csv(out / "probabilities.csv")
    choice.populations.to_csv(out / "populations.csv")
    choice.plot("populations", repeats=repeats).savefig(out / "figure_2_populations.png", dpi=150)
    posterior.plot("bands").savefig(out / "fit.png", dpi=150)
    sbml = posterior.export(out / f"jakstat_{choice.winner}_calibrated.xml")
    return "\n\n".join(
        [
            *(f"{title.upper()}\n{one.summary()}" for title, one in choices.items()),
            f"ANNEALING AND MCMC ON '{choice.winner}'\n{posterior.summary()}",
            f"MODEL PROBABILITIES\n{table.to_string(float_format='{:.4f}'.format)}",
            f"{choice.verdict()[0]}\n{PAPER}",
            f"Seed {seed}. The figures and {sbml.name} are in {out}, and each run's report is under {runs}.",
        ]
    )


def side_by_side(choices: dict[str, si.Choice]) -> pd.DataFrame:
    columns = {}
    for title, choice in choices.items():
        columns[title], columns[f"{title.split()[0]} error"] = choice.probabilities, choice.probability_errors
    return pd.DataFrame(columns)
