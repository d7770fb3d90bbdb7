"""What doses do to a model: boluses change a species, and infusions the rate of a new inflow."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import pandas as pd

from sbml_infer.errors import Error
from sbml_infer.model.editing import Editor, Ids, at_latest_level
from sbml_infer.model.equations import conversion_factor
from sbml_infer.model.expression import ONE, symbol
from sbml_infer.model.model import Model
from sbml_infer.problem.interventions import Experiment

_COLUMNS = ("species", "time", "amount", "rate")


def as_experiment(model: Model, doses: pd.DataFrame, infusions: Mapping[str, str]) -> Experiment:
    """`infusions` are the parameters for each species' rate of inflow."""
    at: dict[float, dict[str, float | str]] = {}
    boluses: dict[tuple[str, float], float] = {}
    for name, time, amount, rate in zip(*(doses[x].tolist() for x in _COLUMNS), strict=True):
        if not rate:
            boluses[name, time] = boluses.get((name, time), 0.0) + amount
    for (name, time), amount in sorted(boluses.items()):
        size = model.equations.compartments.get(name)
        at.setdefault(time, {})[name] = f"{name} + {amount!r}" + (f" / {size}" if size else "")
    for name, own in doses[doses["rate"] > 0].groupby("species") if infusions else ():
        starts, ends = own["time"], own["time"] + own["amount"] / own["rate"]
        for time in {*starts, *ends}:
            at.setdefault(time, {})[infusions[name]] = own["rate"][(starts <= time) & (time < ends)].sum()
    return Experiment(at=at)


def with_infusions(model: Model, species: Collection[str], ids: Ids) -> tuple[Model, dict[str, str]]:
    """The model in which each of `species` flows in at the rate of a new parameter, and those by species."""
    if not species:
        return model, {}
    editor, equations = Editor(at_latest_level(model.document())), model.equations
    sbml, rates = editor.model, {name: ids.new(f"{name}_infusion_rate") for name in species}
    for name, rate in rates.items():
        editor.declare(rate, 0, constant=True)
        element, size = sbml.getSpecies(name), equations.compartments.get(name)
        if name in equations.rates:
            inflow = symbol(rate) / (symbol(size) if size else ONE)
            sbml.getRateRule(name).setMath(editor.math(equations.rates[name] + inflow))
        elif element is None or element.getBoundaryCondition() or element.getConstant():
            raise Error(
                f"'{name}' cannot be infused, because neither reactions nor a rate rule can change it."
            )
        else:
            reaction = sbml.createReaction()
            reaction.initDefaults()
            reaction.setId(ids.new(f"{name}_infusion"))
            reaction.setReversible(False)
            reaction.addProduct(element, 1)
            reaction.createKineticLaw().setMath(editor.math(symbol(rate) / conversion_factor(element)))
    return Model(editor.text(), model.name, model.path), rates
