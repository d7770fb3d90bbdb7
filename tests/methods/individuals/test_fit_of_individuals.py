import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import sbml_infer as si
from tests.methods.individuals.populations import (
    DECAY,
    LINE,
    QUIET,
    WIDE,
    by_quadrature,
    decays,
    each_line,
    exact,
    lines,
    of_lines,
)

SOME = {"x": 2.5, "b": -0.8, "sd_x": 0.5, "omega_x": 0.9, "omega_b": 0.4, "rho_x_b": -0.3}


@pytest.fixture(scope="module")
def fit():
    return si.fit(of_lines(lines(), correlated=True), **QUIET)


@pytest.mark.parametrize("engine", ["batch", "roadrunner"])
def test_the_marginal_likelihood_of_a_linear_model_is_exact(engine):
    table, rng = lines(4), np.random.default_rng(0)
    problem = of_lines(table, correlated=True, engine=engine)
    for values in [
        SOME | {"omega_b": 0},
        *({x: y * rng.uniform(0.1, 3) for x, y in SOME.items()} for _ in "ab"),
    ]:
        assert problem.log_likelihood(values) == pytest.approx(exact(table, values), abs=1e-4)


def test_estimates_and_errors_of_a_linear_model_are_those_of_the_closed_form(fit):
    table, ids, errors = lines(), fit.best.index, fit.intervals()["sd"].to_numpy()
    parts = [(z, y) for z, y, *_ in each_line(table, SOME)]

    def cost(moves):
        x, b, sd, first, second, rho = fit.theta + moves * errors
        among = np.outer([first, second], [first, second]) * [[1, rho], [rho, 1]]
        total = 0
        for z, y in parts:
            v, r = z @ among @ z.T + sd**2 * np.eye(len(y)), y - z @ [x, b]
            total += (r @ np.linalg.solve(v, r) + np.linalg.slogdet(2 * np.pi * v)[1]) / 2
        return total

    assert list(ids) == list(SOME)
    assert np.abs(optimize.minimize(cost, np.zeros(6)).x).max() < 0.03
    assert fit.log_likelihood == pytest.approx(exact(table, fit.best), abs=1e-4)
    assert fit.log_likelihood_error < 1e-4
    h = 0.01 * np.eye(6)
    hessian = [[(cost(a + b) - cost(a - b) - cost(b - a) + cost(-a - b)) / 4e-4 for a in h] for b in h]
    assert np.sqrt(np.diag(np.linalg.inv(hessian))) == pytest.approx(1, abs=0.05)


def test_individuals_and_their_predictions_are_the_best_linear_ones(fit):
    mean = fit.best[["x", "b"]].to_numpy()
    own = [mean + o @ z.T @ np.linalg.solve(v, y - z @ mean) for z, y, v, o in each_line(lines(), fit.best)]
    assert fit.individuals[["x", "b"]].to_numpy() == pytest.approx(np.array(own), abs=1e-4)
    spreads = fit.best[["omega_x", "omega_b"]].to_numpy()
    assert fit.shrinkage.to_numpy() == pytest.approx(
        1 - np.sqrt(((own - mean) ** 2).mean(0)) / spreads, abs=1e-3
    )

    bands = {
        who: fit.predict([2], individual=who, draws=2000).bands().iloc[0] for who in ("typical", "new", "p3")
    }
    assert [x["estimate"] for x in bands.values()] == pytest.approx(
        np.array([mean, mean, own[3]]) @ [1, 2], abs=1e-3
    )
    z, _, v, among = list(each_line(lines(), fit.best))[3]
    given = among - among @ z.T @ np.linalg.solve(v, z @ among)
    typical = fit.covariance().iloc[:2, :2].to_numpy() * (2.3 / 1.96) ** 2  # Student's, for 12 individuals
    for who, covariance in {"typical": typical, "new": typical + among, "p3": given}.items():
        width = 2 * 1.96 * np.sqrt([1, 2] @ covariance @ [1, 2])
        assert bands[who]["upper"] - bands[who]["lower"] == pytest.approx(width, rel=0.15)


def test_intervals_are_exact_for_a_balanced_sample():
    values = np.random.default_rng(0).normal(3, 1, 8)
    table = pd.DataFrame({"who": range(8), "time": 0, "x": values, "x SD": 0.3})
    problem = si.Problem(LINE, table, {"x": WIDE["x"]}, individuals="who", vary="x")
    ends = si.fit(problem, **QUIET).intervals()[["lower", "upper"]]
    assert list(ends.loc["x"]) == pytest.approx(
        stats.t.interval(0.95, 7, values.mean(), stats.sem(values)), abs=0.02
    )
    variances = 8 * values.var() / stats.chi2.ppf([0.975, 0.025], 7) - 0.3**2
    assert list(ends.loc["omega_x"]) == pytest.approx(np.sqrt(variances), rel=0.03)


def test_a_spread_of_zero_is_bounded_above_only():
    table = lines(20, spreads=(1, 0), seed=2)
    fit, simpler = (si.fit(of_lines(table, vary=vary), **QUIET) for vary in (["x", "b"], ["x"]))
    assert fit.intervals().loc["omega_b", "identifiability"] == "bounded above only"
    upper = fit.intervals().loc["omega_b", "upper"]
    drops = [fit.log_likelihood - exact(table, {**fit.best, "omega_b": x}) for x in (upper / 4, upper)]
    assert drops[0] < 1.96**2 / 2 < drops[1]
    assert fit.log_likelihood > simpler.log_likelihood - 0.01
    assert si.compare({"both": fit, "start": simpler}).winner == "start"


@pytest.mark.parametrize("seed", [0, 2, 5])
def test_the_upper_limit_of_a_spread_near_zero_is_that_of_its_profile(seed):
    table = lines(20, spreads=(1, 0), seed=seed)
    fit = si.fit(of_lines(table), **QUIET)
    parts = [(z, y) for z, y, *_ in each_line(table, SOME)]

    def cost(others, spread):
        x, b, sd, first = others
        total = 0
        for z, y in parts:
            v, r = z * [first**2, spread**2] @ z.T + sd**2 * np.eye(len(y)), y - z @ [x, b]
            total += (r @ np.linalg.solve(v, r) + np.linalg.slogdet(2 * np.pi * v)[1]) / 2
        return total

    upper = fit.intervals().loc["omega_b", "upper"]
    rise = optimize.minimize(cost, fit.theta[:4], args=upper, tol=1e-2).fun + fit.log_likelihood
    ratio = 20 / stats.chi2.ppf(0.025, 19)  # the exact limit of a sample's variance, and its rise
    assert rise == pytest.approx(10 * (np.log(ratio) + 1 / ratio - 1), rel=0.1)


def test_the_test_of_a_spread_allows_for_its_bound():
    table = lines(20, spreads=(1, 0.15))
    null, alternative = (si.fit(of_lines(table, vary=vary), **QUIET) for vary in (["x"], ["x", "b"]))
    test = si.likelihood_ratio_test(null, alternative)
    assert test.p_value == pytest.approx(stats.norm.sf(np.sqrt(test.statistic)))


def test_a_parameter_without_effect_makes_no_second_optimum():
    model = si.Model.from_antimony("x' = b; x = 1; b = 1; u' = -c * u; u = 1; c = 1")
    problem = si.Problem(model, lines(8), WIDE | {"c": (0.01, 100)}, individuals="who", vary=["x", "b"])
    assert not si.fit(problem, **QUIET).others


def test_perfectly_correlated_effects_leave_the_other_intervals():
    table = lines(15, spreads=(0, 0), seed=3)
    table["x"] += np.random.default_rng(0).normal(size=15)[table["who"].factorize()[0]] * (
        1 + table["time"] / 2
    )
    fit = si.fit(of_lines(table, correlated=True), **QUIET)
    assert fit.best["rho_x_b"] > 0.999
    assert set(fit.intervals()["identifiability"].iloc[:5]) == {"identifiable"}
    assert "perfectly correlated" in fit.summary()


def test_sparse_data_get_the_optimum_that_laplace_misses():
    table = decays(150, 1.0, 0.5)
    problem = si.Problem(DECAY, table, individuals="ID", vary="k", set={"sd_A": 0.5})
    fit, rough = (si.fit(problem, si.MixedEffects(tolerance=x), **QUIET) for x in (0.5, np.inf))
    best = optimize.minimize(lambda x: -by_quadrature(table, *x, 0.5), fit.theta).x
    errors = fit.intervals()["sd"].to_numpy()
    assert np.abs((fit.theta - best) / errors).max() < 0.3 < 0.5 < np.abs((rough.theta - best) / errors).max()
    truth = by_quadrature(table, *fit.theta, 0.5)
    assert fit.log_likelihood == pytest.approx(truth, abs=4 * fit.log_likelihood_error)
    assert fit.log_likelihood_error < 0.07
    assert fit.scores.std() == pytest.approx(1, abs=4 / np.sqrt(2 * len(table)))


def test_censored_values_count_as_their_probability():
    table = decays(20, 0.6, 0.3)
    written = table.assign(A=table["A"].astype(object).where(table["A"] >= 1, "<1"))
    problem = si.Problem(DECAY, written, individuals="ID", vary="k")
    found = problem.log_likelihood({"k": 0.5, "sd_A": 0.3, "omega_k": 0.6})
    assert found == pytest.approx(by_quadrature(table, 0.5, 0.6, 0.3, limit=1), abs=0.12)


@pytest.mark.parametrize("engine", ["batch", "roadrunner"])
def test_an_individual_that_fails_leaves_the_others(engine):
    model = si.Model.from_antimony("A' = k * A^2; A = 1; k = 0.1")
    table = pd.DataFrame({"ID": [1, 2, 3], "time": 2, "A": 1.3})
    problem = si.Problem(model, table, individuals="ID", vary="k", engine=engine)
    predicted = problem.cohort.moments(problem.nominal[None], np.log([[[1], [20], [2]]]))[0][0]
    assert predicted == pytest.approx([1 / 0.8, np.nan, 1 / 0.6], rel=1e-4, nan_ok=True)


def test_the_kernel_does_not_grow_with_individuals_that_have_their_own_doses():
    def kernel(count):
        rng = np.random.default_rng(0)
        table = pd.DataFrame(
            {"ID": np.repeat(range(count), 2), "time": rng.uniform(1, 2, 2 * count).cumsum()}
        )
        table = table.assign(AMT=np.outer(rng.uniform(1, 9, count), [1, 0]).ravel(), A=[np.nan, 1] * count)
        problem = si.Problem(DECAY, table, individuals="ID", vary="k", doses={"A": "AMT"}, engine="batch")
        effects, (given, seen) = rng.normal(-2, 0.3, count), table["time"].to_numpy().reshape(-1, 2).T
        rates = 0.5 * np.exp(effects)
        expected = 10 * np.exp(-rates * seen) + table["AMT"][::2].to_numpy() * np.exp(-rates * (seen - given))
        found = problem.cohort.moments(problem.nominal[None], effects[None, :, None])[0][0]
        assert found == pytest.approx(expected, rel=1e-4)
        return problem.engine.batch.stiff._workspace, len(problem.engine.batch._periods.settings)

    assert kernel(3) == kernel(40)


def test_a_delay_model_recovers_its_population():
    """Up to twice the lag, the solution is a polynomial."""
    model = si.Model.from_antimony("x' = -k * delay(x, tau); x = 1; k = 0.3; tau = 1.2")
    rng, times = np.random.default_rng(0), np.linspace(0.3, 1.5, 7)
    k, tau = np.array([[0.8], [1.0]])[..., None] * np.exp(
        [[[0.2]], [[0.1]]] * rng.standard_normal((2, 15, 1))
    )
    assert 2 * tau.min() > 1.5
    values = 1 - k * times + k**2 * np.maximum(times - tau, 0) ** 2 / 2 + 0.002 * rng.standard_normal((15, 7))
    table = pd.DataFrame({"cell": np.repeat(range(15), 7), "time": np.tile(times, 15), "x": values.ravel()})
    fit = si.fit(si.Problem(model, table, {"tau": (0.5, 2)}, individuals="cell", vary=["k", "tau"]), **QUIET)
    assert fit.individuals["k"].to_numpy() == pytest.approx(k.ravel(), abs=0.01)
    assert fit.individuals["tau"].to_numpy() == pytest.approx(tau.ravel(), abs=0.08)
    assert fit.best["omega_tau"] == pytest.approx(np.log(tau).std(), rel=0.2)


def test_groups_have_typical_values_and_share_a_spread():
    table = lines(8)
    table["sex"] = np.where(table["who"].isin(["p0", "p1", "p2"]), "f", "m")
    problem = of_lines(table, per={"b": "sex"})
    values = {x: y for x, y in SOME.items() if x != "rho_x_b"}
    expected = sum(exact(table[table["sex"] == x], values | {"b": b}) for x, b in (("f", 1), ("m", -2)))
    assert problem.log_likelihood(values | {"b_f": 1, "b_m": -2}) == pytest.approx(expected, abs=1e-4)
    assert list(si.fit(problem, **QUIET).individuals["b_f"].notna()) == [True] * 3 + [False] * 5


def test_a_parameter_of_the_observable_varies_too():
    table, priors = lines(4), {"c": WIDE["x"], "b": WIDE["b"]}
    problem = si.Problem(LINE, table, priors, observe={"x": "x - 1 + c"}, individuals="who", vary=["c", "b"])
    values = SOME | {"rho_x_b": 0, "c": SOME["x"], "omega_c": SOME["omega_x"]}
    assert problem.log_likelihood(values) == pytest.approx(exact(table, values), abs=1e-4)
    assert problem.fix({"c": 2.5}).log_likelihood(values) == pytest.approx(exact(table, values), abs=1e-4)


def test_each_cell_of_a_rhythm_finds_its_own_frequency():
    """A cell's likelihood has many narrow modes, and one that sits in a wrong one loses over 100."""
    model, rng = (
        si.Model.from_antimony("x' = w * y; y' = -w * x; x = 0; y = 1; w = 1"),
        np.random.default_rng(0),
    )
    rows, rates = [], []
    for name in range(20):
        rates.append(1.5 * np.exp(0.25 * rng.standard_normal()))
        times = np.linspace(1, 20, 14) + rng.uniform(0, 1, 14)
        rows += [(name, t, np.sin(rates[-1] * t) + 0.1 * rng.standard_normal()) for t in times]
    table = pd.DataFrame(rows, columns=["cell", "time", "x"])
    fit = si.fit(si.Problem(model, table, {"w": (0.3, 5)}, individuals="cell", vary="w"), **QUIET)
    assert fit.individuals["w"].to_numpy() == pytest.approx(rates, abs=0.015)
    (w, sd, spread), z = fit.theta, np.linspace(-5, 5, 4001)
    terms = stats.norm.logpdf(table[["x"]], np.sin(np.outer(table["time"], w * np.exp(spread * z))), sd)
    each = np.exp(terms.reshape(20, 14, -1).sum(axis=1)) @ stats.norm.pdf(z) * (z[1] - z[0])
    assert fit.log_likelihood == pytest.approx(np.log(each).sum(), abs=0.05)
