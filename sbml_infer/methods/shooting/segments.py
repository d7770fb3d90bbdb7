"""A problem's trajectory as segments that start from states of their own, and its derivatives."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sbml_infer.arrays import Bools, Floats, Ints, Sums, group
from sbml_infer.engines.differences import Differences
from sbml_infer.engines.task import Experiment, Solution
from sbml_infer.problem.pieces import pieces_of
from sbml_infer.problem.problem import Problem

MOST_TIMES = 4  # measured in a segment, by default
FEWEST = 10  # segments in an experiment by default, if it has that many times


@dataclass(frozen=True)
class Course:
    """What the segments give from their `nodes`, which are their starting states (segments, states)."""

    outputs: Floats  # as in a solution of the problem's own task
    targets: Floats  # where each node should be: at the end of the segment before, or at the initial state


@dataclass(frozen=True)
class Slopes:
    """Derivatives by a segment's own variables, which are the parameters and then its node."""

    gradient: Floats  # (segments, variables), of minus the log-likelihood
    curvature: Floats  # (segments, variables, variables), Gauss-Newton's
    targets: Floats  # (segments, states, variables), by the variables of the segment before


class Segments:
    """Each experiment has `count` of them, with equal numbers of measured times."""

    def __init__(self, problem: Problem, count: int | None) -> None:
        self.problem, self.pieces = problem, (pieces := pieces_of(problem))
        members: list[Ints] = []
        for own in group(pieces.experiment):
            # A cut follows a measurement, and none follows the empty piece that opens the experiment.
            ends = np.flatnonzero(pieces.slot[own[1:]] >= 0) + 2
            wanted = count or max(-(-len(ends) // MOST_TIMES), FEWEST)
            parts = np.array_split(ends, max(min(wanted, len(ends)), 1))
            members += np.split(own, [part[-1] for part in parts[:-1]])
        self.first = np.array([own[0] for own in members])  # piece
        self._lengths = np.array([len(own) for own in members])
        self.opens: Bools = pieces.opens[self.first]
        self.experiment = pieces.experiment[self.first]
        measured = np.flatnonzero(pieces.slot >= 0)
        self._segment = np.repeat(np.arange(len(members)), self._lengths)[measured]  # of each time
        self._place = measured - self.first[self._segment]
        self.of_points = self._segment[problem.measurement.binding.time]
        self._measured, labels = np.unique(self.of_points, return_inverse=True)
        self._sums = Sums(group(labels))
        self._patterns = problem.measurement.patterns(np.empty((0, len(problem.task.experiments)), np.int64))

    def __len__(self) -> int:
        return len(self.first)

    def course(self, theta: Floats, nodes: Floats) -> Course:
        values = self._solve(self._rows(theta, nodes)).values
        return self._course(values, self.pieces.initial(theta[None], True).values[0])

    def resting(self, theta: Floats) -> Floats:
        """Nodes at the initial states."""
        return self.pieces.initial(theta[None]).values[0, self.experiment]

    def joined(self, theta: Floats) -> Floats:
        """Nodes on the one trajectory, and NaN from where it cannot be solved."""
        nodes, rank = self.resting(theta), np.arange(len(self))
        rank -= np.maximum.accumulate(np.where(self.opens, rank, 0))
        for later in group(rank)[1:]:
            if not np.isfinite(nodes).all():
                break
            nodes[later] = self._solve(self._rows(theta, nodes)[later - 1]).values[
                :, -1, self.pieces.outputs :
            ]
        return nodes

    def differentiate(self, theta: Floats, nodes: Floats, sizes: Floats) -> Slopes:
        """`sizes` are the states' typical ones."""
        problem, pieces, count = self.problem, self.pieces, len(theta)
        space, states = problem.space, len(sizes)
        affects = np.append(problem.measurement.binding.affects.any(axis=0), [True] * states + [False])
        bounds = np.hstack([space.bounds, np.outer([-np.inf, np.inf], np.ones(states + 1))])
        floors = np.concatenate([space.least_sizes, sizes, [0]])
        longest = Experiment((), np.arange(self._lengths.max(), dtype=float))
        within = Differences(replace(problem.task, experiments=(longest,)), affects[None], bounds, floors)
        rtol, narrow = problem.engine.tolerances().rtol, problem.engine.name == "batch"
        base, found = within(self._solve, self._rows(theta, nodes), rtol, narrow)
        slopes = np.zeros((len(self), count + states, *found.shape[2:]))
        slopes[:, within.moved[:, 0]] = found

        starts = Experiment((), np.arange(self.opens.sum(), dtype=float))
        at_start = Differences(
            replace(problem.task, experiments=(starts,)), affects[None, :count], space.bounds, floors[:count]
        )
        _, found = at_start(self._initial, theta[None], rtol, narrow)
        targets = np.roll(slopes[:, :, -1, pieces.outputs :], 1, axis=0)
        targets[self.opens] = 0
        targets[np.ix_(self.opens, at_start.moved[:, 0])] = found[0].swapaxes(0, 1)

        outputs = base.values[self._segment, self._place, : pieces.outputs]
        by_output = slopes[self._segment, :, self._place, : pieces.outputs].swapaxes(0, 1)
        return Slopes(*self._of_likelihood(theta, outputs, by_output), targets.swapaxes(1, 2))

    def _of_likelihood(self, theta: Floats, outputs: Floats, slopes: Floats) -> tuple[Floats, Floats]:
        """`slopes` of the outputs are (variables, times, outputs), each time by its own segment's node."""
        model, width = self.problem.measurement, len(slopes)
        table, cells = model.table(theta[None], outputs[None]), slopes.reshape(1, width, -1)
        sides = []
        for formulas, pattern in zip((model.prediction, model.noise), self._patterns, strict=True):
            jacobian = formulas.jacobian(table, cells, pattern)
            total = jacobian.values[0, -width:].copy()  # through the outputs
            total[: len(theta)] += replace(jacobian, values=jacobian.values[:, :-width]).dense()[0].T
            sides.append(total)
        mean, noise = sides
        terms = self.problem.likelihood.terms(model.prediction(table), model.noise(table), None, True)
        pull, noise_pull, weights, noise_weights, coupling = terms
        products = (mean * weights)[:, None] * mean + (noise * noise_weights)[:, None] * noise
        if coupling is not None:
            products += (cross := (mean * coupling)[:, None] * noise) + cross.swapaxes(0, 1)
        gradient, curvature = np.zeros((len(self), width)), np.zeros((len(self), width, width))
        gradient[self._measured] = -self._sums(mean * pull + noise * noise_pull).T
        curvature[self._measured] = self._sums(products).T
        return gradient, curvature

    def _course(self, values: Floats, initial: Floats) -> Course:
        targets = np.roll(values[:, -1, self.pieces.outputs :], 1, axis=0)
        targets[self.opens] = initial
        return Course(values[self._segment, self._place, : self.pieces.outputs], targets)

    def _rows(self, theta: Floats, nodes: Floats) -> Floats:
        """Each has the parameters, a node, and the number of its segment."""
        return np.column_stack([np.tile(theta, (len(self), 1)), nodes, np.arange(len(self))])

    def _initial(self, theta: Floats) -> Solution:
        solution = self.pieces.initial(theta, for_differences=True)
        prints = solution.fingerprints
        return replace(solution, fingerprints=None if prints is None else prints.sum(axis=1, keepdims=True))

    def _solve(self, rows: Floats) -> Solution:
        """All rows advance together, a piece at a time. A short segment repeats its last values."""
        pieces, count, segment = self.pieces, len(self.problem.space), rows[:, -1].astype(np.int64)
        values = np.empty((len(rows), self._lengths.max(), pieces.outputs + len(pieces.states)))
        now = np.hstack([np.zeros((len(rows), pieces.outputs)), rows[:, count:-1]])
        status, prints = np.zeros(len(rows), np.int64), np.zeros((len(rows), 1))
        for place in range(values.shape[1]):
            if len(on := np.flatnonzero((place < self._lengths[segment]) & (status == 0))):
                piece = self.first[segment[on]] + place
                solution = pieces.advance(piece, rows[on, :count], now[on, pieces.outputs :])
                now[on], status[on] = solution.values[:, 0], solution.status
                prints[on] += 0 if solution.fingerprints is None else solution.fingerprints
            values[:, place] = now
        return Solution(values, status, prints)
