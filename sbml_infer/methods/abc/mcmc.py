"""ABC by Markov chains."""

from dataclasses import dataclass, field, replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.abc.distance import Distance, Metric, Summary
from sbml_infer.methods.abc.outcome import best_of
from sbml_infer.methods.abc.smc import AbcSmc
from sbml_infer.methods.diagnostics import Convergence, diagnose
from sbml_infer.methods.mcmc.trace import Columns, Trace, joined
from sbml_infer.methods.method import BUDGET, Kind, Progress, Spread, require_counts
from sbml_infer.methods.metropolis import Points, metropolis_step
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.proposals.coordinates import Coordinates
from sbml_infer.methods.proposals.moves import MoveMix
from sbml_infer.methods.selection.selector import SelectorState
from sbml_infer.methods.target import Generative, in_lanes
from sbml_infer.methods.weights import normalised, resample

SEARCH_PARTICLES = 300
WINDOW = 50  # steps in a block of work
WARMUP = 2 * WINDOW  # the chains start from the posterior, so they only have to part
KEPT_DRAWS = 1000  # of each chain, at most


@dataclass(frozen=True)
class AbcChains:
    search: SelectorState
    points: Floats | None = None
    distances: Floats | None = None
    moves: MoveMix | None = None
    step: int = 0
    draws: Trace = field(default_factory=lambda: Trace(limit=KEPT_DRAWS))


@dataclass(frozen=True, kw_only=True)
class AbcMcmc:
    """This is Metropolis-Hastings, in which a move also needs a simulation within `tolerance`.

    A short ABC-SMC run finds the starts and shapes the moves, and sets the tolerance if none is given.
    Each chain then takes `steps` after its warm-up. The other settings are those of `AbcSmc`.
    """

    tolerance: float | None = None
    chains: int = 32
    steps: int = field(default=2000, metadata=BUDGET)
    summary: Summary | None = None
    distance: Distance | None = None
    adaptive_weights: bool = False
    noise: bool | None = None

    kind, needs = Kind.SAMPLER, Generative

    def __post_init__(self) -> None:
        require_counts(self, chains=1, steps=1)
        self._searcher()

    def _searcher(self) -> AbcSmc:
        return AbcSmc(
            particles=max(SEARCH_PARTICLES, self.chains),
            tolerances=self.tolerance,
            summary=self.summary,
            distance=self.distance,
            adaptive_weights=self.adaptive_weights,
            noise=self.noise,
        )

    def init(self, subject: Generative, rng: np.random.Generator, start: Floats | None) -> AbcChains:
        if start is not None:
            raise Error("AbcMcmc finds its own starts. Leave out `start`.")
        return AbcChains(self._searcher().init(subject, rng, None))

    def step(
        self, subject: Generative, state: AbcChains, rng: np.random.Generator, spread: Spread
    ) -> AbcChains:
        searcher = self._searcher()
        if not searcher.progress(state.search).done:
            return replace(state, search=searcher.step(subject, state.search, rng, spread))
        if state.points is None or state.distances is None or state.moves is None:
            return self._started(state, rng)
        reached = state.search.main.reached
        steps = np.arange(state.step, min(state.step + WINDOW, WARMUP + self.steps)) + 1
        common = searcher.metric(reached.scaling), reached.tolerances[-1], state.moves, len(steps)
        pieces = np.array_split(np.arange(self.chains), 1 if in_lanes(subject) else min(self.chains, 8))
        jobs = [(*common, state.points[rows], state.distances[rows], *rng.spawn(1)) for rows in pieces]
        path = joined(spread(_walk, jobs), axis=1)
        state = replace(state, points=path["point"][-1], distances=path["distance"][-1], step=int(steps[-1]))
        return replace(state, draws=state.draws.add(steps - WARMUP, **path)) if state.step > WARMUP else state

    def _started(self, state: AbcChains, rng: np.random.Generator) -> AbcChains:
        self._searcher().require_population(state.search.main)
        [model] = state.search.main.reached.models.values()
        sample, weights = model.full, normalised(model.full.log_weights)
        # They are never tuned: noisy simulations reject most moves, however short.
        moves = MoveMix.learn(sample.points[None, resample(weights, len(sample), rng)], rng)
        rows = resample(weights, self.chains, rng)
        return replace(state, points=sample.points[rows], distances=sample.distances[rows], moves=moves)

    def progress(self, state: AbcChains) -> Progress:
        if state.moves is None:
            return Progress(False, 0.0, f"finding starts: {self._searcher().progress(state.search).note}")
        fraction = state.step / (WARMUP + self.steps)
        return Progress(fraction >= 1, fraction, f"step {state.step:,}")

    def finish(self, subject: Generative, state: AbcChains) -> PosteriorRecord:
        found = self._searcher().finish(subject, state.search)
        assert isinstance(found, PosteriorRecord), "a target without rivals gives no choice"
        if not (draws := state.draws.chains_after(0)):
            return found
        theta = Coordinates(subject.space).theta(np.concatenate(draws["point"]))
        chains = theta.reshape(draws["point"].shape)
        best, log_likelihood = best_of(subject, theta, draws["distance"].ravel())
        tolerance, acceptance = state.search.main.reached.tolerances[-1], draws["accepted"].mean()
        return PosteriorRecord(
            problem=subject,
            chains=chains,
            log_likelihoods=np.full(chains.shape[:2], np.nan),
            best_theta=best,
            log_likelihood=log_likelihood,
            diagnosis=diagnose(chains),
            goal=Convergence(),
            steps=draws["step"],
            notes=(
                f"Approximate: ABC-MCMC at tolerance {tolerance:.4g}, "
                f"with {acceptance:.1%} of the moves accepted.",
                *found.notes[1:],
            ),
        )


def _walk(
    target: Generative, job: tuple[Metric, float, MoveMix, int, Floats, Floats, np.random.Generator]
) -> Columns:
    metric, tolerance, moves, steps, points, distances, rng = job
    coordinates, chains = Coordinates(target.space), np.arange(len(points))
    log_prior, flat, path = coordinates.log_prior(points), np.zeros(len(points)), []
    for _ in range(steps):
        proposal = moves.propose(points, chains, rng)
        new_prior, new_distances = coordinates.log_prior(proposal.position), np.full(len(points), np.inf)
        # A move that the prior and the proposal reject needs no simulation, so they go first, on a copy.
        here, there = (
            Points(points.copy(), log_prior.copy(), flat),
            Points(proposal.position, new_prior, flat),
        )
        hopeful = np.flatnonzero(metropolis_step(here, there, proposal.log_ratio, rng))
        if len(hopeful):
            theta = coordinates.theta(proposal.position[hopeful])
            solved, _, found = metric.simulate(target, theta, rng, tolerance)
            new_distances[hopeful[solved]] = found
        accepted = new_distances <= tolerance
        points = np.where(accepted[:, None], proposal.position, points)
        log_prior, distances = np.where(accepted, [new_prior, new_distances], [log_prior, distances])
        path.append((points, distances, accepted))
    names = ("point", "distance", "accepted")
    return dict(zip(names, map(np.stack, zip(*path, strict=True)), strict=True))
