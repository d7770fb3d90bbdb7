"""The results that estimate states as well as parameters: a fit in segments, and a Kalman smoother's."""

from statistics import NormalDist

import pandas as pd

from sbml_infer.analysis.answers import Answer
from sbml_infer.errors import Error
from sbml_infer.methods.kalman.method import KalmanRecord
from sbml_infer.methods.method import require_level
from sbml_infer.methods.shooting.method import SegmentedFitRecord
from sbml_infer.problem.question import Question
from sbml_infer.results.fit import Fit
from sbml_infer.results.posterior import Posterior

OPEN = 1e-3  # a gap that is this share of its state's size, or more, has not closed


class SegmentedFit(SegmentedFitRecord, Fit):
    """This is a fit of a chaotic or unstable system. `segments` has the states from which each segment
    starts, and `predicted` the segments' value for each measurement."""

    def verdict(self) -> list[str]:
        lines = [
            f"UNSTABLE OR CHAOTIC: a disturbance grows by a factor of 1e{self.growth:.0f} along the fit, so "
            f"its single trajectory cannot be computed accurately. The result keeps its {len(self.segments)} "
            "segments, and all its numbers are theirs. A simulation from the start will stray from them.",
            f"The largest gap between segments is {self.gap:.1g} of its state's size."
            + " They have NOT JOINED, so this is no solution of the model." * (self.gap >= OPEN),
        ]
        return lines + super().verdict()

    def _answer(self, question: Question) -> Answer:
        raise Error(
            "A prediction solves one trajectory from the start, which this unstable system does not allow. "
            "Read .predicted, or simulate a short time from a row of .segments with Model.simulate(values=)."
        )


class KalmanPosterior(KalmanRecord, Posterior):
    """It holds the unscented Kalman filter's approximate posterior, with the courses of all states."""

    def states(self, level: float = 0.95) -> pd.DataFrame:
        """Return the smoothed mean of each state at the measured times, and the lower and upper end of its
        band."""
        require_level(level)
        mean, half = self.courses["mean"], NormalDist().inv_cdf((1 + level) / 2) * self.courses["sd"]
        return pd.DataFrame({"mean": mean, "lower": mean - half, "upper": mean + half})

    def verdict(self) -> list[str]:
        lines = ["An APPROXIMATION by the unscented Kalman filter, which has one mode and normal tails."]
        if self.doubts:
            lines += [
                "It FAILED ITS CHECKS, so do not trust the intervals. Use the default sampler.",
                *self.doubts,
            ]
        return [*lines, *self.notes]
