"""Marginal likelihoods by tempered sequential Monte Carlo."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.method import BUDGET, Progress, Spread, require_counts, spread_on
from sbml_infer.methods.optimize.search import Search, SearchState
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.proposals.coordinates import Coordinates
from sbml_infer.methods.proposals.mixture import ImportanceDensity
from sbml_infer.methods.second_opinion import around, second_opinion
from sbml_infer.methods.selection.choice import ChoiceRecord, Evidence, notes_on_errors
from sbml_infer.methods.selection.selector import Selector, Spaces
from sbml_infer.methods.smc.islands import ISLANDS, Draws, GeometricPath, Islands
from sbml_infer.methods.target import AllFailed, Differentiable, Named, Tractable
from sbml_infer.methods.weights import normalised, resample
from sbml_infer.problem.space import Space

OPTIMUM_SHARE = 0.2  # of the draws that begin the second pass


@dataclass(frozen=True)
class Passes:
    """One model's progress: a pass from the prior, a search for the optimum, then passes from mixtures."""

    now: Draws | Islands
    mixture: ImportanceDensity | None = None  # where `now` set out from, if not from the prior
    optimum: Floats | None = None
    search: SearchState | None = None
    failed: float = math.nan  # the share of the prior
    spent: int = 0  # evaluations before `now`
    earlier: Passes | None = None  # a finished pass from a mixture that `now` is to improve on


Targets = Named[Tractable]
Models = dict[str, Passes]


@dataclass(frozen=True, kw_only=True)
class TemperedSmc(Selector[Tractable, Models]):
    """Particles go from the prior to the posterior by tempering. The product of their mean weights over the
    stages would estimate the evidence, but far too low where they find a narrow optimum late. So the estimate
    comes from a second pass, which sets out from a mixture around those particles and around the best fit.

    If its standard error is above `error`, that pass is repeated with more particles, as long as that fits
    within `evaluations` likelihoods for the model.
    """

    particles: int = 2000
    error: float = 0.15
    evaluations: int = field(default=5_000_000, metadata=BUDGET)

    needs = Tractable

    def __post_init__(self) -> None:
        require_counts(self, particles=4 * ISLANDS, evaluations=1)
        if not self.error > 0:
            raise Error(f"TemperedSmc(error={self.error!r}): give a standard error above 0.")

    def _begin(
        self, targets: Targets, spaces: Spaces, rng: np.random.Generator, main: Models | None
    ) -> Models:
        return {
            name: Passes(
                Draws.none(len(space), self.particles // 2), optimum=main[name].optimum if main else None
            )
            for name, space in spaces.items()
        }

    def _for_wider_priors(self, main: Models) -> Self | None:
        second = super()._for_wider_priors(main)
        spent = max(passes.spent + passes.now.evaluations for passes in main.values())
        return second and replace(second, error=3 * self.error, evaluations=spent)

    def _advance(
        self, targets: Targets, spaces: Spaces, state: Models, rng: np.random.Generator, spread: Spread
    ) -> Models:
        models = dict(state)
        for (name, passes), generator in zip(state.items(), rng.spawn(len(state)), strict=True):
            if not self._is_done(passes):
                path = GeometricPath(targets[name], Coordinates(spaces[name]), passes.mixture)
                models[name] = self._advanced(passes, path, generator, spread_on(name, spread))
        return models

    def _advanced(
        self, passes: Passes, path: GeometricPath, rng: np.random.Generator, spread: Spread
    ) -> Passes:
        if not passes.now.done:
            return replace(passes, now=passes.now.advanced(path, rng, spread))
        islands = passes.now
        assert isinstance(islands, Islands)
        points, log_weights, _ = islands.pooled()
        if passes.optimum is None and isinstance(path.target, Differentiable):
            starts = path.coordinates.theta(points[resample(normalised(log_weights), 8, rng)])
            return _searched(passes, path.target, starts, rng, spread)
        mixture = ImportanceDensity.fit(points, normalised(log_weights), rng)
        if passes.optimum is not None:
            mixture = mixture.mixed(
                around(path.target, path.coordinates.space, passes.optimum[None], rng), OPTIMUM_SHARE
            )
        is_first = passes.mixture is None
        return Passes(
            Draws.none(points.shape[1], self.particles if is_first else self._more_particles(passes)),
            mixture,
            passes.optimum,
            failed=1 - islands.solved if is_first else passes.failed,
            spent=passes.spent + islands.evaluations,
            earlier=None if is_first else replace(passes, earlier=None),
        )

    def _is_done(self, passes: Passes) -> bool:
        now = passes.now
        if not now.done or isinstance(now, Draws) or not now.points.size:
            return now.done
        return passes.mixture is not None and not self._more_particles(passes)

    def _more_particles(self, passes: Passes) -> int:
        """How many another pass should have, or 0."""
        islands = passes.now
        assert isinstance(islands, Islands)
        if (error := islands.evidence()[1]) <= self.error:
            return 0
        affordable = (self.evaluations - passes.spent) / islands.evaluations - 1
        growth = min(max(1.5 * (error / self.error) ** 2, 2), 4, affordable)
        return int(growth * islands.log_potential.size) if growth >= 2 else 0

    def _status(self, state: Models) -> Progress:
        if not (busy := [name for name, passes in state.items() if not self._is_done(passes)]):
            return Progress(True, 1.0)
        shares = {
            name: 0.7 + 0.3 * x.now.fraction if x.mixture else 0.6 * x.now.fraction
            for name, x in state.items()
        }
        slowest = state[name := min(busy, key=shares.__getitem__)]
        note = "searching for the best fit" if slowest.search else f"beta {slowest.now.beta:.2g}"
        return Progress(False, sum(shares.values()) / len(state), f"{name}: {note}")

    def _choice(
        self, targets: Targets, spaces: Spaces, state: Models, rng: np.random.Generator
    ) -> ChoiceRecord:
        evidence = {name: _evidence(targets[name], spaces[name], state[name], rng) for name in state}
        if all(one.log == -math.inf for one in evidence.values()):
            raise AllFailed
        notes = notes_on_errors(evidence, self.error, "`evaluations`")
        return ChoiceRecord(problems=dict(targets), evidence=evidence, estimator="tempered SMC", notes=notes)


def _searched(
    passes: Passes, target: Differentiable, starts: Floats, rng: np.random.Generator, spread: Spread
) -> Passes:
    """One step of the default fit, which may cost a few times as much as the first pass did."""
    method = Search(descents=max(passes.now.evaluations // (3 * (len(target.space) + 6)), 256))
    search = method.step(target, passes.search or method.init(target, rng, starts), rng, spread)
    if not method.progress(search).done:
        return replace(passes, search=search)
    descents, _ = search.pool.all
    return replace(passes, search=None, optimum=target.space.theta(descents.position[descents.cost.argmin()]))


def _evidence(target: Tractable, space: Space, passes: Passes, rng: np.random.Generator) -> Evidence:
    if passes.earlier and not (passes.now.done and isinstance(passes.now, Islands)):
        passes = passes.earlier
    now, path = passes.now, GeometricPath(target, Coordinates(space), passes.mixture)
    if isinstance(now, Draws):
        if now.done:
            return Evidence(-math.inf, math.nan, failed=1.0)
        points, log_weights, log_likelihoods = path.draw(rng, now.wanted), np.zeros(now.wanted), None
    else:
        points, log_weights, log_potential = now.pooled()
        log_likelihoods = log_potential - path.log_excess(points)
    is_final = isinstance(now, Islands) and now.done and (passes.mixture is not None or not now.points.size)
    notes = [] if is_final else ["NOT THE POSTERIOR: the run ended before the particles had arrived."]
    theta = path.coordinates.theta(points)
    posterior = PosteriorRecord.from_particles(target, theta, log_weights, log_likelihoods, notes)
    if isinstance(now, Islands) and is_final:
        log, error = now.evidence()
        posterior = replace(posterior, log_evidence=log, log_evidence_error=error)
        # The run under wider priors gives no verdict of its own.
        return Evidence.of(
            second_opinion(target, posterior) if space is target.space else posterior, passes.failed
        )
    return Evidence(math.nan, math.nan, posterior)
