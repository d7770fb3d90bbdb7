"""Structural identifiability: what perfect measurements of the measured curves would determine, locally.

Both methods find the flat directions, in which the parameters can move without changing any curve.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbml_infer.analysis.series import PRIME, NotExact, Series, Span, inverses, small_fraction
from sbml_infer.arrays import Bools, Floats, Ints
from sbml_infer.engines.task import Experiment
from sbml_infer.errors import Error
from sbml_infer.methods.method import Kind, Progress, Spread
from sbml_infer.methods.optimize.curvature import echelon, product_text, sum_text
from sbml_infer.methods.records import Calibration, Record
from sbml_infer.methods.target import ALONE, Named, Target
from sbml_infer.model.calculus import derivative
from sbml_infer.model.expression import ONE, TIME, Expr, number, substitute, symbol, symbols, walk
from sbml_infer.problem.binding import OUTPUT, OVERRIDE, PARAMETER
from sbml_infer.problem.description import start_of
from sbml_infer.problem.grid import restated, stated_noise
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.references import used_references

WORK = 1e10  # products, for one point of the exact method
MOST_POINTS = 8  # at which flat directions are compared, to name what they leave unchanged
# Each of these solves a rational differential equation, so it can join the states.
ANALYTIC = ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan")

POINTS, TIMES = 8, 40  # of the numerical method: parameter sets, and times along each curve
MOST_MOVES, DECADES = 24, 3  # along flat directions, to where a weak effect would show
STEP, RTOL = 2e-3, 1e-11
BIAS = 1e-8  # of the solver, which may vary smoothly with a parameter, and then hides from the differences
MARGIN = 5.0  # times the error of the derivatives, below which an effect counts as none


@dataclass(frozen=True)
class Structure:
    determined: Bools  # by parameter
    groups: Ints  # parameters that make up for each other share a number; -1 for a determined one
    flat: int  # how many directions change no curve
    combinations: tuple[str, ...]  # determined products and sums of the other parameters
    obstacle: str = ""  # to the exact method, if the answer is numerical


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IdentifiabilityRecord(Record):
    problem: Target
    structure: Structure

    @property
    def structural(self) -> pd.Series:
        """It says, by parameter, whether perfect measurements would determine it locally."""
        index = pd.Index(self.problem.space.ids, name="parameter")
        return pd.Series(self.structure.determined, index, name="identifiable", copy=True)

    @property
    def combinations(self) -> list[str]:
        """It lists the products and sums of the other parameters that perfect measurements would
        determine."""
        return list(self.structure.combinations)

    @property
    def exact(self) -> bool:
        """It is false if the answer is only numerical."""
        return not self.structure.obstacle

    def calibration(self) -> Calibration:
        raise Error("Structural identifiability uses no data, so it has no estimates. Use a fit.")

    def targets(self) -> Named[Target]:
        return {ALONE: self.problem}

    def support(self) -> dict[str, Floats]:
        return {}


@dataclass(frozen=True)
class StructuralAnalysis:
    """It takes no step, and its answer does not depend on the run's seed."""

    kind, needs = Kind.ANALYSIS, Problem

    def init(self, subject: Problem, rng: np.random.Generator, start: Floats | None) -> Structure:
        return structure_of(subject)

    def step(self, subject: Problem, state: Structure, rng: np.random.Generator, spread: Spread) -> Structure:
        return state

    def progress(self, state: Structure) -> Progress:
        return Progress(True, 1.0)

    def finish(self, subject: Problem, state: Structure) -> IdentifiabilityRecord:
        return IdentifiabilityRecord(problem=subject, structure=state)


def structure_of(problem: Problem, work: float = WORK) -> Structure:
    try:
        return _exact(problem, np.random.default_rng(0), work)
    except NotExact as obstacle:
        return replace(numerical(problem, np.random.default_rng(0)), obstacle=str(obstacle))


def _exact(problem: Problem, rng: np.random.Generator, work: float) -> Structure:
    """Experiments that it cannot take are not needed if the others determine everything."""
    systems, obstacles, count = [], [], len(problem.space)
    for experiment, curves in _curves(problem):
        try:
            systems.append(_series(problem, experiment, curves))
        except NotExact as obstacle:
            obstacles.append(obstacle)
    column = {PARAMETER + name: i for i, name in enumerate(problem.space.ids)}

    def flat_directions() -> Iterator[tuple[Ints, Ints]]:
        while True:
            theta, seen = rng.integers(1, PRIME, count), Span(count)
            for series in systems:
                if not seen.is_full and (own := [column[name] for name in series.unknowns]):
                    seen.add(series.span(theta[own], work / len(systems)) @ np.eye(count, dtype=int)[own])
            yield theta, seen.complement()

    points = flat_directions()
    found = [next(points)]
    if len(found[0][1]):
        if obstacles:
            raise obstacles[0]
        found.append(next(points))  # an unlucky point can only hide an effect
    fewest = min(len(flat) for _, flat in found)
    found = [point for point in found if len(point[1]) == fewest]
    linked = (found[0][1] != 0).astype(int)
    loose = linked.any(axis=0)

    # A product of powers is unchanged if the powers are orthogonal to every flat direction, taken relative to
    # theta. So is a sum, with the directions as they are.
    products, sums = Span(loose.sum()), Span(loose.sum())
    for theta, flat in islice((x for some in (found, points) for x in some), MOST_POINTS if fewest else 0):
        if len(flat) == fewest:
            grew = products.add(flat[:, loose] * inverses(theta[loose]) % PRIME), sums.add(flat[:, loose])
            if not any(grew):
                break
    weights = [np.vectorize(small_fraction, otypes=[float])(x.complement()) for x in (products, sums)]
    return _structure(problem, linked.T @ linked > 0, fewest, *weights)


def _curves(problem: Problem) -> Iterator[tuple[Experiment, list[Expr]]]:
    """Each experiment, with the formulas of its predictions and of their noise."""
    description, binding = problem.description, problem.measurement.binding
    if used_references(description):
        raise NotExact("data that are relative to a simulated value")
    if description.model.explicit:
        raise NotExact("fast reactions or non-linear algebraic rules")
    given = {name: number(value) for name, value in description.fixed.items()}
    given |= {name: symbol(PARAMETER + name) for name in problem.space.ids}
    meanings = {symbol(f"{OUTPUT}{i}"): output for i, output in enumerate(problem.task.outputs)}
    meanings |= {symbol(PARAMETER + name): value for name, value in given.items()}
    table = description.measurements.filter(regex="^observable$|^override_")
    for i, experiment in enumerate(problem.task.experiments):
        curves: list[Expr] = []
        for row in table[binding.experiment == i].drop_duplicates().to_dict("records"):
            formulas = binding.formulas[row["observable"]]
            cells = {x: row[f"override_{x[1:]}"] for x in symbols(*formulas) if x.startswith(OVERRIDE)}
            own = {symbol(x): given[y] if isinstance(y, str) else number(y) for x, y in cells.items()}
            curves += map(_unwrapped, substitute(formulas, meanings | own))
        yield experiment, [x for x in dict.fromkeys(curves) if x.op != "number"]


def _unwrapped(curve: Expr) -> Expr:
    """To know a logarithm or a root is to know what is under it."""
    while curve.op in ("log", "exp") or (curve.op == "pow" and curve.args[1].op == "number"):
        curve = curve.args[0]
    return curve


def _series(problem: Problem, experiment: Experiment, curves: list[Expr]) -> Series:
    equations, first = problem.task.model.equations, experiment.periods[0]
    if first.start == -math.inf or experiment.times[0] == math.inf:
        raise NotExact("a steady state")
    if len(experiment.spans()) > 1:
        raise NotExact("changes during an experiment")
    relevant = equations.influences(symbols(*curves))
    if any(relevant.intersection(event.assignments) for event in equations.events):
        raise NotExact("events")
    start = equations.at_start(first.changes)
    values = substitute(start.values(), {TIME: number(first.start)})
    initial = dict(zip(map(symbol, start), values, strict=True)) | {TIME: number(first.start)}
    moving = {*equations.evolving}
    constants = {symbol(name): initial[symbol(name)] for name in equations.initial if name not in moving}

    def meaning(roots: list[Expr]) -> list[Expr]:
        return substitute(equations.with_rules(roots), constants)

    outputs, rates = meaning(curves), dict[Expr, Expr]()
    pending = list(outputs)
    while pending:  # only the states that the curves depend on
        for node in walk([pending.pop()]):
            if node not in rates and (node is TIME or node.name in moving):
                rates[node] = ONE if node is TIME else meaning([equations.rate_of(node.name)])[0]
                pending.append(rates[node])
    states = {state: (initial[state], rate) for state, rate in rates.items()}
    pending = [*outputs, *rates.values()]
    while pending:
        for node in walk([pending.pop()], states.__contains__):
            if node.op in ANALYTIC and node not in states:
                [value] = substitute([node], initial)
                if value.op == "number":
                    states[node] = value, derivative([node], rates)[0]
                    pending.append(states[node][1])
    return Series(outputs, states)


def numerical(problem: Problem, rng: np.random.Generator) -> Structure:
    """From the sensitivities of dense curves at a few points, each judged against its own error."""
    space, (dense, curves) = problem.space, _dense(problem)
    # Fitted values often lie where a parameter has no effect, so the middle of the priors is tried too.
    centres = space.position(np.resize([space.typical, space.start_quantile(0.5)], (POINTS, len(space))))
    shares = np.linspace(0.05, 0.5, POINTS)[:, None]
    found = []
    for theta in space.theta(centres + shares * (space.position(space.draw_starts(rng, POINTS)) - centres)):
        if point := _flat_at(dense, curves, theta):
            found.append(point)
            if not len(point.flat):
                break
    if not found:
        raise Error("The model cannot be solved near its nominal values. Give it better ones, from a fit.")
    found += _followed(dense, curves, min(found, key=lambda point: len(point.flat)))
    fewest = min(len(point.flat) for point in found)
    found = [point for point in found if len(point.flat) == fewest]
    linked = np.any([point.linked for point in found], axis=0)
    loose = linked.any(axis=0)

    def unchanged(directions: list[Floats]) -> Floats:
        if len(found) < 2 or not fewest:
            return np.empty((0, loose.sum()))
        bases = [np.linalg.svd(rows[:, loose], full_matrices=False).Vh for rows in directions]
        _, values, vectors = np.linalg.svd(np.vstack(bases))
        rows = echelon(vectors[(values > 1e-3).sum() :])
        whole = np.round(rows * 12) / 12
        return whole[np.abs(rows - whole).max(axis=1) < 5e-3]

    products, sums = unchanged([x.flat / x.theta for x in found]), unchanged([x.flat for x in found])
    return _structure(problem, linked, fewest, products, sums)


class _Point(NamedTuple):
    theta: Floats
    flat: Floats  # directions, as rows
    linked: Bools  # the pairs of parameters that they join


def _followed(dense: Problem, curves: Ints, best: _Point) -> list[_Point]:
    """Points far along the flat directions. A symmetry holds there too, but an effect that was only weak,
    like that of a rate which is too fast to matter, grows on one side."""

    def ends(point: _Point) -> list[Floats]:
        rows = echelon(np.linalg.qr((point.flat / _sizes(dense, point.theta)).T).Q.T)
        factors = [10 ** (sign * DECADES * row / np.abs(row).max()) for row in rows for sign in (1, -1)]
        return [np.clip(point.theta * factor, *dense.space.bounds) for factor in factors]

    found, waiting = [], ends(best) if len(best.flat) else []
    for _ in range(MOST_MOVES):
        if waiting and (point := _flat_at(dense, curves, waiting.pop())):
            found.append(point)
            if len(point.flat) < len(best.flat):
                best, waiting = point, ends(point) if len(point.flat) else []
    return found


def _sizes(problem: Problem, theta: Floats) -> Floats:
    return np.maximum(np.abs(theta), problem.space.least_sizes)


def _dense(problem: Problem) -> tuple[Problem, Ints]:
    """The problem with many times along each measured curve, and the curve of each of its points."""
    description, table = problem.description, problem.description.measurements
    keys = table.filter(regex="^observable$|^experiment$|^override_").astype(object)
    for _, rows in table.groupby("observable"):  # an SD for each row makes no curve of its own
        keys.loc[rows.index, stated_noise(description, rows).columns] = None
    curve = keys.groupby(list(keys), dropna=False, sort=False).ngroup()
    last = table["time"].where(np.isfinite(table["time"])).groupby(table["experiment"]).max()
    parts = []
    for label, rows in table.groupby(curve):
        name, times = rows["experiment"].iloc[0], rows["time"].unique()
        if np.isfinite(times).any():
            start = start_of(description.experiments[name])
            times = np.union1d(times, start + (last[name] - start) * np.linspace(0, 1, TIMES) ** 2)
        parts.append(rows.iloc[np.zeros(len(times), int)].assign(time=times, curve=label))
    points = pd.concat(parts)
    stated = restated(problem, replace(description, measurements=points)).description
    return Problem(stated, problem.settings[0], RTOL, problem.settings[2]), points["curve"].to_numpy()


def _flat_at(dense: Problem, curves: Ints, theta: Floats) -> _Point | None:
    """None where the solver fails."""
    count, sizes = len(theta), _sizes(dense, theta)
    moves = np.multiply.outer(STEP * np.array([1, -1, 2, -2, 3, -3]), np.diag(sizes)).reshape(-1, count)
    values = np.hstack(dense.predictor.moments(theta + moves))
    usable = np.asarray(np.isfinite(values).all(axis=0))
    if not usable[: len(curves)].any():
        return None
    values, curves = values[:, usable], np.concatenate([curves, curves + curves.max() + 1])[usable]
    peaks = pd.Series(np.abs(values).max(axis=0)).groupby(curves).transform("max").to_numpy()
    pairs = (values / np.where(peaks > 0, peaks, 1)).reshape(3, 2, count, -1)
    differences = (pairs[:, 0] - pairs[:, 1]).T / STEP
    slopes = differences @ [3 / 4, -3 / 20, 1 / 60]  # of sixth order, and its distance from the fourth
    errors = slopes - differences @ [2 / 3, -1 / 12, 0]
    smooth = np.abs(errors).max(axis=1) < 1e-5  # not so beside a jump that a parameter moves
    slopes, errors = slopes[smooth], errors[smooth]
    # The fourth order shares most of its solver noise with the sixth.
    unit = 5 * np.linalg.norm(errors, axis=0) + BIAS
    _, strengths, vectors = np.linalg.svd(np.linalg.qr(slopes / unit, mode="r"))
    noise = max(1.0, 5 * np.linalg.norm(errors / unit, 2))
    rank = int((strengths > MARGIN * noise).sum())
    flat = vectors[rank:]
    # How far the error can tilt a flat direction towards each parameter.
    tilt = np.minimum(MARGIN * noise * np.linalg.norm(vectors[:rank].T / strengths[:rank], axis=1), 0.1)
    loose = np.linalg.norm(flat, axis=0) > tilt
    flat = flat * loose
    lengths = np.where(loose, np.linalg.norm(flat, axis=0), 1)
    return _Point(theta, flat / unit * sizes, np.abs(flat.T @ flat) / np.outer(lengths, lengths) > 0.01)


def _structure(problem: Problem, linked: Bools, flat: int, products: Floats, sums: Floats) -> Structure:
    """`products` and `sums` hold powers and weights, for the parameters that are `linked` to any."""
    from scipy.sparse.csgraph import connected_components

    loose = np.asarray(linked.any(axis=0))
    names = [name for name, is_loose in zip(problem.space.ids, loose, strict=True) if is_loose]
    texts = [
        write(names, row * np.sign(row[row != 0][0]))
        for rows, write in ((products, product_text), (sums, sum_text))
        for row in rows
        if np.isfinite(row).all() and np.count_nonzero(row) > 1
    ]
    groups = np.where(loose, connected_components(linked, directed=False)[1], -1).astype(np.int64)
    return Structure(~loose, groups, flat, tuple(texts))
