"""The generated code itself: its arithmetic, its methods' orders, and its independence of the processor."""

import platform

import llvmlite.binding as llvm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sbml_infer as si
from sbml_infer.api.model import simulation_task
from sbml_infer.engines.batch import machine, vector_math
from sbml_infer.engines.batch.compiler import Compiler
from sbml_infer.engines.batch.integration import Integration
from sbml_infer.engines.batch.ir import Code
from sbml_infer.engines.batch.linear import Elimination
from sbml_infer.engines.batch.periods import Periods
from sbml_infer.engines.batch.stepper import Stepper
from sbml_infer.engines.batch.system import System
from sbml_infer.engines.batch.tableaus import RODAS5P, TSIT5
from sbml_infer.model.expression import Evaluator, symbol
from sbml_infer.model.mathml import parse

LANES = 8


def run(code, **inputs):
    """Run the function "main" with arrays filled, and give a reader of the workspace."""
    memory = np.zeros((code.size + 1) * LANES)
    memory = memory[-memory.ctypes.data % 64 // 8 :][: code.size * LANES].reshape(-1, LANES)
    for array, values in inputs.values():
        memory[array.start : array.start + len(values)] = values
    machine.compile_function(str(code), "main", 1, machine.host())(memory.ctypes.data)
    return lambda array, count=1: memory[array.start : array.start + count]


def system_of(antimony):
    task = simulation_task(si.Model.from_antimony(antimony), [1], None, {})[0]
    periods = Periods(task)
    return System(task, periods), periods


@pytest.mark.parametrize("name", ["exp", "log"])
def test_vector_functions_match_the_c_library(name):
    rng = np.random.default_rng(0)
    special = [0, 1, -1, np.inf, -np.inf, np.nan, 1e300, -1e300]
    ordinary = rng.uniform(-700, 700, 792) * 10.0 ** rng.integers(-4, 1, 792)
    values = np.r_[special, ordinary if name == "exp" else np.exp(ordinary)].reshape(-1, LANES)
    code = Code(LANES)
    array = code.array(len(values))
    with code.function("main"):
        for i in code.count(len(values)):
            array[i] = getattr(vector_math, name)(array[i])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            run(code, x=(array, values))(array, len(values)), getattr(np, name)(values), 1e-15
        )


def test_compiled_formulas_match_numpy():
    texts = [
        "x^k",
        "x^3 - x^-2",
        "abs(x)^2.5",
        "k * x / (k + x^2) / -2",
        "floor(10^k) + ceil(x)",
        "tanh(x) * sin(k)",
    ]
    texts += [
        "piecewise(x, x < k && !(x == 0), k)",
        "min(x, k) - max(x, 1)",
        "(x > 0) * 2",
        "factorial(abs(ceil(k)))",
    ]
    texts += [" + ".join(f"exp(x / {i}) * (x + k * {i})" for i in range(1, 120))]  # spans several pieces
    formulas = [parse(text) for text in texts]
    x, k = np.array([[-2, -2, -2, 0, 0, 0.3, 5, 7.0]]), np.array([[2, 3, 0.5, 0, 1.5, -1.7, 2, 1.0]])
    compiler = Compiler(code := Code(LANES))
    arrays = compiler.array([symbol("x")], varying=True), compiler.array([symbol("k")], varying=False)
    routine, target = compiler.routine(formulas), code.array(len(formulas))
    with code.function("main"):
        compiler.refresh()
        routine(target)
    compiler.write_refresh()
    found = run(code, x=(arrays[0], x), k=(arrays[1], k))(target, len(formulas))
    np.testing.assert_allclose(found, Evaluator(formulas)({"x": x[0], "k": k[0]}), rtol=1e-13)


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.integers(1, 45), st.floats(0.02, 0.6))
def test_sparse_lu_solves_what_lapack_does(size, density):
    rng = np.random.default_rng(size)
    pattern = (rng.random((size, size)) < density) | np.eye(size, dtype=bool)
    matrices = rng.normal(size=(LANES, size, size)) * pattern + size * np.eye(size)
    right = rng.normal(size=(size, LANES))
    plan, code = Elimination([np.flatnonzero(row).tolist() for row in pattern]), Code(LANES)
    compiler, entries = Compiler(code), [symbol(f"a{i}") for i in range(len(plan.position))]
    unknowns = [symbol(f"b{i}") for i in range(size)]
    factors, b, x = compiler.array(entries, True), compiler.array(unknowns, True), code.array(size)
    solve = compiler.routine(plan.solution(entries, unknowns))
    with code.function("main"):
        plan.factor(code, factors)
        solve(x)
    found = run(code, a=(factors, [matrices[:, i, j] for i, j in plan.position]), b=(b, right))(x, size)
    np.testing.assert_allclose(found.T, np.linalg.solve(matrices, right.T[:, :, None])[:, :, 0], atol=1e-12)


@pytest.mark.parametrize("tableau", [TSIT5, RODAS5P], ids=["explicit", "stiff"])
def test_orders_of_the_step_its_interpolant_and_its_error_estimate(tableau):
    def exact(t):
        return np.array([1 / (2 - np.sin(t)), np.exp(-t) / (2 - np.sin(t))])

    system, _ = system_of("a' = cos(time) * a^2; b' = b * (cos(time) * a - 1); a = 1; b = 1")
    compiler = Compiler(code := Code(LANES))
    stepper = Stepper(compiler, system, tableau, code.array(2))
    error = code.array(2)
    with code.function("main"):
        compiler.refresh()
        stepper.take_stages()
        for i in (0, 1):
            stepper.proposal[i], error[i] = stepper.end(i)
        stepper.fit_curve([0, 1])
        for i in (0, 1):
            stepper.point[i] = vector_math.polynomial(0.3, stepper.curve(i))
    compiler.write_refresh()
    t, h = np.full(LANES, 0.4), 0.08 * 0.8 ** np.arange(LANES)
    read = run(code, t=(stepper.t, [t]), h=(stepper.h, [h]), y=(stepper.y, exact(t)))

    def order(errors):
        return np.polyfit(np.log(h), np.log(np.linalg.norm(errors, axis=0)), 1)[0] - 1

    assert order(read(stepper.proposal, 2) - exact(t + h)) > tableau.order - 0.3
    assert order(read(stepper.point, 2) - exact(t + 0.3 * h)) > tableau.order - 1.3
    assert order(read(error, 2)) == pytest.approx(tableau.order - 1, abs=0.4)


RICH = "x' = -x^k + exp(-time) * delay(x, 0.3); x = 1; k = 1.5"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("name", "needs"), [("haswell", "+avx2"), ("x86-64", "+sse2")])
def test_older_processors_give_the_same_curve(monkeypatch, name, needs):
    if needs not in machine.host()[1]:
        pytest.skip("this processor is older still")
    model = si.Model.from_antimony(RICH)
    expected = model.simulate([1, 5], engine="batch")
    monkeypatch.setattr(machine, "host", lambda: (name, "+avx,+avx2" if name == "haswell" else "+sse2"))
    np.testing.assert_allclose(model.simulate([1, 5], engine="batch"), expected, rtol=1e-7)


def test_the_kernel_compiles_for_arm():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly(str(Integration(*system_of(RICH), RODAS5P, 4).code))
    module.verify()
    arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=1)
    assert "fmla" in arm.emit_assembly(module)


@pytest.mark.parametrize(("stop", "faults"), [(10, 0), (11, 1)])
def test_an_index_out_of_bounds_is_caught(stop, faults):
    code = Code(LANES)
    array, neighbour = code.array(10), code.array()
    with code.function("main"):
        for i in code.count(stop):
            array[i] = 1.0
    read = run(code)
    assert read(code.fault)[0, 0] == faults and not read(neighbour).any()
