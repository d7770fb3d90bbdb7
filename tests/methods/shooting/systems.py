"""Systems on which single shooting is hard. All data are synthetic, from closed forms or from SciPy."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import sbml_infer as si

LORENZ = {"s": 10.0, "r": 28.0, "b": 8 / 3}
PREDATION = {"a": 1.0, "b": 0.5, "c": 1.5, "d": 0.4}


def solved(rates, start, times):
    return solve_ivp(rates, (0, times[-1]), start, "DOP853", times, rtol=1e-11, atol=1e-11).y


def measured(times, sd, seed=0, **courses):
    rng = np.random.default_rng(seed)
    values = {name: x + rng.normal(0, sd, len(x)) for name, x in courses.items()}
    return pd.DataFrame({"time": times} | values | {f"{name}_sd": sd for name in courses})


def bock(**options):
    """As Betts and Huffman (2003) give it. For p = pi, y1 = sin(pi t), and errors grow by e^60."""
    model = si.Model.from_antimony(
        "y1' = y2; y2' = 3600 * y1 - (3600 + p^2) * sin(p * time); y1 = 0; y2 = pi; p = 1"
    )
    times = np.linspace(0, 1, 100)
    table = measured(times, 0.05, y1=np.sin(np.pi * times))
    return si.Problem(model, table, {"p": si.Uniform(0.5, 6)}, **options)


def lorenz(duration=40, spacing=0.1, seed=0, **options):
    """Only x is measured."""
    model = si.Model.from_antimony(
        "x' = s * (y - x); y' = x * (r - z) - y; z' = x * y - b * z; x = -5; y = -7; z = 20"
        "; s = 5; r = 15; b = 1"
    )
    times, (s, r, b) = np.arange(0, duration, spacing), LORENZ.values()

    def rates(_, u):
        return s * (u[1] - u[0]), u[0] * (r - u[2]) - u[1], u[0] * u[1] - b * u[2]

    table = measured(times, 0.5, seed, x=solved(rates, [-5, -7, 20], times)[0])
    priors = {name: si.LogUniform(value / 5, value * 5) for name, value in LORENZ.items()}
    return si.Problem(model, table, priors, **options)


def predation(points=120, seed=0, **options):
    """Lotka and Volterra's, over about seven cycles. Only the prey is measured."""
    model = si.Model.from_antimony(
        "u' = u * (a - b * v); v' = v * (d * u - c); u = 2; v = 1; a = 3; b = 1; c = 3; d = 1"
    )
    times, (a, b, c, d) = np.linspace(0, 40, points), PREDATION.values()
    prey = solved(lambda _, x: (x[0] * (a - b * x[1]), x[1] * (d * x[0] - c)), [2, 1], times)[0]
    priors = dict.fromkeys(PREDATION, si.LogUniform(0.1, 10))
    return si.Problem(model, measured(times, 0.3, seed, u=prey), priors, **options)
