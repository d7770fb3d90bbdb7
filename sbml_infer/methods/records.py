"""What methods and analyses return: plain data, to which `results/` adds words, figures and exports."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import pandas as pd

from sbml_infer.arrays import Floats
from sbml_infer.errors import Error
from sbml_infer.methods.target import ALONE, Named, Target


@dataclass(frozen=True)
class Run:
    """How a result came about. The driver fills it in."""

    method: str
    seed: int
    engine: str  # which engine ran, and why
    evaluations: int
    failures: int
    seconds: float
    complete: bool
    warnings: tuple[str, ...] = ()
    start: str = ""  # what was given as `start=`
    versions: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    # By target: the engine, and the factor on its tolerances, where an audit asked for them.
    audited: dict[str, tuple[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Calibration:
    problem: Target
    best: Floats  # one coherent point
    log_likelihood: float
    draws: Floats | None = None  # equally weighted rows from the posterior


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record(ABC):
    """Fields are plain data, as in a method's state, apart from the problem or problems."""

    run: Run | None = None

    @abstractmethod
    def calibration(self) -> Calibration:
        """The estimates to export: for a choice among models, those of the winner."""

    def starts(self) -> Floats:
        """Rows of theta, best first, from which another run begins under `start=`."""
        return self.calibration().best[None]

    def calibration_if_any(self) -> Calibration | None:
        """A choice that was stopped early has no winner, and Sobol indices have no estimate."""
        try:
            return self.calibration()
        except Error:
            return None

    def targets(self) -> Named[Target]:
        """Each problem behind the record, under the name that it had in the run."""
        return {ALONE: self.calibration().problem}

    def support(self) -> dict[str, Floats]:
        """For each target, the rows of theta on which the record rests: optima or draws, the best first."""
        return {ALONE: self.starts()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(Record):
    """A record that centres on one point."""

    problem: Target
    theta: Floats
    log_likelihood: float

    @property
    def best(self) -> pd.Series:
        """It holds the best point, by id."""
        return pd.Series(self.theta, index=self.problem.space.ids, name="estimate", copy=True)

    def calibration(self) -> Calibration:
        return Calibration(self.problem, self.theta, self.log_likelihood)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rivals(Record):
    """A record of several models."""

    problems: dict[str, Target]

    def targets(self) -> Named[Target]:
        return self.problems
