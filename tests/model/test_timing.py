import math

import pytest

from sbml_infer.model.expression import Evaluator
from sbml_infer.model.mathml import parse
from sbml_infer.model.timing import CLOCK, just_after, timing


def stops(text, end):
    next_stop = Evaluator([timing([parse(text)], lambda leaf: leaf.name != "S").next_stop])
    found = [0.0]
    while found[-1] < end:
        found.append(float(next_stop({CLOCK.name: just_after(found[-1]), "a": 4.0})[0]))
    return found[1:-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("S * exp(-a * time)", []),
        ("S * sin(time)", []),
        ("piecewise(1, S > a, 0)", []),
        ("piecewise(1, 2 * time - 1 > a && time < 7, 0)", [2.5, 7]),
        ("exp(-(time - a)^2 / 1e-6)", [4]),
        ("abs(time - a) + max(time, 6)", [4, 6]),
        ("piecewise(S, rem(time, a) < 1, 0)", [1, 4, 5, 8, 9]),
        ("ceil(-time / 3)", [3, 6, 9]),
        ("piecewise(1, sin(time / 2) > 0.99, 0)", [math.pi, 2 * math.pi, 3 * math.pi]),
    ],
)
def test_stops_are_where_time_does_something_sudden(text, expected):
    assert stops(text, 10) == pytest.approx(expected)
