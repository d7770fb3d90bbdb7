"""The checks for missing mass, for samplers that have no frozen proposal of their own.

Chains that have all lost the same mode agree with each other. So a short search of its own looks for basins,
and importance sampling weighs those against a mixture fitted to the draws.
"""

import math
import sys
from dataclasses import replace

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.mcmc.starts import Starts, farthest_apart
from sbml_infer.methods.method import in_turn
from sbml_infer.methods.metropolis import Points
from sbml_infer.methods.optimize.search import Multistart, descent_seconds
from sbml_infer.methods.overlap import HEAVY, MOST_HEAVY, Overlap, lower_bound
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.proposals.clusters import clustered
from sbml_infer.methods.proposals.coordinates import Unbounded
from sbml_infer.methods.proposals.mixture import ImportanceDensity
from sbml_infer.methods.survey import competitive
from sbml_infer.methods.target import Differentiable, Tractable, solve_seconds
from sbml_infer.problem.space import Space

WORK = 2.0  # rough processor seconds, for the search and again for the proposals
MOST_BASINS = 24
LEAST_LOST = 0.02  # the share of the posterior whose loss counts


def second_opinion(target: Tractable, posterior: PosteriorRecord) -> PosteriorRecord:
    """With doubts where mass is missing, and a lower bound in place of an evidence that does not hold."""
    space, claim, error = target.space, posterior.log_evidence, posterior.log_evidence_error
    if not (posterior.converged or claim is not None) or not len(space) or len(posterior.theta) < 8:
        return posterior
    rng, unbounded = np.random.default_rng(0), Unbounded(space.position_bounds)
    # The mixture is judged on other draws than those to which it was fitted.
    taught, held_out = np.array_split(unbounded.point(space.position(posterior.theta)), 2)
    own = clustered(taught, rng)
    optima = _optima(target, posterior.best_theta, rng)
    blend = own.mixed(around(target, space, optima, rng), 0.5)

    def log_posterior(point: Floats) -> Floats:
        _, log_prior, log_likelihood = Points.at(target, unbounded.position(point))
        return log_prior + log_likelihood + unbounded.log_stretch(point)

    count = int(np.clip(WORK / solve_seconds(target), 500, 4000))
    held_out = held_out[:: -(-2 * len(held_out) // count)]
    with np.errstate(all="ignore"):
        near, far = own.draw(rng, count // 2), blend.draw(rng, count)
        proposed, visited = (log_posterior(x) - own.log_density(x) for x in (near, held_out))
        overlap = Overlap.of(proposed, visited[np.isfinite(visited), None])
        density = log_posterior(far)
        weights = np.fmax(density - blend.log_density(far), -np.inf)
        is_neglected = density - own.log_density(far) > overlap.log_evidence + HEAVY
    lost = lower_bound(np.where(is_neglected, weights, -np.inf)) - overlap.log_evidence

    doubts = []
    if lost > math.log(LEAST_LOST + 2 * overlap.heavy) and overlap.heavy < 0.5:
        doubts.append(
            f"the draws miss a region with {1 / (1 + math.exp(-lost)):.0%} or more of the posterior"
        )
    # Particles have no R-hat, so nothing else vouches for them, and their weights do not show lost tails.
    if posterior.goal is None and overlap.heavy > MOST_HEAVY:
        doubts.append(
            f"importance sampling hardly reaches {overlap.heavy:.0%} of the particles to check them"
        )
    best = (target.log_likelihood(optima) + space.log_shapes(optima).sum(axis=1)).max()
    drawn = (posterior.log_likelihoods + space.log_shapes(posterior.chains).sum(axis=-1)).max()
    if best - drawn > 10 + len(space):
        doubts.append(f"the best fit beats every draw by {best - drawn:.0f} log units")
    notes = [*posterior.notes, *["The default method, FlowMcmc, draws from all basins."] * bool(doubts)]
    doubts += rounded_off(space, posterior.theta)
    posterior = replace(posterior, doubts=tuple(doubts), notes=tuple(notes))
    if claim is None or error is None:
        return posterior
    at_least, slack = lower_bound(weights), 3 * math.hypot(error, overlap.noise) + 0.05
    is_confirmed = abs(claim - overlap.log_evidence) < slack and at_least < claim + slack
    if is_confirmed and overlap.heavy <= MOST_HEAVY and not doubts:
        return posterior
    note = f"Importance sampling does not confirm this method's log evidence of {claim:.2f} ± {error:.2f}."
    return replace(posterior, log_evidence=at_least, log_evidence_error=math.inf, notes=(*notes, note))


def around(target: Tractable, space: Space, optima: Floats, rng: np.random.Generator) -> ImportanceDensity:
    """In the `Unbounded` coordinates of `space`: a component at each optimum, as wide as its curvature."""
    own, centres, covariances = target.space, [], []
    for optimum in optima:
        guess = Starts.at(target, optimum).guess(own, own.position(optimum), rng, 1.0)
        points = Unbounded(space.position_bounds).point(space.position(own.theta(guess)))
        centres.append(np.median(points, axis=0))
        covariances.append(np.atleast_2d(np.cov(points.T)))
    return ImportanceDensity.of(
        np.full(len(optima), 1 / len(optima)), np.array(centres), np.array(covariances)
    )


def rounded_off(space: Space, theta: Floats) -> tuple[str, ...]:
    """Doubts where the draws reach a spike of a prior that no number can tell from its bound, as half of
    gamma(0.001) is below 1e-308. The draws next to that part show how much of the posterior it holds."""
    doubts = []
    for name, prior, values in zip(space.ids, space.priors, theta.T, strict=True):
        if prior.flat or prior.logarithmic:
            continue
        for end, (bound, inwards) in enumerate([(prior.lower, 1), (prior.upper, -1)]):
            if not math.isfinite(bound):
                continue
            nearest = bound + inwards * max(math.ulp(bound), sys.float_info.min)
            shares = np.abs(prior.cdf(np.append(nearest, values)) - end)
            hidden, beside = shares[0], min(shares[0], LEAST_LOST)
            if (shares[1:] < hidden + beside).mean() * hidden > LEAST_LOST * beside:
                doubts.append(
                    f"{100 * hidden:.2g}% of the prior of '{name}' is too close to {bound:g} to be drawn "
                    "(give it a less spiked prior, or other bounds)"
                )
    return tuple(doubts)


def _optima(target: Tractable, best: Floats, rng: np.random.Generator) -> Floats:
    """Rows of theta that lie apart, and fit well enough to matter."""
    if not isinstance(target, Differentiable):
        return best[None]
    space, search = target.space, Multistart(int(np.clip(WORK / descent_seconds(target), 4, 96)), together=96)
    pool = search.init(target, rng, best[None])
    while not search.progress(pool).done and pool.live.iterations.max(initial=0) < 50:
        pool = search.step(target, pool, rng, in_turn(target))
    ends, _ = pool.all
    position = ends.position[competitive(ends.cost, len(space))]
    position = position[
        np.sort(np.unique((20 * position / space.prior_sd).round(), axis=0, return_index=True)[1])
    ]
    return space.theta(position[farthest_apart(position / space.prior_sd, MOST_BASINS)])
