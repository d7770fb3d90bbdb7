"""Costs on which a descent stops short: plateaus, edges and oscillations. All data are synthetic."""

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.methods.optimize import escapes, search
from sbml_infer.methods.optimize.descent import Descent, refine
from sbml_infer.methods.optimize.escapes import (
    JAGGED,
    along_valleys,
    crossed,
    local_groups,
    over_edges,
    tied,
    woken,
)
from sbml_infer.methods.optimize.objective import Objective
from sbml_infer.methods.optimize.rhythm import rhythm_of, tempo
from sbml_infer.methods.target import solve_seconds
from tests.methods.optimize import models
from tests.methods.optimize.models import fit
from tests.methods.optimize.targets import Curve

TIMES = np.linspace(0, 60, 240)


def test_a_rate_that_is_decades_too_slow_comes_back():
    priors = dict.fromkeys("ab", si.LogUniform(1e-14, 1e3))
    target = Curve(lambda x: x @ np.array([[1, 1], [0, 1]]), [1.0, 1.3], 0.01, **priors)
    start = np.array([[1, 1e-13]])
    assert refine(Objective(target), np.log(start)).position[0, 1] < np.log(1e-6)
    assert fit(target, si.Multistart(0), start=start).theta == pytest.approx([1, 0.3], rel=1e-3)


def test_cma_es_goes_on_from_an_edge():
    """The way down is along a cliff, over which every step of the descent falls."""

    def predict(x):
        return x + 5 * (x[:, :1].real > 2 * x[:, 1:].real)

    target = Curve(predict, [1.0, 0.2], 0.01, a=si.Uniform(0, 2), b=si.Uniform(0, 2))
    stuck = refine(Objective(target), np.array([[0.1, 0.2]]))
    assert stuck.radius[0] < JAGGED and stuck.position[0, 0] < 0.5
    assert over_edges(target, (stuck.position[0], np.random.default_rng(0))) == pytest.approx(
        [0.88, 0.44], abs=0.01
    )


def test_hops_follow_a_narrow_valley():
    """The data fix a / b to a thousandth, and say nothing of their size."""
    priors = dict.fromkeys("ab", si.LogUniform(1e-6, 1e6))
    objective = Objective(Curve(lambda x: x[:, :1] / x[:, 1:], [1.0], 1e-3, **priors))
    parents = np.zeros((50, 2))
    hops = np.concatenate(along_valleys(objective, parents, 8, np.random.default_rng(0)))
    assert np.median(objective.cost(hops)[1] - objective.cost(parents[:1])[1]) < escapes.RISE
    assert hops.std(axis=0).min() > 0.3


def switched_off():
    """The second point needs a and b together, and either one alone has no effect."""

    def predict(x):
        a, b, c = x.T
        return np.column_stack([c, a * b / (1 + a) / (1 + b)])

    priors = dict.fromkeys("abc", si.LogUniform(1e-12, 1e12))
    return Curve(predict, [1.0, 0.1], 0.01, **priors), np.array([[1e-12, 1e-12, 1]])


def test_idle_parameters_are_woken_together():
    target, start = switched_off()
    assert fit(target, si.Multistart(0), start=start).theta[:2].prod() < 1e-6
    objective = Objective(target)
    hops = woken(objective, np.log(start).repeat(20, axis=0), np.random.default_rng(0))
    assert not hops[:, 2].any()
    assert np.mean(refine(objective, hops).cost < objective.cost(np.log(start))[1] - 49) > 0.9


@pytest.mark.parametrize(("stubborn", "solved"), [(16, True), (1000, False)])
def test_a_search_that_goes_on_wakes_idle_parameters(monkeypatch, stubborn, solved):
    target, start = switched_off()
    monkeypatch.setattr(search, "STUBBORN", stubborn)
    monkeypatch.setattr(search, "along_valleys", lambda _, x, count, rng: x[:, None].repeat(count, axis=1))
    monkeypatch.setattr(search, "_fresh", lambda _, count, rng: np.tile(np.log(start), (count, 8, 1)))
    result = fit(target, si.Search(64, together=8), start=start)
    assert (result.log_likelihood > target.log_likelihood(start)[0] + 49) == solved


def test_a_lineage_that_gains_gets_more_hops_than_a_dead_end_that_leads():
    cost, lineage = np.append(np.zeros(200), [9.0, 5.0]), np.repeat([0, 1], [200, 2])
    ends = Descent(np.zeros((202, 1)), cost, *np.zeros((3, 202)))
    pool = search.Pool(ends[:0], np.zeros(0, int), ends, lineage)
    leading, gaining = search._promise(pool, search._leaders(pool))
    assert 0 < leading < gaining / 5


def spring(values):
    priors = dict.fromkeys("ab", si.LogUniform(1e-3, 1e3))
    text = "x' = a * y; y' = -b * x; x = 1; y = 0; a = 1; b = 1"
    return models.problem(text, "s * x + 3", "0.1", values, priors | {"s": si.Uniform(0, 5)}, times=TIMES)


def test_only_data_that_oscillate_have_a_rhythm():
    noise = models.noise(0, 0.1, 240)
    for level in noise, noise + np.exp(-TIMES / 20), noise + 2 * np.exp(-(((TIMES - 20) / 5) ** 2)):
        assert rhythm_of(spring(3 + level)) is None
    assert rhythm_of(spring(3 + noise + np.cos(TIMES)))


def test_an_oscillation_at_the_wrong_pace_is_brought_into_time():
    problem = spring(3 + np.cos(0.5 * TIMES) + models.noise(0, 0.1, 240))
    assert tempo(problem) == pytest.approx([1, 1, 0], abs=0.01)
    start = problem.space.position(np.array([[0.9, 0.9, 1]]))
    retimed, likeness = rhythm_of(problem).likest(start[None])
    assert likeness[0] > 0.9
    frequencies = [np.exp(refine(Objective(problem), x).position[0, :2].mean()) for x in (start, retimed)]
    assert abs(frequencies[0] - 0.5) > 0.1 and frequencies[1] == pytest.approx(0.5, abs=0.005)


def test_the_default_seeks_oscillators_while_it_misses_the_period(monkeypatch):
    problem, found = spring(3 + np.cos(2.7 * TIMES) + models.noise(0, 0.1, 240)), []
    seek, truth = search._oscillators, problem.log_likelihood([2.7, 2.7, 1])

    def share_solved(starts):
        return np.mean(refine(Objective(problem), starts, 20).cost < 1 - truth)

    rng = np.random.default_rng(0)
    starts = np.concatenate([seek(problem, (512, rng)) for _ in range(2)])
    assert share_solved(starts) >= 0.5 > 3 * share_solved(search._fresh(problem.space, 24, rng)[:, 0])

    monkeypatch.setattr(search, "_oscillators", lambda *_: found.append(True) or starts)
    monkeypatch.setattr(search, "_fresh", lambda space, count, rng: np.full((count, 8, 3), [-5.0, -5, 1]))
    monkeypatch.setattr(search, "RETIMED", 0)  # which could find the period first
    monkeypatch.setattr(search, "SEEKING", 1)
    result = fit(problem, si.Search(100, together=8), start=[0.01, 0.01, 1])
    assert found and result.log_likelihood > truth - 1


def decays(count):
    """Each experiment has a rate of its own, which is 1."""
    times = np.tile([0.5, 1, 2], count)
    data = {"time": times, "x": np.exp(-times), "x_sd": 0.01, "dish": np.repeat([*"abcdefghijkl"[:count]], 3)}
    return si.Problem(models.model(models.DECAY), data, {"k": (0.01, 100)}, per={"k": "dish"})


def test_each_experiment_takes_its_parameters_from_the_end_that_fits_it():
    problem, parent = decays(3), np.log([1.0, 9, 9])
    donors = np.log([[50, 1, 50], [50, 50, 1]])
    assert crossed(problem, (parent, donors)) == pytest.approx([0, 0, 0])
    assert crossed(problem, (np.zeros(3), donors)) is None
    assert not local_groups(spring(3 + np.cos(TIMES)))


def test_a_donor_is_judged_with_its_own_shared_values():
    """Its rate for the second dish is right for its own amount, and would spoil the parent's fit."""
    times = np.tile([0.5, 1, 2], 2)
    data = {"time": times, "x": np.exp(-times), "x_sd": 0.01, "dish": np.repeat([*"ab"], 3)}
    model = models.model("x' = -k * c * x; x = 1; k = 1; c = 1")
    problem = si.Problem(model, data, dict.fromkeys("kc", (0.01, 100)), per={"k": "dish"})
    order = np.argsort(np.argsort(problem.space.ids))  # c comes first
    parent, donor = np.log([1, 1, 2])[order], np.log([10, 5, 0.1])[order]
    assert crossed(problem, (parent, donor[None])) == pytest.approx(np.log([1, 1, 0.1])[order])


def test_only_the_best_lineage_takes_from_others():
    ends = Descent(np.arange(4.0)[:, None], np.arange(4.0), *np.zeros((3, 4)))
    pool = search.Pool(ends[:0], np.zeros(0, int), ends, np.array([0, 1, 2, 1]))
    donors = [search._donors(pool, i, search._leaders(pool), np.random.default_rng(0)) for i in (0, 1)]
    assert [sorted(x.ravel()) for x in donors] == [[0, 1, 2], [1, 3]]


def test_starts_treat_experiments_alike(monkeypatch):
    """A frequency that is too high stays so, and among twelve separate draws some nearly always are."""
    times = np.tile([0.5, 1, 2], 12)
    data = {"time": times, "x": np.cos(times), "x_sd": 0.01, "dish": np.arange(36) // 3}
    model = models.model("x' = k * y; y' = -k * x; x = 1; y = 0; k = 9")
    problem = si.Problem(model, data, {"k": (0.9, 10)}, per={"k": "dish"})

    def solved():
        found = fit(problem, si.Search(16))
        return np.sum(found.costs < 1 - problem.log_likelihood(np.ones(12)))

    assert tied(problem, np.arange(12.0)) == pytest.approx(np.zeros(12))
    assert solved() >= 3
    monkeypatch.setattr(search, "TIED", 0)
    assert solved() == 0


def test_scatter_among_replicates_is_no_sign_of_a_poor_fit():
    times = np.repeat([0.5, 1, 2], 2)
    values = np.exp(-times) + np.resize([-0.5, 0.5], 6)
    problem = models.problem(models.DECAY, "x", "0.01", values, {"k": models.WIDE}, times=times)
    assert not search._explains_little(problem, np.array([1.0]))
    assert search._explains_little(problem, np.array([100.0]))


@pytest.mark.parametrize(
    ("count", "agreeing", "done"),
    [(20, 20, False), (40, 30, True), (40, 5, False), (127, 5, False), (128, 5, True)],
)
def test_a_costly_search_stops_early_only_if_most_lineages_agree(count, agreeing, done):
    cost = np.arange(count) * (np.arange(count) >= agreeing)
    ends = Descent(np.zeros((count, 1)), cost.astype(float), *np.zeros((3, count)))
    state = search.SearchState(search.Pool(ends[:0], np.zeros(0, int), ends, np.arange(count)), affordable=70)
    assert si.Search().progress(state).done == done


def test_the_budget_follows_the_solves_that_derivatives_take():
    def solves(problem):
        before = problem.engine.tally.rows
        problem.linearize(problem.nominal)
        return problem.engine.tally.rows - before, search.descent_seconds(problem) / solve_seconds(problem)

    assert solves(decays(12)) == pytest.approx(solves(decays(3)))


def test_cma_es_keeps_to_its_work_on_a_costly_problem(monkeypatch):
    rows = []
    target = Curve(lambda x: rows.append(len(x)) or x, [1.0, 0.2], 0.01, a=models.WIDE, b=models.WIDE)
    monkeypatch.setattr(escapes, "solve_seconds", lambda _: 0.02)
    over_edges(target, (np.array([5.0, 5.0]), np.random.default_rng(0)))
    assert 0 < 0.02 * sum(rows) < 1.5 * escapes.SECONDS
