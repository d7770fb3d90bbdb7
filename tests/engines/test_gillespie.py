import math

import numpy as np
import pytest

import sbml_infer as si
from sbml_infer.engines.batch.gillespie import BatchGillespie
from sbml_infer.engines.roadrunner.gillespie import GillespieEngine
from sbml_infer.engines.task import Experiment, Period, Rows, Status, Task
from sbml_infer.engines.tolerances import Tolerances
from sbml_infer.model.expression import number, symbol

RUNS = {"roadrunner": 800, "batch": 50_000}
BUILD = {"roadrunner": GillespieEngine, "batch": BatchGillespie}


@pytest.fixture(params=["roadrunner", "batch"])
def engine(request):
    return request.param


@pytest.fixture
def draws(engine):
    def draws(text, time, output="X", runs=RUNS[engine]):
        model = si.Model.from_antimony(text)
        return model.simulate([time], [output], stochastic=True, runs=runs, seed=1, engine=engine)[
            output
        ].to_numpy()

    return draws


def agrees(x, mean, variance):
    squares = (x - mean) ** 2
    errors = np.array([x.mean() - mean, squares.mean() - variance])
    return bool((np.abs(errors) <= 4 * np.array([x.std(), squares.std()]) / math.sqrt(len(x)) + 1e-9).all())


def poisson(mean):
    return mean, mean


def binomial(n, p):
    return n * p, n * p * (1 - p)


GROWTH = math.exp(0.5 * 2)


@pytest.mark.parametrize(
    ("text", "moments"),
    [
        ("X => 2 X; X; X => ; 0.5 * X; X = 5", (5 * GROWTH, 5 * 3 * GROWTH * (GROWTH - 1))),
        ("=> X; 10; X => ; X; X = 0", poisson(10 * (1 - math.exp(-2)))),
        ("-> X; 10 - X; X = 0", poisson(10 * (1 - math.exp(-2)))),
        ("X -> ; X - 10; X = 0", poisson(10 * (1 - math.exp(-2)))),
        ("A -> X; A - X; A = 10; X = 0", binomial(10, (1 - math.exp(-4)) / 2)),
        (
            "A -> X; v; v := c * (2 * A - X) / 3; c = 3; A = 10; X = 0",
            binomial(10, (1 - math.exp(-6)) * 2 / 3),
        ),
        ("2 A -> X; 0.3 * A * (A - 1) / 2; A = 2; X = 0", binomial(1, 1 - math.exp(-0.6))),
        (
            "2 X -> ; 0.3 * X * (X - 1) / 2; X = 2",
            (2 * math.exp(-0.6), 4 * math.exp(-0.6) * (1 - math.exp(-0.6))),
        ),
        ("=> X; piecewise(500, 1 < time < 1.01, 0); X = 0", poisson(5)),
        ("X => ; X; X = 0; at time >= 1: X = X + 900", binomial(900, math.exp(-1))),
        ("=> A; 4; A = 0; X = 0; at A >= 1: A = 0, X = X + 1", poisson(8)),
    ],
)
def test_moments_are_exact(text, moments, draws):
    assert agrees(draws(text, 2), *moments)


@pytest.mark.parametrize(
    ("text", "moments"),
    [
        ("=> X; 3 * time; X = 0", poisson(6)),
        ("X => ; X * time; X = 20", binomial(20, math.exp(-2))),
        (
            "=> A; piecewise(0, time < 1, 1e-9); X => ; X * time; X = 0; A = 0; at time > 1: X = 9",
            binomial(9, math.exp(-1.5)),
        ),
    ],
)
def test_rates_that_vary_smoothly_are_left_to_roadrunner(text, moments):
    model = si.Model.from_antimony(text)
    assert agrees(model.simulate([2], stochastic=True, runs=800, seed=1)["X"].to_numpy(), *moments)
    with pytest.raises(si.Unsupported, match="vary smoothly with time"):
        model.simulate([2], stochastic=True, engine="batch")


def test_a_reversible_law_run_as_one_net_reaction_would_fail(draws):
    net = draws("A => X; piecewise(A - X, A > X, 0); A = 10; X = 0", 2)
    assert not agrees(net, *binomial(10, (1 - math.exp(-4)) / 2))


def test_molecules_are_amounts(draws):
    x = draws("compartment c = 4; species X in c = 2.5; X => ; c * X", 1, "X * c")
    assert agrees(x, *binomial(10, math.exp(-1)))


def test_a_reaction_needs_its_reactants(draws):
    assert set(draws("2 X => ; X^2; X = 3", 50, runs=20)) == {1}


def test_outputs_at_an_events_time_follow_the_comparison(engine):
    model = si.Model.from_antimony(
        "X => ; 0; X = 0; a = 0; b = 0; at time >= 1: a = a + 1; at time > 1: b = b + 1"
    )
    assert model.simulate([0, 1, 2], ["a", "b"], stochastic=True, engine=engine).to_numpy().tolist() == [
        [0, 0],
        [1, 0],
        [1, 1],
    ]


def test_seeds_repeat_and_differ(engine):
    model = si.Model.from_antimony("=> X; 100; X = 0")
    first, again, other = (
        model.simulate([0, 1, 2], stochastic=True, runs=5, seed=seed, engine=engine) for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)
    assert first.index.names == ["run", "time"] and first.xs(2.0, level="time")["X"].nunique() > 1


def test_experiments_that_begin_alike_are_independent(engine):
    model, periods = si.Model.from_antimony("=> X; 10; X = 0"), (Period(0), Period(1, {"X": 2 * symbol("X")}))
    task = Task(model, (), (Experiment(periods, np.array([1.5])),) * 2, (symbol("X"),))
    solution = BUILD[engine](task, 10_000).solve(
        Rows(np.empty((800, 0)), np.arange(800)), Tolerances.of(engine)
    )
    first, second = solution.values[:, :, 0].T
    assert agrees(first, 25, 45) and agrees(first - second, 0, 90)


def test_a_row_depends_on_nothing_but_itself_and_its_seed(engine):
    model = si.Model.from_antimony("X => 2 X; k * X; k = 1; X = 5; n = 0; at X > 8: n = n + 1")
    periods = (Period(0, {"k": symbol("p")}), Period(0.5, {"X": number(2.2)}))
    task = Task(model, ("p",), (Experiment(periods, np.array([0.5, 2.0])),), (symbol("X"), symbol("n")))
    solution = BUILD[engine](task, 10_000).solve(
        Rows(np.array([[2.0], [50], [-1], [np.nan], [2]]), np.full(5, 2**32 - 1)), Tolerances.of(engine)
    )
    assert solution.status.tolist() == [0, Status.TOO_MANY_STEPS, Status.DIVERGED, Status.DIVERGED, 0]
    assert solution.values[0, 0, 0] == 2
    np.testing.assert_array_equal(solution.values[0], solution.values[4])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("X' = 1; X = 0", "rate rules"),
        ("X => ; delay(X, 1); X = 5", "delay"),
        ("X => ; X; X = 5; at 1 after X < 3: X = 5", "events with a delay"),
        ("X => 0.5 Y; X; X = 5; Y = 0", "not a whole number"),
        ("X => n Y; X; n := time; X = 5; Y = 0", "variable stoichiometry"),
        ("X => ; X; X = 0.3", "0.3 molecules of X"),
        ("X => ; X; X = 5; at time > X: X = 9", "compares time"),
    ],
)
def test_what_cannot_be_simulated_faithfully_is_refused(text, reason, draws):
    with pytest.raises(si.Unsupported, match=reason):
        draws(text, 1)


def test_a_negative_rate_is_an_error(draws):
    with pytest.raises(si.Error, match="negative"):
        draws("A => X; A - 3 * X; A = 10; X = 0", 50)


@pytest.mark.parametrize(
    "options", [{"runs": 3}, {"stochastic": True, "runs": 0}, {"stochastic": True, "rtol": 1e-3}]
)
def test_options_that_cannot_act_are_refused(options):
    with pytest.raises(si.Error):
        si.Model.from_antimony("X => ; X; X = 5").simulate([1], **options)
