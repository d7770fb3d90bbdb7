"""The options `individuals`, `vary` and `correlated`, as the population of a problem."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, listing, unknown
from sbml_infer.formats.tables.estimates import freed, is_pattern
from sbml_infer.formats.tables.options import Options
from sbml_infer.model.editing import Ids
from sbml_infer.model.expression import symbol, symbols
from sbml_infer.model.model import Model
from sbml_infer.problem.description import Description, named_overrides
from sbml_infer.problem.population import Effect, Population, not_for_individuals
from sbml_infer.problem.priors import Uniform
from sbml_infer.problem.revisions import with_estimated, with_fixed
from sbml_infer.problem.space import Parameter, Space

USUAL, WIDEST = 0.4, 4.0  # spreads of a logarithm: where a fit starts, and the end of the default prior


@dataclass(frozen=True)
class Variation:
    """What was asked for. The model does not know these parameters, so the table is read without them."""

    spreads: dict[str, str]  # by the id that varies
    correlations: dict[str, tuple[int, int]]

    @classmethod
    def of(cls, model: Model, shared: Options, each: Mapping[str, Options]) -> Variation:
        varied = list(dict.fromkeys(as_list(shared.vary)))
        paired = varied if shared.correlated is True else as_list(shared.correlated or None)
        for name, own in each.items():
            if (as_list(own.vary), own.correlated) != (as_list(shared.vary), shared.correlated):
                raise Error(
                    f"vary= and correlated= hold for all tables. Give them to the problem, not {name}."
                )
            if varied and not own.individuals:
                raise Error("vary= needs the column that tells individuals apart, as in individuals='ID'.")
            if own.individuals and not varied:
                raise Error("individuals= needs the ids that differ between them, as in vary=['CL', 'V'].")
            if varied and own.every("relative_to"):
                raise not_for_individuals("relative_to=", "Give the values as measured, and vary a factor.")
        for name in paired:
            if name not in varied:
                raise unknown(name, varied, "named in vary=")
        if shared.correlated and len({*paired}) < 2:
            raise Error("correlated= needs two ids or more that vary.")
        ids = Ids(model.equations.ids)
        pairs = [x for x in combinations(range(len(varied)), 2) if {varied[x[0]], varied[x[1]]} <= {*paired}]
        return cls(
            {name: ids.new(f"omega_{name}") for name in varied},
            {ids.new(f"rho_{varied[i]}_{varied[j]}"): (i, j) for i, j in pairs},
        )

    def split(self, given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """What priors or values say of other parameters, and what of these."""
        ids = {*self.spreads.values(), *self.correlations}
        own = {
            name: value
            for name, value in given.items()
            if name in ids or (ids and is_pattern(name) and name.startswith(("omega_", "rho_")))
        }
        return {name: value for name, value in given.items() if name not in own}, own

    def added_to(
        self,
        description: Description,
        individuals: dict[str, str],
        copies: Mapping[str, list[str]],
        requests: dict[str, Any],
        values: dict[str, float],
    ) -> Description:
        """`copies` stand for an id in groups. `requests` and `values` are those of these parameters."""
        if not self.spreads:
            return description
        _refuse(description, individuals, [x for name in self.spreads for x in (name, *copies.get(name, ()))])
        missing = [name for name in self.spreads if name not in description.given_ids and name not in copies]
        for name in self.spreads.keys() - copies.keys():
            _refuse_overriding(description, name, self.spreads)
        added = with_estimated(description, freed(description, dict.fromkeys(missing))).parameters
        parameters = sorted(added, key=lambda p: p.id not in missing)
        effects, spreads = [], []
        for name, spread in self.spreads.items():
            typical = tuple(
                x for x in (name, *copies.get(name, ())) if x in (*missing, *description.given_ids)
            )
            own = [p for p in parameters if p.id in typical]
            logarithmic = all(p.log_scale for p in own) if own else description.fixed[typical[0]] > 0
            effects.append(Effect(name, typical, spread, logarithmic))
            spreads.append(_spread(spread, logarithmic, own))
        spreads += [Parameter(name, Uniform(-1, 1), 0.0, False) for name in self.correlations]
        population = Population(individuals, tuple(effects), self.correlations)
        description = replace(description, parameters=(*parameters, *spreads), population=population)
        return with_fixed(with_estimated(description, freed(description, requests)), values)


def _spread(name: str, logarithmic: bool, typical: list[Parameter]) -> Parameter:
    """On a linear scale, it may be as large as the range of the typical value."""
    if logarithmic:
        return Parameter(name, Uniform(0, WIDEST), USUAL, False)
    size = np.ptp(Space(typical).start_quantile([[1e-3], [1 - 1e-3]]), axis=0).max() if typical else math.inf
    if not math.isfinite(size):
        raise Error(
            f"Nothing suggests a range for '{name}'. Estimate its typical value, and then fix() that."
        )
    return Parameter(name, Uniform(0, float(f"{size:.2g}")), float(f"{size / 20:.2g}"), False)


def _refuse_overriding(description: Description, name: str, varied: Collection[str]) -> None:
    """A typical value would take the place of the model's formula for the id, or give way to a column."""
    equations = description.model.equations
    starts = [periods[0].changes for periods in description.experiments.values()]
    if all(name in changes and name not in symbols(changes[name]) for changes in starts):
        raise Error(
            f"Every experiment sets '{name}', so it cannot vary too. To let it scatter about those values, "
            f"write it in the model as a product, such as F * {name}_given, and vary F."
        )
    if name not in equations.initial:
        return
    others = {x for changes in starts for x in changes}
    if name not in description.given_ids:
        others |= {*description.given_ids, *varied}
    others -= {name, equations.compartments.get(name, name)}
    if lost := others.intersection(symbols(equations.at_start({x: symbol(x) for x in others})[name])):
        raise Error(
            f"The model computes '{name}' from {listing(sorted(lost))}, and a typical value would replace "
            f"that formula. Vary a constant in it instead, such as the {name}_pop of {name}_pop * WT / 70."
        )


def _refuse(description: Description, individuals: Mapping[str, str], varied: list[str]) -> None:
    if len({individuals[x] for x in description.measurements["experiment"].unique()}) < 2:
        raise Error("One label in individuals= has measurements, but a spread needs two individuals or more.")
    for observable in description.observables.values():
        if observable.family.integrates_width:
            raise not_for_individuals(f"{observable.family.name.title()} noise", "Use normal noise.")
    for name in named_overrides(description.measurements).intersection(varied):
        raise not_for_individuals(
            f"Varying '{name}', which belongs to the noise or to a group of points,",
            "Vary a parameter of the model, or one that the observable's formula has for all points.",
        )
