"""The unscented Kalman filter as a sampler: sweeps until they settle, and the checks of their result."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error, listing
from sbml_infer.methods.diagnostics import Diagnosis
from sbml_infer.methods.kalman.gaussians import Gaussian, Lost, Sweep, sweep
from sbml_infer.methods.kalman.process import Hidden, scores_of, theta_of
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.optimize.objective import nuisance_of
from sbml_infer.methods.optimize.search import Multistart, Pool
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.target import AllFailed
from sbml_infer.methods.weights import effective_size, normalised
from sbml_infer.problem.misfit import FALSE_ALARMS, misfits
from sbml_infer.problem.problem import Problem
from sbml_infer.problem.space import Space

STARTS = 48  # of the fit that gives one track its first lines
SETTLED = 0.02  # SDs by which a parameter's mean or SD may still move in a pass
UNDAMPED = 4  # passes, after which each goes only halfway, since they may swing
ASTRAY = 2.0  # a track ends once its evidence is so far below its peak, as it would drift to the prior
RIVAL, APART = 2.0, 4.0  # a fit within this cost of the best must lie within so many SDs
SPARE = 6  # points for each noise parameter, beyond one for each other. With fewer, intervals are 30% short
LEAST_WORTH = 0.1  # the share of the draws that must remain when they are weighted by the exact posterior


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KalmanRecord(PosteriorRecord):
    """Independent draws from the filter's approximation. With process noise they have no log-likelihoods."""

    courses: pd.DataFrame  # by experiment, state and time: "mean", "sd", "filtered mean" and "filtered sd"
    innovations: Floats  # of each measurement, whitened: standard normal where the filter is right

    def support(self) -> dict[str, Floats]:
        """With process noise, the whole trajectories that an audit solves play no part."""
        return {} if math.isnan(self.log_likelihood) else super().support()


@dataclass(frozen=True)
class Track:
    """Passes that each draw their lines around the result of the one before."""

    noise: Gaussian
    around: Gaussian | None = None
    last: Sweep | None = None
    passes: int = 0
    change: float = math.inf
    lost: bool = False
    peak: float = -math.inf  # of the evidence, in the damped passes


@dataclass(frozen=True)
class Tracks:
    pool: Pool
    starts: int
    seed: int  # of the draws
    tracks: tuple[Track, ...] = ()


@dataclass(frozen=True)
class UnscentedKalman:
    """It gives a normal approximation to the posterior of the parameters and the hidden states.

    `process_noise` is the SD that a state gains in a unit of time: one number for all, or numbers by id.
    `passes=1` is the classic filter and smoother. Further passes repeat them with sigma points around the
    smoothed estimates, until these settle.
    """

    process_noise: float | Mapping[str, float] = 0.0
    passes: int = field(default=40, metadata=BUDGET)
    draws: int = 2000

    kind, needs = Kind.SAMPLER, Problem

    def __post_init__(self) -> None:
        require_counts(self, passes=1, draws=100)
        if not all(isinstance(x, Real) and 0 <= float(x) < 1e100 for x in self._rates()):
            raise Error(
                f"process_noise={self.process_noise!r}: give an SD from 0 to 1e100, or a dict of them by id."
            )

    def init(self, subject: Problem, rng: np.random.Generator, start: Floats | None) -> Tracks:
        hidden = Hidden(subject, self.process_noise, np.empty(0))  # refuses what it cannot filter
        pool = Pool.of(subject, subject.space.typical[None] if start is None else start[:1])
        is_plain = self.passes == 1 and hidden.learnt.all()  # and so needs no fit
        tracks = (Track(Gaussian(np.empty(0), np.eye(0))),) * bool(is_plain)
        return Tracks(pool, STARTS if start is None else 0, int(rng.integers(2**32)), tracks)

    def step(self, subject: Problem, state: Tracks, rng: np.random.Generator, spread: Spread) -> Tracks:
        if state.tracks:
            jobs = [(track, self.process_noise, self._goes_on(track)) for track in state.tracks]
            return replace(state, tracks=tuple(spread(_pass, jobs)))
        if not (fit := Multistart(state.starts)).progress(state.pool).done:
            return replace(state, pool=fit.step(subject, state.pool, rng, spread))
        descents = state.pool.all[0]
        if not np.isfinite(descents.cost).any():
            raise AllFailed
        return replace(state, tracks=self._tracks(subject, descents.position[descents.cost.argmin()]))

    def progress(self, state: Tracks) -> Progress:
        passes = max((track.passes for track in state.tracks), default=0)
        done = bool(state.tracks) and not any(map(self._goes_on, state.tracks))
        return Progress(
            done, 1.0 if done else passes / self.passes, f"pass {passes}" if passes else "fitting"
        )

    def finish(self, subject: Problem, state: Tracks) -> KalmanRecord:
        if not (tracks := [track for track in state.tracks if track.last]):
            if not self.progress(state).done:
                raise Error("The filter has not finished a pass, so the run has no result yet.")
            raise Error(
                "The filter lost the trajectory: the model cannot be solved or measured around its estimate. "
                "Give narrower priors or another process_noise, or use the default sampler."
            )
        # A track that has settled is as good as one that is ahead of it by chance.
        track = max(tracks, key=lambda x: x.last.log_likelihood + 3 * (x.change < SETTLED) if x.last else 0)
        return self._record(Hidden(subject, self.process_noise, track.noise.mean), track, state)

    def _rates(self) -> list[float]:
        return [*rates.values()] if isinstance(rates := self.process_noise, Mapping) else [rates]

    def _goes_on(self, track: Track) -> bool:
        return not track.lost and track.passes < self.passes and track.change >= SETTLED

    def _tracks(self, problem: Problem, position: Floats) -> tuple[Track, ...]:
        """One starts from the prior. Across a wide prior its first lines can be so wrong that it never
        recovers, so the other draws them around a fit. That one fails where no single trajectory fits."""
        space, is_noise = problem.space, nuisance_of(problem).noise
        scores = np.clip(scores_of(space, theta := space.theta(position)), -3, 3)  # off the bounds
        plain = Track(Gaussian(scores[is_noise], np.eye(is_noise.sum())))
        if self.passes == 1:
            return (plain,)
        stretch = (theta_of(space, scores + 1e-3) - theta_of(space, scores - 1e-3)) / 2e-3
        information = np.nan_to_num(problem.linearize(theta).information) * np.outer(stretch, stretch)
        precision = (np.eye(len(space)) + information)[np.ix_(~is_noise, ~is_noise)]
        hidden = Hidden(problem, self.process_noise, plain.noise.mean)
        try:
            with np.errstate(all="ignore"):
                near = hidden.before(Gaussian(scores[~is_noise], np.asarray(np.linalg.inv(precision), float)))
                return plain, replace(plain, around=sweep(hidden, near).smoothed)
        except (Lost, np.linalg.LinAlgError):
            return (plain,)

    def _record(self, hidden: Hidden, track: Track, state: Tracks) -> KalmanRecord:
        from scipy.special import chdtr

        assert track.last
        problem, space, last = hidden.problem, hidden.problem.space, track.last
        whole = _parameters(hidden, track)
        normal = np.random.default_rng(state.seed).standard_normal((self.draws, len(space)))
        scores = whole.mean + normal @ whole.root().T
        theta, best = theta_of(space, scores), theta_of(space, whole.mean)
        innovations = np.empty(len(problem.measured))
        innovations[np.concatenate(hidden.points)] = last.innovations
        notes, doubts = list[str](), list[str]()
        if self.passes > 1 and track.change >= SETTLED:
            doubts.append(f"After {track.passes} passes, an estimate still moved by {track.change:.2g} SDs.")
        if elsewhere := _left_out(space, whole, state.pool):
            doubts.append(f"Quite other values of {listing(elsewhere)} fit the data about as well.")
        if len(hidden.noise) and len(innovations) - hidden.count < SPARE * len(hidden.noise):
            doubts.append("The noise is estimated from so few points that normal tails are far too short.")
        if missed := misfits(problem, innovations):
            listed = listing([f"{name} ({how})" for name, how in missed.items()])
            doubts.append(f"The innovations are not white noise of the expected size in: {listed}.")
        else:
            squares = innovations @ innovations
            is_small = chdtr(len(innovations), squares) < FALSE_ALARMS
            how = "are smaller than the filter expects" if is_small else "pass for white noise"
            notes.append(f"The innovations {how}, with a mean square of {squares / len(innovations):.2f}.")
        values, value = np.full(self.draws, np.nan), math.nan
        if any(self._rates()):
            notes.append("Predictions and exports simulate the model without process noise.")
        else:
            values, value = problem.log_likelihood(theta), float(problem.log_likelihood(best))
            log_weights = values + np.sum(normal**2 - scores**2, axis=1) / 2
            worth = effective_size(normalised(log_weights)) if np.isfinite(values).any() else 0
            sentence = f"Weighted by the exact posterior, the {self.draws:,} draws are worth {worth:,.0f}."
            (notes if worth >= LEAST_WORTH * self.draws else doubts).append(sentence)
        return KalmanRecord(
            problem=problem,
            chains=theta[None],
            log_likelihoods=values[None],
            best_theta=best,
            log_likelihood=value,
            diagnosis=Diagnosis(np.full(len(space), np.nan), np.full(len(space), float(self.draws))),
            notes=tuple(notes),
            doubts=tuple(doubts),
            courses=_courses(hidden, last),
            innovations=innovations,
        )


def _pass(problem: Problem, job: tuple[Track, float | Mapping[str, float], bool]) -> Track:
    track, process_noise, goes_on = job
    if not goes_on:
        return track
    hidden = Hidden(problem, process_noise, track.noise.mean)
    try:
        with np.errstate(all="ignore"):
            prior = hidden.before(Gaussian(np.zeros(hidden.count), np.eye(hidden.count)))
            last = sweep(hidden, prior, track.around)
            noise = hidden.best_noise(last.smoothed) if len(hidden.noise) else track.noise
    except (Lost, np.linalg.LinAlgError):
        return replace(track, lost=True)
    if last.log_likelihood < track.peak - ASTRAY:
        return replace(track, lost=True)
    around, peak = last.smoothed, track.peak
    if track.around and track.passes >= UNDAMPED:
        peak = max(peak, last.log_likelihood)
        around = Gaussian(
            (around.mean + track.around.mean) / 2, (around.covariance + track.around.covariance) / 2
        )
    moved = Track(noise, around, last, track.passes + 1, peak=peak)
    if track.last is None:
        return moved
    old, new = _parameters(hidden, track), _parameters(hidden, moved)
    return replace(
        moved, change=float(np.max(np.abs([new.mean - old.mean, new.sd - old.sd]) / (new.sd + 1e-12)))
    )


def _parameters(hidden: Hidden, track: Track) -> Gaussian:
    """The scores of all of them, after the track's last pass."""
    assert track.last
    learnt, count, end = hidden.learnt, hidden.count, track.last.filtered[-1]
    mean, covariance = np.empty(len(learnt)), np.zeros((len(learnt), len(learnt)))
    mean[learnt], covariance[np.ix_(learnt, learnt)] = end.mean[:count], end.covariance[:count, :count]
    mean[~learnt], covariance[np.ix_(~learnt, ~learnt)] = track.noise.mean, track.noise.covariance
    return Gaussian(mean, covariance)


def _left_out(space: Space, whole: Gaussian, pool: Pool) -> list[str]:
    """The parameters in which the approximation covers some of the best fits, but not all.

    Weighting the draws cannot show a mode that none of them reaches.
    """
    ends = pool.ended[pool.ended.cost < pool.best + RIVAL]
    # A fit leaves an idle parameter at its bound, where the score is extreme.
    scores, mean = (np.clip(x, -2.5, 2.5) for x in (scores_of(space, space.theta(ends.position)), whole.mean))
    is_far = np.abs(scores - mean) > APART * whole.sd
    return [space.ids[i] for i in np.flatnonzero(is_far.any(axis=0) & ~is_far.all(axis=0))]


def _courses(hidden: Hidden, last: Sweep) -> pd.DataFrame:
    pieces = hidden.pieces
    names = hidden.problem.description.measurements["experiment"].unique()[pieces.experiment]
    columns = {
        "mean": last.smoothed.mean,
        "sd": last.smoothed.sd,
        "filtered mean": last.filtered.mean,
        "filtered sd": last.filtered.sd,
    }
    table = pd.concat(
        pd.DataFrame(
            {"experiment": names, "state": state, "time": pieces.end}
            | {name: values[:, i] for name, values in columns.items()}
        )
        for i, state in enumerate(pieces.states, hidden.count)
    )
    # At the time of a dose, the state is the one after it, as in a simulation.
    keys = ["experiment", "state", "time"]
    return table.drop_duplicates(keys, keep="last").set_index(keys).sort_index()
