"""Fast reactions and non-linear algebraic rules, against closed forms and SciPy. All models are synthetic."""

import math
import pickle
import zipfile

import libsbml
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import brentq
from scipy.special import lambertw

import sbml_infer as si
from conformance.exports import difference
from sbml_infer.engines.auto import AutoEngine
from sbml_infer.engines.task import Experiment, Period, Task
from sbml_infer.model.expression import number, symbol
from sbml_infer.model.implicit.reactions import MAX_FOLLOWED
from tests.formats.export import examples

TIMES = np.array([0, 0.5, 1, 2, 4])
on_both = pytest.mark.parametrize("engine", ["roadrunner", "batch"])
# Compiling for the batch engine takes about a second for each model.
batch_is_slow = pytest.mark.parametrize(
    "engine", ["roadrunner", pytest.param("batch", marks=pytest.mark.slow)]
)


def fast(text, edit=lambda model: None):
    """The reactions whose ids start with F are fast."""
    document = libsbml.readSBMLFromString(si.Model.from_antimony(text).sbml)
    assert document.setLevelAndVersion(3, 1, False)
    for reaction in document.getModel().getListOfReactions():
        reaction.setFast(reaction.getId().startswith("F"))
    edit(document.getModel())
    return si.Model(libsbml.writeSBMLToString(document))


def course(model, outputs, engine, times=TIMES, **values):
    return model.simulate(times, outputs.split(), values, engine=engine).to_numpy().T


def solve(model, periods, times, outputs, engine, rows=((),), names=()):
    task = Task(
        model, names, (Experiment(periods, np.array(times, float)),), tuple(map(symbol, outputs.split()))
    )
    rows = np.array(rows, float)
    return AutoEngine(task, rows[:1], engine, None, None).solve(rows).values


def close(expected, rel=2e-5):
    return pytest.approx(np.array(expected), rel=rel, abs=1e-9)


def bound(a, b, kd):
    """The complex that totals of `a` and `b` form."""
    return 2 * a * b / (a + b + kd + np.sqrt((a - b) ** 2 + kd * (2 * (a + b) + kd)))


def root(function, high):
    return brentq(function, 0, high, xtol=1e-300, rtol=1e-14, maxiter=2000)


BINDING = "F: A + B -> C; k * (A * B - K * C); -> A; s; A = 1; B = 2; C = 0; k = 1; K = 0.5; s = 1"


@on_both
def test_events_and_periods_restore_the_equilibrium_at_once(engine):
    model = fast(BINDING + "\nat time >= 1: B = B + 3\nat C > 4: s = 0")
    periods = (Period(0), Period(2, {"K": number(0.01), "A": symbol("A") + 0.5}))
    [found] = solve(model, periods, [0, 0.5, 1, 2, 4], "C", engine)
    full = 4 + 0.01 * 4 / (5 - 4)  # the total of A at which C is 4
    assert found[:, 0] == close(
        bound(
            np.array([1, 1.5, 2, 3.5, full]), np.array([2, 2, 5, 5, 5]), np.array([0.5, 0.5, 0.5, 0.01, 0.01])
        )
    )


@on_both
def test_a_steady_state_and_the_period_after_it(engine):
    model = fast(BINDING + "\nA -> ; A / 3")
    periods = (Period(-math.inf), Period(0, {"K": number(4)}))
    [found] = solve(model, periods, [0, math.inf], "C", engine)
    assert found[:, 0] == close([bound(3 + 2 * 3 / 3.5, 2, 4), 2 * 3 / 7])


@on_both
def test_competing_bindings_over_many_decades(engine):
    model = fast(
        """F1: A + B -> AB; k1 * (A * B - K1 * AB); F2: A + C -> AC; k2 * (A * C - K2 * AC); AB -> B; d * AB
        A = 1; B = 1; C = 1; AB = 0; AC = 0; k1 = 1; k2 = 1; K1 = 1; K2 = 1; d = 1"""
    )
    names = ("A", "B", "C", "k1", "k2", "K1", "K2", "d")
    decades = np.array([2, 2, 2, 3, 3, 5, 5, 1])
    rows = 10 ** np.vstack([0 * decades, np.random.default_rng(0).uniform(-decades, decades, (25, 8))])
    period = Period(0, {name: symbol(f"${name}") for name in names})
    found = solve(model, (period,), TIMES, "A AB AC", engine, rows, tuple(f"${name}" for name in names))
    for values, (total, b, c, _, _, k1, k2, d) in zip(found, rows, strict=True):

        def split(total, b=b, c=c, k1=k1, k2=k2):
            a = root(lambda a: a * (1 + b / (k1 + a) + c / (k2 + a)) - total, 2 * total) if total > 0 else 0
            return a, a * b / (k1 + a), a * c / (k2 + a)

        totals = solve_ivp(
            lambda t, y, d=d: [-d * split(y[0])[1]],
            (0, 4),
            [total],
            t_eval=TIMES,
            rtol=1e-9,
            atol=1e-12 * total,
        ).y[0]
        expected = np.array(list(map(split, totals)))
        assert (np.abs(values - expected) <= 1e-4 * expected.max(axis=0)).all()


@on_both
@pytest.mark.parametrize("kd", [0, 1e-12])
def test_a_titration_stops_where_a_species_runs_out(engine, kd):
    a, b, c = course(fast(BINDING), "A B C", engine, [0, 0.5, 1.5, 40], K=kd)
    assert [a, b, c] == close([[0, 0, 0.5, 39], [1, 0.5, 0, 0], [1, 1.5, 2, 2]])


@on_both
def test_a_saturated_reaction_stops_before_its_pole(engine):
    model = fast("F: A -> B; A / (1e-6 + A); -> A; 1; A = 1; B = 0")
    assert course(model, "A B", engine) == close([0 * TIMES, 1 + TIMES])


@batch_is_slow
def test_compartments_conversion_factors_and_boundary_species(engine):
    def edit(model):
        model.getSpecies("B").setConversionFactor("f")
        local = model.getReaction("F").getKineticLaw().createLocalParameter()
        local.setId("K")
        local.setValue(1)

    model = fast(
        """compartment u = 1e-12, v = 3e-12; v' = 1e-12; species A in u, B in v, $L in u
        F: 2 A + L -> B; L * A^2 - K * B; A = 5; B = 0; L := 1 + time; K = 99; const f = 4""",
        edit,
    )
    a, b, k = course(model, "A B F.K", engine, **{"F.K": 7})
    assert (1 + TIMES) * a**2 == close(k * b) and (k == 7).all()
    assert a + 2 * b * (3 + TIMES) / 4 == close(np.full(5, 5))


@batch_is_slow
def test_fast_reactions_end_where_their_own_course_leads(engine):
    rivals = fast("F1: A + B -> C; 3 * A * B; F2: A -> D; A; -> A; 0.1; A = 2; B = 1; C = 0; D = 0")
    # Of the A that is used, D takes ln(1 / B) / 3.
    left = [root(lambda b, t=t: 1 - b - math.log(b + 1e-300) / 3 - 2 - 0.1 * t, 1) for t in TIMES]
    assert course(rivals, "B", engine)[0] == close(left, rel=2e-4)
    switch = fast("F: -> X; X * (X - 1) * (3 - X); X = 1")
    assert [course(switch, "X", engine, [1], X=x)[0, 0] for x in (0.99, 1.01)] == close([0, 3])
    seeded = fast("F: A + X -> 2 X; A * X; A = 1; X = 0")
    assert [course(seeded, "X", engine, [1], X=x)[0, 0] for x in (0, 1e-9)] == close([0, 1])


@batch_is_slow
def test_cycles_and_reactions_that_are_switched_off(engine):
    model = fast(
        """F1: A -> B; 2 * A; F2: B -> A; B; F3: B -> C; E * (B - C); -> A; 3; A = 3; B = 0; C = 0
        E := piecewise(0, time < 1.5, time - 1.5)"""
    )
    total = 3 + 3 * TIMES
    assert course(model, "A C", engine) == close(
        [total / np.where(TIMES < 1.5, 3, 5), 0.4 * total * (TIMES > 1.5)]
    )


@batch_is_slow
def test_a_total_that_only_the_rate_laws_conserve(engine):
    model = fast(
        """F1: A -> ; 0.7 * A^2; F2: -> B; A * A * 0.7; F3: B -> ; 0.3 * B; F4: -> A; 0.1 * B * 3
        -> A; 1; A = 3; B = 0"""
    )
    a, b = course(model, "A B", engine)
    assert [a + b, 0.7 * a**2] == close([3 + TIMES, 0.3 * b])


@batch_is_slow
def test_a_large_network(engine):
    count = MAX_FOLLOWED + 1
    steps = "".join(
        f"F{i}: S{i} -> S{i + 1}; {10.0 ** (i % 5 * 2)} * (S{i} - S{i + 1}); S{i + 1} = 0\n"
        for i in range(count)
    )
    model = fast(steps + f"S0 = {count + 1}; S3 -> ; {count + 1} * S3; at time >= 2: S5 = S5 + {count + 1}")
    expected = np.exp(-TIMES) + np.exp(2 - TIMES) * (TIMES >= 2)
    assert course(model, f"S0 S{count}", engine) == close([expected, expected], rel=2e-4)


def test_initial_assignments_and_delays_see_the_values_before_fast_reactions():
    model = fast("F: A -> B; A - B; A = 4; B = 0; before = A; past := delay(A, 0.75)")
    assert course(model, "A before past", "roadrunner") == close([[2] * 5, [4] * 5, [4, 4, 2, 2, 2]])


@batch_is_slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("var x = -1; 0 = x^2 - 1 - time", -np.sqrt(1 + TIMES)),
        ("species x = 0; 0 = (x + 1) * (x - 5 - time)", 5 + TIMES),
        ("species x; 0 = x^2 - time", np.sqrt(TIMES)),
        ("var x = 0; 0 = x * exp(x) - time^2", lambertw(TIMES**2).real),
        ("var x = 1; 0 = x^3 - time", np.cbrt(TIMES)),
        ("var x = 7; 0 = sin(x) - time / 5", 2 * np.pi + np.arcsin(TIMES / 5)),
        ("var x = 0; 0 = sin(x - 9 * time)", 9 * TIMES),
        ("species x = 0; 0 = (x + 1)^3 * (x - 5 - time)", 5 + TIMES),
        ("var x = 0; 0 = ln(x) + 40 - time", np.exp(TIMES - 40)),
        ("var x = 0, y = 2; 0 = x^2 + y^2 - 25; 0 = x * y^3 - time * y^3", TIMES),
        ("var y; var x = 1; 0 = y^3 - 1 - time; 0 = x^2 - y", (1 + TIMES) ** (1 / 6)),
        ("var x = 1; 0 = x^3 - p; p = 8; at time >= 1: p = 1e-9", np.where(TIMES < 1, 2, 1e-3)),
    ],
)
def test_a_rule_follows_the_root_that_its_start_belongs_to(engine, text, expected):
    [found] = course(si.Model.from_antimony(text), "x", engine)
    assert found == pytest.approx(expected, rel=1e-8, abs=1e-12 * np.abs(expected).max())


@on_both
def test_a_rule_that_feeds_back_over_many_decades(engine):
    model = si.Model.from_antimony(
        "var x; 0 = x + B * x^n / (K^n + x^n) - T; T' = -x; T = 1; const B = 1, K = 1, n = 2"
    )
    rng, names = np.random.default_rng(1), ("T", "B", "K", "n")
    rows = np.vstack([[1, 1, 1, 2], np.c_[10 ** rng.uniform(-4, 4, (25, 3)), rng.uniform(1, 4, 25)]])
    period = Period(0, {name: symbol(f"${name}") for name in names})
    found = solve(model, (period,), TIMES, "x", engine, rows, tuple(f"${name}" for name in names))
    for values, (total, b, k, n) in zip(found, rows, strict=True):

        def free(total, b=b, k=k, n=n):
            return root(lambda x: x + b * x**n / (k**n + x**n) - total, 2 * total) if total > 0 else 0

        totals = solve_ivp(
            lambda t, y: [-free(y[0])], (0, 4), [total], t_eval=TIMES, rtol=1e-9, atol=1e-12 * total
        ).y[0]
        expected = np.array(list(map(free, totals)))
        assert values[:, 0] == pytest.approx(expected, abs=1e-4 * expected.max())


@batch_is_slow
def test_nothing_rests_on_the_guess_for_a_root(engine):
    model = si.Model.from_antimony(
        """var x = 50; 0 = x^3 - 8 - time; const p = 2 * x, q = p + 1; fired = 0
        at x > 10, t0=false: fired = 1"""
    )
    assert course(model, "p q fired", engine, [1])[:, 0] == close([4, 5, 0])
    assert course(model, "p q", engine, [1], p=100)[:, 0] == close([100, 101])


@on_both
def test_rules_and_fast_reactions_read_each_other(engine):
    model = fast("""var K = 9, y = 1; 0 = K^3 - 1 - time; F: A -> B; A - K * B; A = 6; B = 0; 0 = y^3 - B""")
    assert course(model, "y", engine)[0] ** 3 == close(6 / (1 + np.cbrt(1 + TIMES)))


@batch_is_slow
@pytest.mark.parametrize(
    "text",
    [
        "F: -> x; 1; x = 0",
        "F1: -> x; y - 2; F2: -> y; 2 - x; x = 1; y = 2",
        "var x = 1; 0 = exp(x) + 1",
        "var x = 1; 0 = x^2 - 1 + time",
        "var x = 2; 0 = x^3 - 3 * x + time",
        "species x = 1; 0 = x^3 + 1",
    ],
)
def test_there_is_no_number_where_there_is_no_solution(engine, text):
    [found] = solve(fast(text), (Period(0),), [4], "x", engine)
    assert np.isnan(found).all()


def test_what_cannot_be_solved_is_refused_by_name():
    for text, reason in [
        ("var y = 1; 0 = y^3 - A; F: A -> B; y * A - B; A = 1; B = 0", "determine .* together"),
        ("F: A -> B; A - delay(B, 1); A = 1; B = 0", "contain a delay"),
        ("var x = 1; 0 = x^3 - 2; y := delay(x, 1)", "delay reads x"),
        ("var x = 1; 0 = x^3 - S; S = x; S' = 1", "initial value of S"),
    ]:
        with pytest.raises(si.Unsupported, match=reason):
            fast(text)
    with pytest.raises(si.Unsupported, match="fast reactions"):
        fast(BINDING).simulate([1], stochastic=True)
    with pytest.raises(si.Error, match="'x' cannot be set"):
        si.Model.from_antimony("var x = 1; 0 = x^3 - 2").simulate([1], values={"x": 1})


def test_users_see_only_their_own_ids():
    model = pickle.loads(pickle.dumps(fast(BINDING + "\nvar y; 0 = y^3 - C")))
    assert sorted(model.equations.ids) == sorted(
        ["A", "B", "C", "F", "_J0", "k", "K", "s", "y", "default_compartment"]
    )
    assert course(model, "y", "roadrunner")[0] ** 3 == close(bound(1 + TIMES, 2, 0.5))


def test_exports_keep_the_fast_reactions_and_rules(tmp_path):
    model = fast(BINDING + "\nvar y = 1; 0 = y^3 - C")
    experiments = {"washed": [(0.0, {}), (1.5, {"B": 7})]}
    result = examples.result(model, {"K": 0.25}, {"seen": "y"}, experiments)
    text = result.export(tmp_path / "out.xml").read_text()
    assert difference(model.sbml, text, {"K"}) is None
    with zipfile.ZipFile(result.export(tmp_path / "out.omex")) as archive:
        texts = [archive.read(name).decode() for name in archive.namelist()]
    models = [x for x in texts if "<listOfReactions" in x]
    assert len(models) > 1 and not any("implicit_" in x for x in texts)
    assert all('fast="true"' in x and "<algebraicRule" in x for x in models)
