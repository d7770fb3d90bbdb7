"""A problem as a hidden process: its vector holds the parameters and then the model's states.

A parameter is held as its score, the standard normal number with its quantile in the prior. So every prior
is exactly normal, and no sigma point leaves its bounds.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from sbml_infer.arrays import Floats, Ints, group
from sbml_infer.errors import Unsupported, unknown
from sbml_infer.methods.kalman.diffusion import Diffusion
from sbml_infer.methods.kalman.gaussians import Gaussian, Line
from sbml_infer.methods.optimize.objective import nuisance_of
from sbml_infer.problem.noise import NormalNoise
from sbml_infer.problem.pieces import pieces_of
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

FARTHEST = 8.0  # score, beyond which a quantile is lost to rounding


def theta_of(space: Space, scores: Floats) -> Floats:
    from scipy.special import ndtr

    return space.prior_quantile(ndtr(np.clip(scores, -FARTHEST, FARTHEST)))


def scores_of(space: Space, theta: Floats) -> Floats:
    from scipy.special import ndtri

    shares = [prior.cdf(theta[..., i]) for i, prior in enumerate(space.priors)]
    return np.clip(ndtri(np.stack(shares, axis=-1)), -FARTHEST, FARTHEST)


class Hidden:
    """Experiments follow each other. The parameters carry over, and the states start afresh from them.

    An innovation is not correlated with the size of its noise, so no filter can learn that. Parameters of
    the noise alone therefore stay outside the vector, at the scores `noise`.
    """

    def __init__(self, problem: Problem, process_noise: float | Mapping[str, float], noise: Floats) -> None:
        _refuse_what_is_not_normal(problem)
        self.problem, self.pieces, self.noise = problem, pieces_of(problem), noise
        self.learnt = ~nuisance_of(problem).noise
        self.count, states = int(self.learnt.sum()), self.pieces.states
        rates = process_noise if isinstance(process_noise, Mapping) else dict.fromkeys(states, process_noise)
        for name in sorted(rates.keys() - {*states}):
            raise unknown(name, states, "a state of the model")
        self._variances = np.append(np.zeros(self.count), [rates.get(name, 0.0) ** 2 for name in states])
        by_time = [*group(problem.measurement.binding.time), np.empty(0, np.int64)]
        self.points = [by_time[slot] for slot in self.pieces.slot]
        self._data = problem.likelihood.scaled(problem.measured)
        rows = 2 * (self.count + len(states)) + 1  # sigma points
        cells = np.zeros((rows, problem.task.offsets[-1], self.pieces.outputs))
        self._table = problem.measurement.table(np.zeros((rows, len(problem.space))), cells)

    def __len__(self) -> int:
        return len(self.pieces)

    def before(self, scores: Gaussian) -> Gaussian:
        """The vector before the first experiment has set the states."""
        more = len(self.pieces.states)
        return Gaussian(np.pad(scores.mean, (0, more)), np.pad(scores.covariance, (0, more)))

    def theta(self, vectors: Floats) -> Floats:
        scores = np.empty((len(vectors), len(self.learnt)))
        scores[:, self.learnt], scores[:, ~self.learnt] = vectors[:, : self.count], self.noise
        return theta_of(self.problem.space, scores)

    def moved(self, step: int, around: Gaussian) -> Line:
        pieces, count = self.pieces, self.count
        start, end = pieces.start[step], pieces.end[step]

        def rows(vectors: Floats) -> tuple[Ints, Floats, Floats]:
            return np.full(len(vectors), step), self.theta(vectors), vectors[:, count:]

        def with_states(vectors: Floats, states: Floats) -> Floats:
            return np.hstack([vectors[:, :count], states])

        def flow(span: tuple[float, float] | None, vectors: Floats) -> Floats:
            return with_states(vectors, pieces.advance(*rows(vectors), span).values[:, 0, pieces.outputs :])

        if pieces.opens[step]:
            own = pieces.experiment[step]
            return Line.through(
                lambda x: with_states(x, pieces.initial(self.theta(x), True).values[:, own]), around
            )
        if start == end or not self._variances.any():
            return Line.through(partial(flow, None), around)
        dose = Line.identity(len(around.mean))
        if pieces.jumps[step]:
            dose = Line.through(lambda x: with_states(x, pieces.jumped(*rows(x))), around)
        diffusion = Diffusion(flow, lambda time, x: pieces.rates(*rows(x), time), self._variances, count)
        return dose.then(diffusion.across(start, end, dose(around)))

    def measured(self, step: int, around: Gaussian) -> tuple[Line, Floats]:
        line, widths, _ = self._predicted(step, around)
        return replace(line, scatter=line.scatter + np.diag(widths**2)), self._data[self.points[step]]

    def best_noise(self, smoothed: Gaussian) -> Gaussian:
        """The noise's scores, given the squared errors that the `smoothed` vectors expect: a step of EM."""
        from scipy.optimize import minimize

        problem, space, size = self.problem, self.problem.space, len(self.noise)
        squares = np.empty(len(self._data))
        outputs = np.empty((problem.task.offsets[-1], self.pieces.outputs))
        for step in np.flatnonzero(self.pieces.slot >= 0).tolist():
            line, _, outputs[self.pieces.slot[step]] = self._predicted(step, smoothed[step])
            # The line's own error is no noise. Counted as such, it would widen the next pass, and so on.
            expected, points = replace(line, scatter=0 * line.scatter)(smoothed[step]), self.points[step]
            squares[points] = (self._data[points] - expected.mean) ** 2 + expected.sd**2
        scores = np.zeros(len(space))
        scores[self.learnt] = smoothed.mean[-1, : self.count]

        def log_widths(noise: Floats) -> Floats:
            scores[~self.learnt] = noise
            return np.log(problem.measurement.moments(theta_of(space, scores[None]), outputs[None])[1][0])

        def cost(noise: Floats) -> float:
            logs = log_widths(noise)
            return float(np.sum(logs + squares * np.exp(-2 * logs) / 2) + noise @ noise / 2)

        best = minimize(cost, self.noise, method="L-BFGS-B", bounds=[(-FARTHEST, FARTHEST)] * size).x
        slopes = np.array([log_widths(best + x) - log_widths(best - x) for x in 1e-4 * np.eye(size)]) / 2e-4
        return Gaussian(best, np.linalg.inv(np.eye(size) + 2 * slopes @ slopes.T))

    def _predicted(self, step: int, around: Gaussian) -> tuple[Line, Floats, Floats]:
        """The line to a step's predictions and, at the mean, their noise and the outputs."""
        problem, points = self.problem, self.points[step]
        widths, centre = np.empty(len(points)), np.empty(self.pieces.outputs)

        def predict(vectors: Floats) -> Floats:
            theta = self.theta(vectors)
            outputs = self.pieces.observe(np.full(len(vectors), step), theta, vectors[:, self.count :])
            predicted, noise = self._moments(step, theta, outputs)
            widths[:], centre[:] = noise[0], outputs[0]
            return problem.likelihood.scaled_at(points, predicted)

        if not len(points):
            return Line(np.empty((0, len(around.mean))), np.empty(0), np.empty((0, 0))), widths, centre
        return Line.through(predict, around), widths, centre

    def _moments(self, step: int, theta: Floats, outputs: Floats) -> Floats:
        """The prediction and the noise of a step's points alone, so that a pass is linear in their number."""
        model, table, points = self.problem.measurement, self._table, self.points[step]
        first = theta.shape[1] + self.pieces.slot[step] * self.pieces.outputs
        table[:, : theta.shape[1]], table[:, first : first + self.pieces.outputs] = theta, outputs
        moments = np.empty((2, len(table), len(points)))
        for values, formulas in zip(moments, (model.prediction, model.noise), strict=True):
            for shape in formulas.shapes:
                places = np.searchsorted(shape.points, points) % len(shape.points)
                if (own := shape.points[places] == points).any():
                    named = {str(i): table[:, x] for i, x in enumerate(shape.columns[:, places[own]])}
                    [values[:, own]] = shape.value(named)
        return moments


def _refuse_what_is_not_normal(problem: Problem) -> None:
    description, remedy = problem.description, "Use the default sampler."
    for name in description.measurements["observable"].unique():
        if type(family := description.observables[name].family) is not NormalNoise:
            raise Unsupported(
                f"The Kalman filter needs normal noise, and '{name}' has {family.name} noise. {remedy}"
            )
    if problem.likelihood.censored.any():
        raise Unsupported(f"The Kalman filter cannot take censored values. {remedy}")
    if not problem.space.is_proper:
        raise Unsupported(f"The Kalman filter starts from the prior, which must be proper. {remedy}")
