"""What a new measurement is expected to tell: its mutual information with a target, in nats.

Draws are reweighted by each of many simulated outcomes. A normal belief has closed forms.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sbml_infer.analysis.predictions import evenly
from sbml_infer.arrays import Floats, Ints
from sbml_infer.problem.likelihood import Likelihood

OUTCOMES = 128  # simulated for each candidate
BLOCKS = 10  # of consecutive draws, each of which the jackknife leaves out in turn


@dataclass(frozen=True)
class Normal:
    """Each row is a linear function of independent standard normal variables."""

    candidates: Floats  # in units of their noise
    targets: Floats  # none, for the variables themselves

    def gains(self, taken: Sequence[int]) -> Floats:
        """Of each candidate, after those `taken`. For several targets, their mean."""
        rows = np.vstack([self.candidates, self.targets])
        for index in taken:
            row = rows[index]
            spread = np.sqrt(1 + row @ row)
            rows = rows - np.outer(rows @ row, row) / (spread * (1 + spread))
        candidates, targets = np.split(rows, [len(self.candidates)])
        variance = np.vecdot(candidates, candidates)
        if not len(targets):
            return np.log1p(variance) / 2
        explained = (candidates @ targets.T) ** 2 / np.outer(1 + variance, np.vecdot(targets, targets))
        return -np.log1p(-np.minimum(explained, 1 - 1e-16)).mean(axis=1) / 2


@dataclass(frozen=True)
class Simulations:
    """One model's draws. All arrays are (draws, candidates)."""

    values: Floats
    widths: Floats
    outcomes: Floats  # the values, with noise
    likelihoods: Sequence[Likelihood]  # for each candidate, that of one point

    def log_density(self, candidate: int, outcomes: Floats) -> Floats:
        """(outcomes, draws)"""
        parts = np.broadcast_arrays(self.values[:, candidate], self.widths[:, candidate], outcomes[:, None])
        return self.likelihoods[candidate](*(x.reshape(-1, 1) for x in parts)).reshape(len(outcomes), -1)

    def each(self, function: Callable[[Likelihood, Floats, Floats], Floats]) -> Floats:
        """`function(likelihood, values, widths)` of every candidate, on the likelihood's one point."""
        found = np.empty_like(self.values)
        for likelihood in dict.fromkeys(self.likelihoods):
            own = np.array([x is likelihood for x in self.likelihoods])
            values, widths = (x[:, own].reshape(-1, 1) for x in (self.values, self.widths))
            with np.errstate(all="ignore"):
                found[:, own] = function(likelihood, values, widths).reshape(len(found), -1)
        return found

    def precisions(self) -> Floats:
        """Fisher's information on each value."""
        return self.each(
            lambda likelihood, values, widths: likelihood.terms(values, widths, values, False)[2]
        )


class Draws:
    """`targets` are (draws, quantities). With none, the target is the draw itself, or else its model."""

    def __init__(
        self, models: Sequence[Simulations], shares: Floats, targets: Floats, about_model: bool
    ) -> None:
        self._models, self._about_model = models, about_model
        counts = np.array([len(model.values) for model in models])
        self._prior = np.repeat(shares / shares.sum() / counts, counts)
        self._outcomes = np.vstack([model.outcomes for model in models])
        self._scores = _normal_scores(targets, self._prior)
        own = np.eye(len(models))[np.repeat(np.arange(len(models)), counts)] if about_model else self._scores
        features = np.column_stack([np.ones(len(own)), own, *[own**2] * (not about_model)])
        block = np.concatenate([np.arange(count) * BLOCKS // count for count in counts])
        # (draws, all blocks and then all but each one)
        self._kept = self._prior[:, None] * (block[:, None] != np.arange(-1, BLOCKS))
        self._kept /= self._kept.sum(axis=0)
        self._blocks = [np.flatnonzero(block == label) for label in range(BLOCKS)]
        self._features = features * self._prior[:, None]
        self._before = self._kept.T @ features

    def gain(self, candidate: int, taken: Sequence[int]) -> tuple[float, float, float]:
        """The information that a candidate adds to those `taken`, its standard error, and how many draws
        an outcome typically leaves with any weight."""
        # Outcomes at even quantiles integrate far better than random ones.
        order = np.argsort(self._outcomes[:, candidate], kind="stable")
        sources = evenly(order, OUTCOMES)
        with np.errstate(all="ignore"):
            earlier = sum((self._log_density(x, sources) for x in taken), np.zeros((OUTCOMES, 1)))
            logs = _relative(earlier + self._log_density(candidate, sources))
            weights = np.exp(logs)
            each, chance = self._information(logs, weights)
            if taken:
                each = each - self._information(earlier := _relative(earlier), np.exp(earlier))[0]
            # Every model has as many outcomes, whatever its probability.
            chance = np.nan_to_num(chance / weights.mean(axis=1, keepdims=True))
            chance /= chance.sum(axis=0)
            each = np.nan_to_num(each, posinf=0, neginf=0)
            whole, *without = (chance * each).sum(axis=0)
        terms = chance[:, 0] * (each[:, 0] - whole)
        variance = (BLOCKS - 1) * np.var(without) + (np.diff(terms) ** 2).sum() / 2
        variance += (terms**2).sum() * OUTCOMES / len(order)
        unbiased = BLOCKS * whole - (BLOCKS - 1) * np.mean(without)
        left = np.median(weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1))
        return max(float(unbiased), 0.0), float(np.sqrt(variance)), float(left)

    def as_normal(self) -> Normal:
        """With the same means and covariances, on the scale of the noise."""
        scaled = np.vstack([x.each(lambda own, values, _: own.scaled(values)) for x in self._models])
        stretch = np.vstack([x.each(lambda own, values, _: own.stretch(values)) for x in self._models])
        with np.errstate(all="ignore"):
            noise = np.sqrt(self._prior @ (stretch**2 / np.vstack([x.precisions() for x in self._models])))
            values = scaled / noise
            rows = [(x - self._prior @ x).T * np.sqrt(self._prior) for x in (values, self._scores)]
        return Normal(np.nan_to_num(rows[0], posinf=0, neginf=0), rows[1])

    def _log_density(self, candidate: int, sources: Ints) -> Floats:
        outcomes = self._outcomes[sources, candidate]
        logs = np.hstack([model.log_density(candidate, outcomes) for model in self._models])
        # An outcome that no draw can give, such as the logarithm of 0, tells nothing.
        return np.where(np.isfinite(logs).any(axis=1, keepdims=True), logs, 0)

    def _information(self, logs: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """What each outcome tells, and its density. Columns use all draws, and then all but each block."""
        by_block = np.stack([weights[:, own] @ self._features[own] for own in self._blocks], axis=1)
        sums = (1 - np.eye(1 + BLOCKS, BLOCKS, -1)) @ by_block
        density, before, after = weights @ self._kept, self._before[:, 1:], sums[..., 1:] / sums[..., :1]
        if self._about_model:
            return np.where(after > 0, after * np.log(after / before), 0).sum(axis=2), density
        if not after.size:
            return (weights * logs) @ self._kept / density - np.log(density), density
        # Normal scores keep the information, and their variance then bounds it from below.
        variances = [
            np.maximum(squares - means**2, 1e-9)
            for means, squares in (np.split(moments, 2, axis=-1) for moments in (before, after))
        ]
        return np.log(variances[0] / variances[1]).mean(axis=2) / 2, density


def _relative(logs: Floats) -> Floats:
    """Below each row's largest, and finite."""
    return np.maximum(logs - logs.max(axis=1, keepdims=True), -300)


def _normal_scores(values: Floats, weights: Floats) -> Floats:
    from scipy.special import ndtri

    scores = np.empty_like(values)
    for column, own in zip(scores.T, values.T, strict=True):
        rank = np.unique(own, return_inverse=True)[1]
        mass = np.bincount(rank, weights)
        column[:] = ndtri(np.clip(mass.cumsum() - mass / 2, 1e-9, 1 - 1e-9))[rank]
    return scores
