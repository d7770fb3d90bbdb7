"""The problem that users hold, which is read from files and written to them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from sbml_infer.analysis import family
from sbml_infer.analysis.family import Subspace
from sbml_infer.api.model import Model
from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, quoted, unknown
from sbml_infer.host import as_path
from sbml_infer.model.model import Model as Document
from sbml_infer.problem import problem as plain
from sbml_infer.problem import revisions
from sbml_infer.problem.noise import FAMILIES, BoxDraper
from sbml_infer.problem.overview import overview_text, problem_overview
from sbml_infer.problem.population import not_for_individuals


class Problem(plain.Problem):
    """A problem is a model, data and priors. Methods take `theta` in the model's units: one parameter set, or
    an array of many.

    A row on which the solver fails has a log-likelihood of -inf and predictions of NaN.
    """

    def __init__(
        self,
        model: Model | str | PathLike[str],
        data: Any,
        priors: Mapping[str, Any] | None = None,
        *,
        engine: str = "auto",
        rtol: float | None = None,
        atol: float | None = None,
        **experiment: Any,
    ) -> None:
        """`data` is a table, its file, or several in a list. docs/data.md has the other keywords."""
        from sbml_infer.formats.tables import describe
        from sbml_infer.formats.tables.options import NAMES

        for name in sorted(experiment.keys() - set(NAMES)):
            raise unknown(name, [*NAMES, "engine", "rtol", "atol"], "an option of a Problem")
        model = Model.load(model) if isinstance(model, str | PathLike) else model
        if not isinstance(model, Document):
            raise Error(f"{quoted(model)} is not a model. Give it or its file first, and then the data.")
        super().__init__(describe(model, data, priors, **experiment), engine, rtol, atol)

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        noise: BoxDraper | str | None = None,
        engine: str = "auto",
        rtol: float | None = None,
        atol: float | None = None,
    ) -> Problem:
        """Read a PEtab problem. `noise="box-draper"`, or a `BoxDraper`, replaces the noise that it states."""
        from sbml_infer.formats.petab import read_petab

        family = FAMILIES.get(noise) if isinstance(noise, str) else noise
        if noise is not None and not isinstance(family, BoxDraper):
            raise Error(
                f"A PEtab problem states its own noise. Only 'box-draper' can replace it, not {noise!r}."
            )
        description = read_petab(path)
        return cls.from_description(
            description.with_noise(family) if family else description, engine, rtol, atol
        )

    @cached_property
    def model(self) -> Model:
        return Model._of(self.description.model)

    def fix(self, values: Mapping[str, float] | str | Iterable[str]) -> Problem:
        """Return a new problem with these parameters held: at the values given, or else at their nominal
        ones."""
        return self.from_description(
            revisions.with_fixed(self.description, self._held(values)), *self.settings
        )

    def _held(self, values: Mapping[str, float] | str | Iterable[str]) -> dict[str, float]:
        from sbml_infer.formats.tables.estimates import current_values, expanded

        now = current_values(self.description)
        given = dict(values) if isinstance(values, Mapping | pd.Series) else dict.fromkeys(as_list(values))
        held = {}
        for name, value in expanded(given, self.description).items():
            value = now.get(name, 0) if value is None else value
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise Error(f"'{name}' cannot be fixed at {value!r}. Give one finite number.")
            held[name] = float(value)
        return held

    def variants(self, off: Mapping[str, float]) -> Family:
        """Return a family of problems, in which each of these ids is either estimated or held at its
        value."""
        from sbml_infer.formats.tables.estimates import expanded

        if self.has_individuals:
            raise not_for_individuals("variants()", "Fit each problem.fix(...), and compare those fits.")
        if not (isinstance(off, Mapping | pd.Series) and len(off)):
            raise Error(
                "variants takes each id with the value that switches it off, as in variants({'fb': 0})."
            )
        for name in expanded(dict(off), self.description):
            self.space.index(name)
        options: dict[str, tuple[float | None, ...]] = {
            name: (value, None) for name, value in self._held(off).items()
        }
        return Family({self.description.name: self}, (Subspace("", self.description.name, options),))

    def free(self, priors: Mapping[str, Any] | str | Iterable[str]) -> Problem:
        """Return a new problem that also estimates these parameters. One that is estimated gets the new
        prior."""
        from sbml_infer.formats.tables.estimates import as_requests, freed

        parameters = freed(self.description, as_requests(priors))
        return self.from_description(revisions.with_estimated(self.description, parameters), *self.settings)

    def drop(self, names: str | Iterable[str]) -> Problem:
        """Return a new problem without these observables, experiments or series, and their own parameters."""
        return self.from_description(revisions.without(self.description, as_list(names)), *self.settings)

    def summary(self) -> str:
        """Say what was understood: species, parameters and their priors, conditions and data."""
        return overview_text(problem_overview(self.description))

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the problem as PEtab, to a folder or a YAML file, and return the YAML file."""
        from sbml_infer.formats.petab import write_petab

        return write_petab(self.description, path)


class Family(family.Family):
    """A family holds problems by name, as from `Problem.variants`, for `select` and `compare`. They compile
    once."""

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        engine: str = "auto",
        rtol: float | None = None,
        atol: float | None = None,
    ) -> Family:
        """Read a PEtab Select problem."""
        from sbml_infer.formats.petab.selection import read_selection

        read = read_selection(as_path(path))
        problems = {
            key: Problem.from_description(x, engine, rtol, atol) for key, x in read.descriptions.items()
        }
        return cls(dict(problems), read.subspaces, read.criterion, read.notes)
