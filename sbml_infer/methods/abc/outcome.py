"""From ABC's populations to a record."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.abc.distance import Scaling
from sbml_infer.methods.abc.schedule import ModelRun
from sbml_infer.methods.posterior import PosteriorRecord, most_probable
from sbml_infer.methods.proposals.coordinates import Coordinates
from sbml_infer.methods.selection.choice import ChoiceRecord, Evidence
from sbml_infer.methods.target import Named, Target, Tractable
from sbml_infer.problem.space import Space

CANDIDATES = 100  # the closest particles, among which the likelihood picks the best


@dataclass(frozen=True)
class Reached:
    """The evidence at each tolerance so far, and the models as they stood at the last."""

    tolerances: Floats
    evidence: Floats  # (tolerances, models, 2): logarithms and their errors
    models: dict[str, ModelRun]
    scaling: Scaling

    @classmethod
    def of(
        cls, goal: float, models: dict[str, ModelRun], scaling: Scaling, before: Reached | None
    ) -> Reached:
        if before is None:  # the first population is the prior
            return cls(np.empty(0), np.empty((0, len(models), 2)), models, scaling)
        samples = (one.at(goal) for one in models.values())
        row = [sample.evidence() if sample else (-math.inf, math.nan) for sample in samples]
        return cls(
            np.append(before.tolerances, goal), np.concatenate([before.evidence, [row]]), models, scaling
        )


def abc_choice(
    targets: Named[Target],
    spaces: Mapping[str, Space],
    reached: Reached | None,
    estimator: str,
    notes: list[str],
    rng: np.random.Generator,
) -> ChoiceRecord:
    if reached is None or not len(reached.tolerances):
        unknown = {name: _prior_only(target, rng) for name, target in targets.items()}
        return ChoiceRecord(problems=dict(targets), evidence=unknown, estimator=estimator)
    tolerance, evidence = reached.tolerances[-1], {}
    for name, model in reached.models.items():
        if sample := model.at(tolerance):
            theta = Coordinates(spaces[name]).theta(sample.points)
            best, log_likelihood = best_of(targets[name], theta, sample.distances)
            note = f"Approximate: {estimator} at tolerance {tolerance:.4g}."
            posterior = PosteriorRecord.from_particles(
                targets[name], theta, sample.log_weights, None, [note], best, log_likelihood
            )
            evidence[name] = Evidence(*sample.evidence(), posterior, model.failed)
        else:
            evidence[name] = Evidence(-math.inf, math.nan, None, model.failed, model.log_bound())
    return ChoiceRecord(
        problems=dict(targets),
        evidence=evidence,
        estimator=estimator,
        tolerances=reached.tolerances,
        population_evidence=reached.evidence,
        notes=tuple(notes),
    )


def best_of(target: Target, theta: Floats, distances: Floats) -> tuple[Floats, float]:
    """One coherent point, and its log-likelihood if it has one."""
    if not isinstance(target, Tractable):
        # A stochastic model's closest simulation is luck, so the most central particle stands for the rest.
        position = target.space.position(theta)
        offsets = (position - np.median(position, axis=0)) / (position.std(axis=0) + 1e-300)
        return theta[np.argmin((offsets**2).sum(axis=1))], math.nan
    closest = theta[np.argsort(distances, kind="stable")[:CANDIDATES]]
    log_likelihoods = target.log_likelihood(closest)
    top = most_probable(target, closest, log_likelihoods)
    return closest[top], float(log_likelihoods[top])


def _prior_only(target: Target, rng: np.random.Generator) -> Evidence:
    note = "NOT THE POSTERIOR: the run ended before its first tolerance, and these are draws from the prior."
    theta = target.space.draw_prior(rng, CANDIDATES)
    return Evidence(
        math.nan, math.nan, PosteriorRecord.from_particles(target, theta, np.zeros(len(theta)), None, [note])
    )
