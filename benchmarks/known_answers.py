"""The default evidence of synthetic problems with known answers: python -m benchmarks.known_answers

A problem has 2 to 30 parameters. It is made of small pieces, each with one measurement, so its evidence is a
product of integrals over one or two dimensions, which a fine grid gives. Every third problem has normal
priors and is rotated at random, which couples all pieces and leaves the evidence as it is.
Problems 0 to 109 are for tuning. Those from 110 on are to stay unseen until a result is published.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

import sbml_infer as si
from benchmarks.posteriors import sampled

# Formulas of the logarithms u and v, and how many of these each has.
PIECES = {
    "line": ("{u}", 1),
    "two modes": ("({u} - 0.5) * ({u} - 0.5)", 1),
    "many modes": ("sin(2 * {u})", 1),
    "plateau": ("1 / (1 + exp(-3 * {u}))", 1),
    "product": ("{u} + {v}", 2),
    "sum": ("log(exp({u}) + exp({v}))", 2),
    "bend": ("{v} - 0.3 * {u} * {u}", 2),
    "ring": ("sqrt({u} * {u} + {v} * {v} + 0.01)", 2),
    "nested": ("{u} - log(1 + exp(3 * {v}))", 2),
}
FUNCTIONS = {name: getattr(np, name) for name in ("exp", "log", "sin", "sqrt")}
PRIOR_SD = 1.5


def generated(number: int) -> tuple[si.Problem, float]:
    """A problem, and its log evidence."""
    rng = np.random.default_rng(number)
    size, is_rotated = int(np.exp(rng.uniform(np.log(2), np.log(31)))), number % 3 == 2
    logs = [f"ln(k{i})" for i in range(size)]
    if is_rotated:
        rotation = stats.ortho_group.rvs(size, random_state=rng)
        logs = [
            "(" + " + ".join(f"({x!r}) * {y}" for x, y in zip(row.tolist(), logs, strict=True)) + ")"
            for row in rotation
        ]
    rules, rows, priors, truth, hard = [f"z{i} := {x}" for i, x in enumerate(logs)], [], [], 0.0, 0
    while (used := len(priors)) < size:
        # Beyond a few multimodal pieces, the modes outnumber any search's starts.
        fitting = [x for x, (_, n) in PIECES.items() if n <= size - used and (hard < 3 or "modes" not in x)]
        formula, count = PIECES[kind := rng.choice(fitting)]
        hard += "modes" in kind
        lower, upper = -rng.uniform(2, 6), rng.uniform(2, 6)
        prior = stats.norm(0, PRIOR_SD) if is_rotated else stats.uniform(lower, upper - lower)
        sd = float(np.exp(rng.uniform(np.log(0.02), np.log(0.3))))

        def predict(u, v, formula=formula):
            return eval(formula.format(u="u", v="v"), FUNCTIONS | {"u": u, "v": v})

        value = float(predict(*prior.rvs(2, random_state=rng)) + sd * rng.standard_normal())
        edges = np.linspace(*prior.ppf([1e-8, 1 - 1e-8]), 200_001 if count == 1 else 2001)
        grid, log_mass = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(prior.cdf(edges)))
        fit = -0.5 * ((predict(grid, grid[:, None] if count == 2 else 0) - value) / sd) ** 2
        truth += logsumexp(fit + log_mass + (log_mass[:, None] if count == 2 else 0))
        truth -= np.log(sd * np.sqrt(2 * np.pi))

        rules.append(f"y{used} := " + formula.format(u=f"z{used}", v=f"z{used + 1}").replace("log(", "ln("))
        rows.append({"observable": f"y{used}", "time": 1.0, "value": value, "sd": sd})
        priors += [
            si.LogNormal(0, PRIOR_SD) if is_rotated else si.LogUniform(np.exp(lower), np.exp(upper))
        ] * count
    model = si.Model.from_antimony("\n".join(["X = 0; X' = 1", *(f"k{i} = 1" for i in range(size)), *rules]))
    return si.Problem(model, pd.DataFrame(rows), {f"k{i}": x for i, x in enumerate(priors)}), float(truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=1200, help="processor seconds for each run")
    arguments, rows = parser.parse_args(), []
    for number in range(arguments.first, arguments.first + arguments.count):
        problem, truth = generated(number)
        posterior, seconds = sampled(problem, number, arguments.seconds)
        miss, error = np.nan, np.inf
        if posterior and posterior.log_evidence is not None:
            miss, error = posterior.log_evidence - truth, posterior.log_evidence_error or 0.0
        rows.append((miss, error))
        print(
            f"{number}: {len(problem.space)} parameters, off by {miss:.3f} ± {error:.3f}, {seconds:.0f} s",
            flush=True,
        )
    miss, error = np.array(rows).T
    has_verdict = np.isfinite(error)
    print(
        f"{has_verdict.sum()} of {len(rows)} have a verdict, "
        f"{(np.abs(miss) < 3 * error)[has_verdict].sum()} of them within three errors. "
        f"{(miss[~has_verdict] > 0).sum()} lower bounds lie above the truth."
    )


if __name__ == "__main__":
    main()
