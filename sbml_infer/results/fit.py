"""What a fit, its profiles and its bootstrap say: the best point, and what the data determine."""

from itertools import compress

import numpy as np
import pandas as pd

from sbml_infer.analysis.answers import Answer, FromFit, FromRefits
from sbml_infer.analysis.bootstrap import BootstrapRecord
from sbml_infer.analysis.predictions import deterministic
from sbml_infer.analysis.profiles import ProfilesRecord
from sbml_infer.analysis.region import Region
from sbml_infer.errors import Error, listing
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE, SEVERAL
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.optimize.objective import units
from sbml_infer.problem.question import Question
from sbml_infer.results.identifiability import identifiability_sentences, prospects
from sbml_infer.results.prediction import PredictsFromFit


class Fit(FitRecord, PredictsFromFit):
    """It holds the best point, and where each search ended."""

    def verdict(self) -> list[str]:
        lines = [f"Best log-likelihood: {self.log_likelihood:.3f}.", self._confirmation()]
        if self.ending:
            lines.append(self.ending)
        if self.curvature.noise.all():
            lines.insert(0, "ONLY THE NOISE was estimated. Name the model's ids with priors= or --estimate.")
        lines += self.misfit()
        ids, classes = self.problem.space.ids, list(self.intervals()["identifiability"])
        if unknown := list(compress(ids, self.curvature.unknown_noise)):
            lines.append(
                f"The model can pass through every point, so the noise is unknown for {listing(unknown)}. "
                "Give its SD."
            )
        if self.others:
            lines.append(
                f"At least {1 + len(self.others)} DISTINCT OPTIMA fit about equally well. The intervals span "
                "them all, and the estimates and their SDs are those of the best."
            )
        lines += identifiability_sentences(
            ids, classes, "At these fits, " if self.others else "Near this fit, "
        )
        lines += self.curvature.flat_combinations(0.95)
        if open_ids := [x for x, its in zip(ids, classes, strict=True) if its not in (IDENTIFIABLE, SEVERAL)]:
            lines += prospects(self.problem, open_ids)
            lines.append("Profiles look further, and may still find a limit on one side.")
        return lines + self._bounds() + self._sloppiness()

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"Estimates, with 95% intervals from the curvature": self.intervals()}
        if self.others:
            optima = self.optima.reset_index().T.rename(columns=lambda i: f"optimum {i + 1}")
            tables["Optima that fit about equally well"] = optima.rename({"rise": "worse by"})
        return tables

    def _answer(self, question: Question) -> Answer:
        return FromFit(question, Region(deterministic(self.problem), self.curvature, self.good))

    def _confirmation(self) -> str:
        if self.repeats > 1:
            return f"{self.repeats} of {len(self.costs)} independent searches reached it."
        return f"Only 1 of {len(self.costs)} independent searches reached it, so a better fit may exist."

    def _sloppiness(self) -> list[str]:
        values = self.spectrum().index.to_numpy()
        if values[0] <= 1e6 * values[-1]:
            return []
        return [
            f"Sloppy: the Fisher eigenvalues span over six decades. Of {len(values)} directions, "
            f"{(values > 100).sum()} are stiff (known to within 10%)."
        ]

    def _bounds(self) -> list[str]:
        ids = self._on_bounds()
        return [f"On a bound, so a wider range may fit better: {listing(ids)}."] if ids else []

    def _on_bounds(self) -> list[str]:
        space = self.problem.space
        distance = np.abs(space.position(self.theta) - space.position_bounds).min(axis=0)
        error = np.sqrt(np.diag(self.curvature.covariance))
        return [space.ids[i] for i in np.flatnonzero(distance < 1e-4 * np.minimum(units(space), error))]


class Profiles(ProfilesRecord, PredictsFromFit):
    """It holds the best fit for each value of each profiled parameter."""

    def verdict(self) -> list[str]:
        lines = [f"Best log-likelihood: {self.log_likelihood:.3f}.", *self.misfit]
        if self.gain > 0.01:
            lines.append(f"The profiles found a fit that is better by {self.gain:.3g}, and adopted it.")
        lines += identifiability_sentences(
            self.parameters, list(self.intervals()["identifiability"]), "By profile, "
        )
        if failing := [name for name in self.parameters if np.isinf(self.curve(name)).any()]:
            lines.append(f"Limited by where the model can be solved, not by the data: {listing(failing)}.")
        if propped := list(dict.fromkeys(name for name, _ in self.ends_by_bounds)):
            lines.append(
                f"The interval of {listing(propped)} looks narrower than the data make it: it ends only "
                "where a parameter that makes up for it reaches its own bound."
            )
        return lines + list(self.combinations)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {f"Estimates, with {100 * self.level:g}% profile intervals": self.intervals()}

    def _answer(self, question: Question) -> Answer:
        problem = deterministic(self.problem)
        return FromFit(question, Region(problem, FitRecord.at(problem, self.theta).curvature, self.points))


class Bootstrap(BootstrapRecord, PredictsFromFit):
    """It holds fits to data sets that were simulated from the best fit."""

    def verdict(self) -> list[str]:
        classes = list(self.intervals()["identifiability"])
        truth = f"{len(self.curvatures)} DISTINCT OPTIMA in turn" if self.others else "this fit"
        return [
            f"Best log-likelihood: {self.log_likelihood:.3f}.",
            *self.misfit,
            f"The model was fitted again to {len(self.refits)} data sets simulated from {truth}.",
            *identifiability_sentences(self.problem.space.ids, classes, "By bootstrap, "),
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"Estimates, with 95% bootstrap intervals": self.intervals()}

    def _answer(self, question: Question) -> Answer:
        if not len(self.refits):
            raise Error("This bootstrap has no refits yet. Let its run go on first.")
        known = np.vstack([*(theta for theta, _ in self.others), self.refits])
        region = Region(deterministic(self.problem), self.curvatures[0], known)
        return FromRefits(question, region, self.refits, len(self.curvatures))
