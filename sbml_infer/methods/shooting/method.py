"""Multiple shooting (Bock 1981), with the continuity constraints as a penalty that tightens in stages."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats, Ints
from sbml_infer.errors import Error
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.descent import refine
from sbml_infer.methods.optimize.fit import SAME, FitRecord
from sbml_infer.methods.optimize.objective import Objective, draw, nuisance_of, units
from sbml_infer.methods.shooting.relaxation import Point, Relaxation, with_best_noise
from sbml_infer.methods.shooting.segments import Segments
from sbml_infer.methods.target import AllFailed
from sbml_infer.problem.problem import Problem

# The gaps that each stage allows, as multiples of the data's relative noise.
LOOSENESS = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-5)
OVERFITS = 0.05  # looser segments can pass through the noise, so its parameters do not descend with them
ITERATIONS = 30  # in a stage
TOGETHER = 4  # starts in flight
FEWEST, MOST, REPEATS = 8, 64, 3  # by default: starts, and how many of them must agree
UNSTABLE = 3.0  # decades by which a disturbance must grow, for that to explain why one trajectory fails
JOINED = 1.0  # the cost that one trajectory may add to that of the segments


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SegmentedFitRecord(FitRecord):
    """A fit that no single computed trajectory reproduces. All its numbers are those of the segments."""

    segments: pd.DataFrame  # the states from which each starts, by experiment and time
    predicted: Floats  # for each measurement
    gap: float  # the largest, as a share of its state's size
    growth: float  # decades by which a disturbance of the states grows along an experiment

    def support(self) -> dict[str, Floats]:
        """An audit solves whole trajectories, which say nothing about this fit."""
        return {}


@dataclass(frozen=True)
class Shot:
    """One start, after `stage` stages."""

    position: Floats
    nodes: Floats | None = None  # None at first, and again once one trajectory has replaced the segments
    stage: int = 0
    cost: float = np.inf  # with the price of the gaps

    @property
    def ended(self) -> bool:
        return self.stage == len(LOOSENESS)


@dataclass(frozen=True)
class Shots:
    given: int
    shots: tuple[Shot, ...]

    @property
    def cost(self) -> Floats:
        return np.array([shot.cost if shot.ended else np.inf for shot in self.shots])

    @property
    def lineage(self) -> Ints:
        """The given starts count as one, as they may be kin."""
        return np.maximum(np.arange(len(self.shots)) - self.given, -1)


@dataclass(frozen=True)
class MultipleShooting:
    """It fits `segments` short pieces of each experiment, each from states of its own, and pulls them
    together.

    It descends from `start=`, or else the model's own values, and from `starts` draws from the prior: by
    default until three agree on the best value. By default a segment holds up to four measured times.
    """

    starts: int | None = field(default=None, metadata=BUDGET)
    segments: int | None = None

    kind, needs = Kind.OPTIMIZER, Problem

    def __post_init__(self) -> None:
        require_counts(self, starts=0, segments=1)

    def init(self, subject: Problem, rng: np.random.Generator, start: Floats | None) -> Shots:
        Segments(subject, self.segments)  # refuses what cannot be cut
        theta = subject.space.typical[None] if start is None else start[: max(self.starts or 0, TOGETHER)]
        return Shots(len(theta), tuple(map(Shot, subject.space.position(theta))))

    def step(self, subject: Problem, state: Shots, rng: np.random.Generator, spread: Spread) -> Shots:
        room = TOGETHER - sum(not shot.ended for shot in state.shots)
        count = max(min(room, self._wanted(state) - len(state.shots)), 0)
        shots = [*state.shots, *map(Shot, draw(subject.space, rng, count))]
        live = [i for i, shot in enumerate(shots) if not shot.ended][:TOGETHER]
        for i, shot in zip(live, spread(tighten, [(shots[i], self.segments) for i in live]), strict=True):
            shots[i] = shot
        return replace(state, shots=tuple(shots))

    def progress(self, state: Shots) -> Progress:
        total = max(self._wanted(state), len(state.shots)) * len(LOOSENESS)
        stages = sum(shot.stage for shot in state.shots)
        return Progress(stages == total, stages / total, f"best cost {state.cost.min():.2f}")

    def _wanted(self, state: Shots) -> int:
        if self.starts is not None:
            return state.given + self.starts
        agree = state.lineage[np.isfinite(state.cost) & (state.cost <= state.cost.min() + SAME)]
        return FEWEST if len(np.unique(agree)) >= REPEATS else state.given + MOST

    def finish(self, subject: Problem, state: Shots) -> FitRecord:
        position, cost, lineage = np.array([shot.position for shot in state.shots]), state.cost, state.lineage
        done = self.progress(state).done
        if not np.isfinite(cost).any():
            if done:
                raise AllFailed
            raise Error("No start has joined its segments yet, so the run has no result.")
        if state.shots[cost.argmin()].nodes is None:
            whole = np.array([shot.nodes is None for shot in state.shots])
            return FitRecord.of(subject, position, np.where(whole, cost, np.inf), lineage, done=done)
        order = np.argsort(cost, kind="stable")[: np.isfinite(cost).sum()]
        leaders = order[np.sort(np.unique(lineage[order], return_index=True)[1])]
        with np.errstate(all="ignore"):
            fit = _segmented(Segments(subject, self.segments), state.shots[order[0]])
        return replace(fit, ends=subject.space.theta(position[leaders]), costs=cost[leaders])


def tighten(problem: Problem, job: tuple[Shot, int | None]) -> Shot:
    """The start after one more stage."""
    shot, segments = job[0], Segments(problem, job[1])
    looseness, is_last = LOOSENESS[shot.stage], shot.stage == len(LOOSENESS) - 1
    with np.errstate(all="ignore"):
        if shot.nodes is None:
            point = _first_point(segments, shot.position)
        else:
            point = Point.at(segments, shot.position, shot.nodes)
        if not np.isfinite(point.cost):
            return Shot(shot.position, None, len(LOOSENESS))
        point = with_best_noise(segments, point)
        relaxation, held = Relaxation(segments, point, looseness), nuisance_of(problem).noise
        point = relaxation.descend(
            point, held & (looseness > OVERFITS), ITERATIONS, 1e-4 if is_last else 0.05
        )
        shot = Shot(point.position, point.nodes, shot.stage + 1, relaxation.cost(point))
        if not is_last:
            return shot
        model = relaxation.model(point)
        growth = _growth(segments, point, model.transitions)
        # Beyond the solver's own accuracy, a trajectory that happens to fit would do so by its errors.
        if growth < -np.log10(problem.engine.tolerances().rtol):
            whole = refine(Objective(problem), point.position[None])
            fits = whole.cost[0] < shot.cost + JOINED
            if growth < UNSTABLE or (fits and _curves_alike(problem, whole.position[0], model.information())):
                return Shot(whole.position[0], None, shot.stage, float(whole.cost[0]))
        return shot


def _first_point(segments: Segments, position: Floats) -> Point:
    """Nodes on the start's own trajectory or, if that strays further from the data, at its initial states.

    They then move to the data before any parameter does, which spares the parameters a wild first step.
    """
    theta = segments.problem.space.theta(position)
    guesses = (
        nodes for nodes in (segments.joined(theta), segments.resting(theta)) if np.isfinite(nodes).all()
    )
    points = [point for nodes in guesses if np.isfinite((point := Point.at(segments, position, nodes)).cost)]
    if not points:
        return Point.at(segments, position, np.full((len(segments), len(segments.pieces.states)), np.nan))
    point = min((with_best_noise(segments, point) for point in points), key=lambda point: point.cost)
    for _ in range(2):  # the states' sizes are known only once the nodes have moved
        point = Relaxation(segments, point, 10.0).descend(point, np.ones(len(theta), bool), 5, 1.0)
    return point


def _growth(segments: Segments, point: Point, transitions: Floats) -> float:
    """The most decades by which relative errors in the nodes grow, as a share of the states' sizes.

    They are relative, as a solver's are, so that growth from a small seed does not count as instability.
    """
    most, scale, spread = 0.0, 0.0, 0 * transitions[0]  # the covariance is `spread` times 10 ** scale
    for opens, transition, node in zip(segments.opens, transitions, point.nodes / point.sizes, strict=True):
        scale = 0.0 if opens else scale
        spread = transition @ spread @ transition.T + np.diag(node**2) * 10.0**-scale
        if (largest := spread.max()) > 1:
            spread, scale = spread / largest, scale + np.log10(largest)
        most = max(most, scale / 2)
    return float(most)


def _curves_alike(problem: Problem, position: Floats, information: Floats) -> bool:
    """Whether one trajectory gives the SDs that the segments' `information` does, to a factor of 2.

    A trajectory may still be solved well enough to fit, when its derivatives no longer are.
    """
    space = problem.space
    stretch = space.stretch(theta := space.theta(position)) * units(space)
    single = np.nan_to_num(problem.linearize(theta).information) * np.outer(stretch, stretch)
    variances = [np.diag(np.linalg.pinv(x + np.eye(len(x)), rcond=1e-15)) for x in (single, information)]
    return bool(np.abs(np.log(variances[0] / variances[1])).max() < np.log(4))


def _segmented(segments: Segments, shot: Shot) -> SegmentedFitRecord:
    assert shot.nodes is not None
    problem, pieces, point = segments.problem, segments.pieces, Point.at(segments, shot.position, shot.nodes)
    theta, unit = problem.space.theta(shot.position), units(problem.space)
    model = Relaxation(segments, point, LOOSENESS[-1]).model(point)
    moments = problem.measurement.moments(theta[None], point.course.outputs[None])
    names = problem.description.measurements["experiment"].unique()[segments.experiment]
    index = pd.MultiIndex.from_arrays([names, pieces.start[segments.first]], names=["experiment", "time"])
    information = model.information() / np.outer(unit, unit)
    return SegmentedFitRecord(
        problem=problem,
        theta=theta,
        log_likelihood=float(problem.likelihood(*moments)[0]),
        ends=theta[None],
        costs=np.array([shot.cost]),
        good=theta[None],
        information=(information + information.T) / 2,
        scores=problem.likelihood.normal_scores(*moments)[0],
        segments=pd.DataFrame(shot.nodes, index, pieces.states),
        predicted=moments[0][0],
        gap=float(np.abs(point.gaps / point.sizes).max()),
        growth=_growth(segments, point, model.transitions),
    )
