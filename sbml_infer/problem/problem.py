"""A model bound to priors and measurements."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbml_infer.arrays import Floats
from sbml_infer.engines.auto import AutoEngine, Decision
from sbml_infer.engines.differences import Differences
from sbml_infer.engines.held import HeldEngine
from sbml_infer.engines.managed import ENGINES
from sbml_infer.errors import Error, quoted, unknown
from sbml_infer.model.model import Model
from sbml_infer.problem.cohort import Cohort
from sbml_infer.problem.description import Description
from sbml_infer.problem.likelihood import Likelihood, Linearization
from sbml_infer.problem.measurement import Jacobian, MeasurementModel, Pattern
from sbml_infer.problem.population import not_for_individuals
from sbml_infer.problem.revisions import with_fixed
from sbml_infer.problem.space import Space

Theta = ArrayLike | Mapping[str, ArrayLike]  # in the order of the parameters, or by their ids


class Problem:
    """A description, made ready to evaluate. Methods take `theta` as one vector, or as rows of many.

    A row on which the solver fails has a log-likelihood of -inf and predictions of NaN.
    """

    def __init__(
        self,
        description: Description,
        engine: str = "auto",
        rtol: float | None = None,
        atol: float | None = None,
        decision: Decision | None = None,
        whole: Problem | None = None,
    ) -> None:
        """`whole` also estimates some parameters that are fixed here, and lends its compiled model."""
        if engine not in ENGINES:  # before the engine is built, which may be much later
            raise unknown(engine, ENGINES, "an engine")
        self.description = description
        self.settings = (engine, rtol, atol)
        self._decision, self.whole = decision, whole
        self.space = Space(description.parameters)
        self.parameter_ids, self.nominal = self.space.ids, self.space.nominal
        self.measurement: MeasurementModel = MeasurementModel(
            description, whole.measurement.binding if whole else None
        )
        self.task = self.measurement.binding.task
        self.likelihood = Likelihood(description)
        self.measured = self.likelihood.measured
        self.has_individuals = description.population is not None

    @classmethod
    def from_description(cls, description: Description, *settings: Any, **named_settings: Any) -> Self:
        """The constructor above, also for the users' subclass, whose own constructor reads files."""
        problem = cls.__new__(cls)
        Problem.__init__(problem, description, *settings, **named_settings)
        return problem

    def __reduce__(self) -> tuple:
        return self.from_description, (self.description, *self.settings, self.decision, self.whole)

    @property
    def decision(self) -> Decision:
        """What probing and audits have learnt, for a problem that solves the same experiments."""
        return replace(self.engine.decision, setting=self.engine.setting)

    def variant(self, held: Mapping[str, float]) -> Self:
        """With these estimated parameters held, and no new compilation."""
        whole = None if self.has_individuals else self.whole or self  # whose rows also hold effects
        return self.from_description(with_fixed(self.description, held), *self.settings, whole=whole)

    def __repr__(self) -> str:
        return (
            f"<Problem {self.description.name!r}: {len(self.space)} estimates, {len(self.measured)} points>"
        )

    @cached_property
    def model(self) -> Model:
        return self.description.model

    @cached_property
    def engine(self) -> AutoEngine:
        if whole := self.whole:
            row = np.array([self.description.fixed.get(name, np.nan) for name in whole.space.ids])
            return HeldEngine(whole.engine, row, np.isnan(row), self._decision)
        # Probes: the nominal point, then points from ever more of the prior.
        draws = self.space.position(self.space.draw_starts(np.random.default_rng(0), 7))
        centre = self.space.position(self.space.typical)
        shares = np.array([0, 0.05, 0.1, 0.2, 0.4, 1, 1])[:, None]
        return AutoEngine(
            self.task, self.space.theta(centre + shares * (draws - centre)), *self.settings, self._decision
        )

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.space, self.engine, self.measurement)

    @cached_property
    def cohort(self) -> Cohort:
        if not self.has_individuals:
            raise Error("This problem has no individuals. Name their column with individuals=.")
        return Cohort(self.description, self.engine, self.measurement, self.likelihood)

    @cached_property
    def pooled(self) -> Problem:
        """As if every individual were typical. The two problems share their engine."""
        _, twin = self.predictor, object.__new__(type(self))
        vars(twin).update(vars(self), has_individuals=False)
        return twin

    def log_likelihood(self, theta: Theta, measured: Floats | None = None) -> Any:
        """Return the log density of the data, with all constants, and with any individuals' effects
        integrated out. `measured` gives each parameter set data of its own."""
        by_rows, of_block = self.predictor.by_rows, self.predictor.of_block
        if self.has_individuals:
            if measured is not None:
                raise not_for_individuals("measured=", "Make a problem of each data set.")
            values = self.cohort.log_likelihood(np.atleast_2d(rows := self.predictor.checked(theta)))
            return values if rows.ndim == 2 else values[0]
        return by_rows(lambda rows, data: (self.likelihood(*of_block(rows), data),), theta, measured)[0]

    def predict(self, theta: Theta) -> Floats:
        """Return the model's value for each measurement, in the order of `description.measurements`."""
        return self.predictor.by_rows(lambda rows, _: self.predictor.of_block(rows)[:1], theta)[0]

    def residuals(self, theta: Theta) -> Floats:
        """Return measured minus predicted values, in units of their noise."""
        by_rows, of_block = self.predictor.by_rows, self.predictor.of_block
        return by_rows(lambda rows, _: (self.likelihood.residuals(*of_block(rows)),), theta)[0]

    def gradient(self, theta: Theta) -> Floats:
        """Return the derivatives of the log-likelihood."""
        self._refuse_individuals("gradient")
        by_rows, differentiate = self.predictor.by_rows, self.predictor.differentiate
        return by_rows(lambda rows, _: (self.likelihood.gradient(*differentiate(rows)),), theta, slopes=True)[
            0
        ]

    def jacobian(self, theta: Theta) -> Floats:
        """Return the derivatives of the predictions: (points, parameters) for each set."""
        by_rows, differentiate = self.predictor.by_rows, self.predictor.differentiate
        return by_rows(lambda rows, _: (differentiate(rows)[2][0].dense(),), theta, slopes=True)[0]

    def linearize(self, theta: Theta, measured: Floats | None = None, reweigh: bool = False) -> Linearization:
        """The log-likelihood with its gradient and Fisher information.

        `reweigh` gives the curvature that an optimiser needs instead, where the noise family has one.
        """
        self._refuse_individuals("linearize")

        def linearize(rows: Floats, data: Floats | None) -> tuple[Floats, ...]:
            predicted, noise, jacobians = self.predictor.differentiate(rows)
            value = self.likelihood(predicted, noise, data)
            return rows, value, *self.likelihood.derivatives(predicted, noise, jacobians, data, reweigh)

        return Linearization(*self.predictor.by_rows(linearize, theta, measured, slopes=True))

    def generate(self, theta: Floats, rng: np.random.Generator, noise: bool) -> tuple[Floats, Floats]:
        """Simulated data, with or without measurement noise, and their residuals."""
        if self.has_individuals:
            moments = self.cohort.moments(theta, self.cohort.new_effects(theta, rng))
            return self.likelihood.generate(*moments, rng, noise)
        return self.likelihood.generate(*self.predictor.moments(theta), rng, noise)

    def _refuse_individuals(self, what: str) -> None:
        if self.has_individuals:
            raise not_for_individuals(f"{what}()", "Its fit has the covariance() at the best point.")


class Predictor:
    """The engine and the measurement model together: from theta to predictions, noise and derivatives."""

    def __init__(self, space: Space, engine: AutoEngine, measurement: MeasurementModel) -> None:
        self.space, self.engine, self.measurement = space, engine, measurement

    def outputs(self, theta: Theta) -> Floats:
        """What the engine computes: the parts of the observables that involve the model's state."""
        return self.by_rows(lambda rows, _: (self.engine.solve(rows).values,), theta)[0]

    def moments(self, theta: Theta) -> tuple[Floats, Floats]:
        """Each measurement's prediction and noise."""
        predicted, noise = self.by_rows(lambda rows, _: self.of_block(rows), theta)
        return predicted, noise

    def checked(self, theta: Theta) -> Floats:
        """One vector or rows of them, in the order of the parameters."""
        if not isinstance(theta, np.ndarray) and isinstance(theta, Mapping | pd.Series | pd.DataFrame):
            if missing := [name for name in self.space.ids if name not in theta]:
                raise Error(f"theta has no value for {', '.join(missing)}.")
            theta = np.stack([theta[name] for name in self.space.ids], axis=-1)
        try:
            given = np.asarray(theta, float)
        except (TypeError, ValueError):
            raise Error(f"theta is {quoted(theta)}. Give numbers, such as a result's `best`.") from None
        if given.ndim not in (1, 2) or given.shape[-1] != len(self.space):
            raise Error(
                f"theta has the shape {given.shape}. It needs {len(self.space)} values in a row, "
                "in the order of problem.parameter_ids."
            )
        return given

    def by_rows(
        self,
        function: Callable[..., tuple],
        theta: Theta,
        measured: Floats | None = None,
        slopes: bool = False,
    ) -> list[Any]:
        """`function(rows, their data)` over blocks of rows, so that memory stays flat and all cores work."""
        given = self.checked(theta)
        rows = given if given.ndim == 2 else given[None]
        data = None if measured is None else np.broadcast_to(measured, (len(rows), self.measurement.points))

        def run(block: slice) -> tuple:
            with np.errstate(all="ignore"):
                return function(rows[block], None if data is None else data[block])

        solves = 1 + len(self._differences.moved) if slopes else 1
        blocks = self.engine.in_blocks(run, len(rows), self.measurement.width, solves)
        results = (
            blocks[0] if len(blocks) == 1 else [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
        )
        return [result[0] if given.ndim == 1 else result for result in results]

    def of_block(self, rows: Floats) -> tuple[Floats, Floats]:
        """Predictions and noise, for one block of rows."""
        return self.measurement.moments(rows, self.engine.solve(rows).values)

    def differentiate(
        self, theta: Floats, rough: bool = False
    ) -> tuple[Floats, Floats, tuple[Jacobian, Jacobian]]:
        """Predictions, noise, and their sparse Jacobians, which may be `rough`, for one block of rows."""
        engine, model = self.engine, self.measurement
        base, slopes = engine.differentiate(theta, self._differences, rough)
        table = model.table(theta, base.values)
        slopes = slopes.reshape(*slopes.shape[:2], slopes.shape[2] * slopes.shape[3])
        return model.prediction(table), model.noise(table), model.jacobians(table, slopes, self._patterns)

    @cached_property
    def _differences(self) -> Differences:
        binding = self.measurement.binding
        return Differences(binding.task, binding.affects, self.space.bounds, self.space.least_sizes)

    @cached_property
    def _patterns(self) -> list[Pattern]:
        return self.measurement.patterns(self._differences.moved)
