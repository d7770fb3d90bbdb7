"""A quick share of `python -m conformance.differential`, and checks of its reference and its verdicts."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import wrightomega

from conformance import differential, reference
from conformance.networks import Event, Formula, Network, Reaction, Threshold, Timer

# Between them, these networks have every core and every part.
SEEDS, DRAWS = (1, 3, 5, 7, 8, 12, 14, 20, 29, 35, 39, 46, 47, 48, 55), 8
FOUND = ((128, 25), (180, 3), (24, 36), (39, 15))  # pairs on which a long run has shown faults


@pytest.mark.parametrize("seed", SEEDS)
def test_the_defaults_match_an_independent_solver(seed):
    draws = (network := Network(seed)).draws(DRAWS)
    expected = differential.references(network, draws)
    verdicts = {
        f"--show {engine}/{seed}/{draw}": verdict
        for engine in differential.ENGINES
        for draw, verdict in differential.compare(network, draws, expected, engine).items()
        if verdict.kind != "undecided"
    }
    assert len(verdicts) >= DRAWS
    assert {pair: verdict.detail for pair, verdict in verdicts.items() if verdict.kind != "right"} == {}


@pytest.mark.parametrize(("seed", "draw"), FOUND)
def test_a_pair_that_once_failed(seed, draw):
    draws = (network := Network(seed)).draws(draw + 1)[draw:]
    verdict = differential.compare(network, draws, differential.references(network, draws), "batch")["0"]
    assert verdict.kind == "right", verdict.detail


def written(times, *reactions, **parts):
    """A network with a known solution. Only the reference reads it, so laws need no Antimony spelling."""
    fields = {"populations": set(), "switches": [], "delayed": [], "events": [], "unit": 1.0} | parts
    return SimpleNamespace(
        times=np.array(times, float),
        end=float(times[-1]),
        species={name: None for changes, _ in reactions for name in changes},
        reactions=[Reaction(changes, Formula("", law)) for changes, law in reactions],
        **fields,
    )


ENZYME = written([4, 9.9, 30], ({"S": -1, "P": 1}, "S/(Km + S)"))


@pytest.mark.parametrize("km", [1, 1e-9])
def test_the_reference_empties_a_saturated_enzyme(km):
    exact = km * wrightomega(math.log(10 / km) + (10 - ENZYME.times) / km)
    found = reference.solve(ENZYME, {"S": 10.0, "Km": km}).values
    assert found == pytest.approx(np.c_[exact, 10 - exact], abs=1e-6)


def test_the_reference_resolves_a_trough_of_a_hundred_decades():
    def gain(t):
        return t - 250 * (1 - math.exp(-t))

    network = written([240, 250, 260], ({"x": 1}, "x*(1 - x - 250*exp(-time))"), populations={"x"})
    exact = [
        1
        / (
            2 * math.exp(-gain(t))
            + quad(lambda s, t=t: math.exp(gain(s) - gain(t)), 0, t, points=[0.1, t - 20])[0]
        )
        for t in network.times
    ]
    assert reference.solve(network, {"x": 0.5}).values[:, 0] == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize("lag", [None, "lag"])
def test_the_reference_finds_a_level_that_a_state_barely_passes(lag):
    """x = t - t^2 / 2 is above the level for 0.002 time units."""
    switches = [Threshold("x", lambda _: 0.5 - 0.5e-6, lag)]
    network = written([1.9], ({"x": 1}, "1 - time"), ({"y": 1}, "on[0]"), switches=switches)
    assert reference.solve(network, {"lag": 0.3}).values[0, 1] == pytest.approx(0.002, rel=1e-3)


@pytest.mark.parametrize(
    ("persistent", "from_trigger", "exact"), [(True, True, 2), (True, False, 3), (False, True, 5)]
)
def test_the_reference_runs_a_delayed_event(persistent, from_trigger, exact):
    """The trigger holds from 2 to 3. The event would halve x at 4, from what it was at 2 or is at 4."""
    event = Event(Formula("", "on[0]"), "x", "half", None, "wait", persistent, from_trigger)
    network = written([5], ({"x": 1}, "1"), switches=[Timer(lambda _: [2, 3])], events=[event])
    found = reference.solve(network, {"half": 0.5, "wait": 2.0}).values[0, 0]
    assert found == pytest.approx(exact)


def test_the_reference_follows_a_delayed_value():
    network = written([1, 2, 3], ({"x": 1}, "past(0, time)"), delayed=[("x", "lag")])
    assert reference.solve(network, {"x": 1.0, "lag": 1.0}).values[:, 0] == pytest.approx([2, 3.5, 37 / 6])


def test_the_reference_declines_a_switch_that_slides():
    network = written([5], ({"x": 1}, "1 - 2*on[0]"), switches=[Threshold("x", lambda _: 1.0, None)])
    with pytest.raises(reference.Undecided, match="slides"):
        reference.solve(network, {})


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        ([0.005, -0.005], ""),
        ([0.11, -0.11], "silent error"),
        ([-0.02, 0.02], "positivity"),
        ([0, 0.05], "conservation"),
        ([0, np.nan], "false failure"),
    ],
)
def test_each_kind_of_fault_is_reported(error, fault):
    values = {"S": 10.0, "Km": 1e-3}
    expected = reference.solve(ENZYME, values)
    found = differential.verdict(ENZYME, values, expected.values + error, expected)
    assert found.detail.partition(":")[0] == fault
