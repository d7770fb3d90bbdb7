import math
import pickle

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import sbml_infer as si
from sbml_infer.model.calculus import jacobian
from sbml_infer.model.expression import Evaluator, apply, number, substitute, symbol
from sbml_infer.model.mathml import from_ast, parse, to_ast

X, Y = symbol("x"), symbol("y")
smooth = st.recursive(
    st.sampled_from([X, Y, number(2), number(-0.5)]),
    lambda inner: st.one_of(
        st.builds(apply, st.sampled_from(["sin", "cos", "tanh", "atan", "asinh"]), inner),
        st.builds(apply, st.sampled_from(["add", "mul"]), inner, inner),
        st.builds(lambda a, b: a / (1 + b * b), inner, inner),
        st.builds(lambda a, b: (1 + a * a) ** apply("sin", b), inner, inner),
        st.builds(lambda a: apply("log", 1 + apply("exp", apply("cos", a))), inner),
    ),
    max_leaves=8,
)
quick = settings(derandomize=True, deadline=None, max_examples=60)


@quick
@given(smooth, st.floats(-2, 2), st.floats(-2, 2))
def test_derivatives_equal_the_complex_step(expression, x, y):
    [row] = jacobian([expression], [X, Y])
    assume(0 in row)
    expected = np.imag(Evaluator([expression])({"x": x + 1e-30j, "y": y})[0]) * 1e30
    assert Evaluator([row[0]])({"x": x, "y": y})[0] == pytest.approx(expected, rel=1e-8, abs=1e-10)


@quick
@given(smooth)
def test_expressions_survive_mathml_and_pickling(expression):
    assert pickle.loads(pickle.dumps(expression)) is expression
    before, after = Evaluator([expression, from_ast(to_ast(expression))])({"x": 0.3, "y": -1.1})
    assert after == pytest.approx(before, rel=1e-14)


def test_substitution_is_simultaneous():
    assert substitute([X / Y], {X: Y, Y: X}) == [Y / X]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log(x)", math.log(3)),
        ("log10(x) + x**2", math.log10(3) + 9),
        ("-x^2", -9),
        ("piecewise(1, x < 2, 5, 2 < x <= 3, 7)", 5),
        ("rem(-7, x) + quotient(-7, x)", -3),
        ("xor(x > 1, x > 2, x > 0)", 1),
        ("min(x, 5, 2) * max(x, 1)", 6),
        ("J.k * pi + 1e-3", 4 * 10 + 0.001),
    ],
)
def test_formulas_mean_what_users_expect(text, expected):
    values = {"x": 3, "J.k": 4, "pi": 10}
    assert Evaluator([parse(text, values)])(values)[0] == pytest.approx(expected)


@pytest.mark.parametrize("text", ["x +", "__import__('os')", "open(x)", ""])
def test_text_that_is_no_formula_is_refused(text):
    with pytest.raises(si.Error):
        parse(text, ["x"])
