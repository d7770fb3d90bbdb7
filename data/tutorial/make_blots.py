"""Writes blots.xlsx: synthetic western blots from the equations of models_sbml/erk.ant, solved with SciPy."""

from pathlib import Path

import numpy as np
from openpyxl import Workbook
from scipy.integrate import solve_ivp

TRUTH = {"k_act": 0.06, "k_int": 0.25, "k_rec": 0.02, "k_mek": 3.0, "k_mek_off": 0.4}
TRUTH |= {"k_erk": 6.0, "k_erk_off": 0.2, "Km": 2.0}
BASAL = 0.05
NOISE = 0.08  # SD of the natural logarithm
TIMES = [0, 1, 2, 5, 10, 15, 20, 30, 45, 60]
DOSES = [0.3, 3, 30]
GELS = {"A": (5200, 810, 240), "B": (3100, 1400, 150), "C": (7400, 620, 410)}  # band intensity per unit


def rates(_, state, egf):
    k_act, k_int, k_rec, k_mek, k_mek_off, k_erk, k_erk_off, km = TRUTH.values()
    rp, ri, mekp, erkp, erkpp = state
    erk = 10 - erkp - erkpp
    first, second = (k_erk * mekp * x / (km + x) for x in (erk, erkp))
    return [
        k_act * (egf + BASAL) * (1 - rp - ri) - k_int * rp,
        k_int * rp - k_rec * ri,
        k_mek * rp * (1 - mekp) - k_mek_off * mekp,
        first - second + k_erk_off * (erkpp - erkp),
        second - k_erk_off * erkpp,
    ]


def solve(state, egf, times):
    return solve_ivp(rates, (0, times[-1]), state, "LSODA", times, args=(egf,), rtol=1e-10, atol=1e-12).y


def rows(seed=0):
    rng = np.random.default_rng(seed)
    resting = solve(np.zeros(5), 0, [1e4])[:, -1]
    for gel, scales in GELS.items():
        for dose in DOSES:
            rp, _, mekp, erkp, erkpp = solve(resting, dose, TIMES)
            bands = np.transpose([rp, mekp, erkp + erkpp]) * scales * rng.lognormal(0, NOISE, (len(TIMES), 3))
            for time, values in zip(TIMES, bands.round(1).tolist(), strict=True):
                yield [gel, dose, time, *values]


if __name__ == "__main__":
    book = Workbook()
    sheet = book.active
    sheet.title = "blots"
    sheet.append(["SYNTHETIC DATA: simulated band intensities, not measurements"])
    sheet.append([])
    sheet.append(["gel", "dose", "Time (min)", "pEGFR", "pMEK", "pERK"])
    for row in rows():
        sheet.append(row)
    book.save(Path(__file__).with_name("blots.xlsx"))
