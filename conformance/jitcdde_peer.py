"""Solves a delay equation with jitcdde. It runs in the peers' Python, from JSON on standard input."""

import json
import sys
import warnings

import numpy as np
import symengine
from jitcdde import jitcdde, t, y
from scipy.optimize import brentq

OPERATIONS = {
    "add": symengine.Add,
    "mul": symengine.Mul,
    "div": lambda a, b: a / b,
    "pow": lambda a, b: a**b,
    # jitcdde needs every look at the past to be made at every step, so choices are weighted sums.
    "lt": lambda a, b: (1 + symengine.tanh(1e12 * (b - a))) / 2,
    "select": lambda condition, a, b: condition * a + (1 - condition) * b,
}


def build(tree, state, time=t):
    op, *args = tree
    if op in ("number", "time"):
        return args[0] if args else time
    if op == "state":
        return state(args[0], time)
    if op == "delay":
        return build(args[0], state, time - build(args[1], state, time))
    operation = OPERATIONS.get(op) or getattr(symengine, op)
    return operation(*(symengine.sympify(build(arg, state, time)) for arg in args))


def value(tree, values):
    return float(build(tree, lambda index, _: values[index]))


def solve(problem):
    solver = jitcdde([build(rate, y) for rate in problem["rates"]], verbose=False)
    solver.constant_past(problem["initial"])
    solver.compile_C(simplify=False)
    step = problem["times"][1] / 20
    solver.set_integration_parameters(rtol=1e-10, atol=1e-12, first_step=1e-6, min_step=1e-14, max_step=step)
    solver.adjust_diff(1e-8)
    now, state, rows = 0.0, np.array(problem["initial"]), [problem["initial"]]
    for index, time in enumerate(
        np.linspace(0, problem["times"][-1], 20 * (len(problem["times"]) - 1) + 1)[1:]
    ):
        after = solver.integrate(time)
        for event in problem["events"]:
            if value(event["gap"], state) <= 0 < value(event["gap"], after):
                past = solver.get_state()
                moment = brentq(lambda x: value(event["gap"], past.get_state(x)), now, time)  # noqa: B023
                before, jump = past.get_state(moment), np.zeros(len(state))
                for target, tree in event["assignments"]:
                    jump[target] = value(tree, before) - before[target]
                solver.jump(jump, moment, 1e-8)
                after = solver.integrate(time)
        now, state = time, after
        if index % 20 == 19:
            rows.append(state.tolist())
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(solve(json.load(sys.stdin))))
