import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from petab.v1.math import sympify_petab

import sbml_infer as si
from sbml_infer.formats.petab.formulas import formula_text, parse_formula
from sbml_infer.model.expression import Evaluator, apply, number, symbol

VALUES = {"a": 1.5, "b": 0.25}


def value(expression):
    return float(Evaluator([expression])(VALUES)[0])


@pytest.mark.parametrize(
    "text",
    [
        "-a^2 + a^b^2 - a/b/2 - (a - b - 1)",
        "a^-b * 1e-3 + a^b * a^(b^a) / (a^b)^a^-b",
        "log(a) + log(a, 3) + log2(a) + log10(a) + ln(a)",
        "sign(b - a) * abs(b - a) + sqrt(a) + pow(a, b) + min(a, b) + max(a, b)",
        "arctan(a) + sech(b) + arccosh(a) + cot(a)",
        "piecewise(1, a < b, 2, a >= b && b != 0, 3)",
        "piecewise(1, a > b || a < b && a == b, 2)",
        "piecewise(1, !(a <= b), 2)",
    ],
)
def test_formulas_mean_what_the_petab_library_says(text):
    reference = sympify_petab(text)
    expected = float(reference.subs({x: VALUES[x.name] for x in reference.free_symbols}))
    assert value(parse_formula(text)) == pytest.approx(expected)


def test_a_total_over_thousands_of_species():
    assert value(parse_formula(" + ".join(["a - b"] * 1000))) == 1250


@pytest.mark.parametrize(
    "text", ["a +", "a b", "log(a, b, a)", "foo(a)", "exp(a, b)", "(" * 4000 + "a" + ")" * 4000]
)
def test_other_text_is_refused(text):
    with pytest.raises(si.Error):
        parse_formula(text)


EXPRESSIONS = st.recursive(
    st.sampled_from([symbol("a"), symbol("b"), number(-1 / 3), number(2)]),
    lambda x: st.one_of(
        st.builds(apply, st.sampled_from(["add", "mul", "min", "lt", "eq", "and", "or"]), x, x),
        st.builds(apply, st.sampled_from(["abs", "atan", "not"]), x),
        st.builds(apply, st.just("select"), x, x, x),
        st.builds(lambda y: 1 / (y**2 + 1), x),
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(EXPRESSIONS)
def test_written_formulas_read_back(expression):
    assert value(parse_formula(formula_text(expression))) == pytest.approx(value(expression), rel=1e-14)
