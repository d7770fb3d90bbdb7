"""pyABC on the JAK-STAT models, with a simulator in C. Run by benchmarks.abc, in the peers' interpreter."""

import ctypes
import json
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyabc

# Heun's method at a fixed step, with the history interpolated linearly.
SOURCE = """
#define STEPS 1500
#define H (60.0 / STEPS)
static double x[STEPS + 1][4];

static void rates(int model, const double *k, double input, int now, double *d) {
    const double *y = x[now];
    double source = y[3];
    if (model < 2) {
        double at = now - k[4] / H;
        int i = at < now ? (int)at : now - 1;
        source = at <= 0 ? 0 : x[i][2 + model] + (at - i) * (x[i + 1][2 + model] - x[i][2 + model]);
    }
    double on = k[0] * y[0] * input, pair = k[1] * y[1] * y[1], in = k[2] * y[2], out = k[3] * source;
    d[0] = 2 * out - on, d[1] = on - pair, d[2] = pair / 2 - in, d[3] = in - out;
}

void simulate(int model, const double *k, const double *input, const int *at, int count, double *result) {
    double a[4], b[4];
    x[0][0] = 1;
    for (int n = 0; n < STEPS; n++) {
        rates(model, k, input[n], n, a);
        for (int j = 0; j < 4; j++) x[n + 1][j] = x[n][j] + H * a[j];
        rates(model, k, input[n + 1], n + 1, b);
        for (int j = 0; j < 4; j++) x[n + 1][j] = x[n][j] + H * (a[j] + b[j]) / 2;
    }
    for (int i = 0; i < count; i++) {
        const double *y = x[at[i]];
        result[i] = k[5] * (y[1] + 2 * y[2]);
        result[count + i] = k[6] * (y[0] + y[1] + 2 * y[2]);
    }
}
"""
STEPS = 1500
IDS = ("k1", "k2", "k3", "k4", "tau", "s1", "s2")


def simulators(job, folder):
    (folder / "jakstat.c").write_text(SOURCE)
    subprocess.run(["cc", "-O3", "-shared", "-fPIC", "jakstat.c", "-o", "jakstat.so"], cwd=folder, check=True)
    simulate = ctypes.CDLL(str(folder / "jakstat.so")).simulate
    receptor = np.interp(np.linspace(0, 60, STEPS + 1), job["times"], job["input"]).ctypes
    rows = np.round(np.array(job["times"]) * STEPS / 60).astype(np.intc).ctypes

    def simulator(index):
        def model(parameters):
            theta, result = np.array([parameters.get(name, 0.0) for name in IDS]), np.empty(len(job["sd"]))
            simulate(index, theta.ctypes, receptor, rows, len(job["times"]), result.ctypes)
            return {"y": result}

        return model

    return [simulator(index) for index in range(3)]


def once(job, models, seed):
    """Processor seconds, simulations, and the three probabilities."""
    np.random.seed(seed)  # noqa: NPY002 (pyABC draws from the global generator)
    sd = np.array(job["sd"])
    priors = [
        pyabc.Distribution(
            **{name: pyabc.RV("uniform", low, high - low) for name, (low, high) in prior.items()}
        )
        for prior in job["priors"]
    ]
    run = pyabc.ABCSMC(
        models,
        priors,
        lambda x, y: np.fmin(np.linalg.norm((x["y"] - y["y"]) / sd), 1e300),
        population_size=job["particles"],
        eps=pyabc.ListEpsilon(job["tolerances"]),
        sampler=pyabc.SingleCoreSampler(),
    )
    run.new("sqlite://", {"y": np.array(job["measured"])}).stores_sum_stats = False
    began = time.process_time()
    history = run.run(max_nr_populations=len(job["tolerances"]))
    seconds = time.process_time() - began
    shares = history.get_model_probabilities(history.max_t)["p"].reindex(range(3), fill_value=0)
    return seconds, history.total_nr_simulations, *shares


def main(job, folder):
    logging.getLogger("ABC").setLevel(logging.ERROR)
    np.seterr(all="ignore")
    models = simulators(job, folder)
    for model, (values, expected) in zip(models, job["checks"], strict=True):
        np.testing.assert_allclose(model(values)["y"], expected, atol=1e-3)
    runs = np.array([once(job, models, seed) for seed in range(job["repeats"])], float)
    seconds, simulations, *shares = runs.mean(axis=0).tolist()
    errors = runs[:, 2:].std(axis=0, ddof=1).tolist()  # pyABC states none
    return {"seconds": seconds, "simulations": round(simulations), "probabilities": shares, "errors": errors}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(main(json.loads(sys.argv[1]), Path(scratch))))
