"""A description rewritten to keep PEtab's rules and its tools' limits, with the same likelihood."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from sbml_infer.engines.task import Period
from sbml_infer.errors import Unsupported
from sbml_infer.formats.petab.formulas import UNWRITABLE
from sbml_infer.model.editing import RESERVED, Editor, Ids
from sbml_infer.model.expression import Expr, substitute, symbol, symbols, walk
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants, kinds
from sbml_infer.problem.description import (
    Description,
    Observable,
    clock_at_start,
    named_overrides,
    substituted,
)
from sbml_infer.problem.interventions import current, current_ids
from sbml_infer.problem.noise import NORMAL, deviation


def ids_beside(description: Description) -> Ids:
    equations = description.model.equations
    return Ids([*equations.ids, *equations.functions, *description.given_ids])


def with_table_parameters(description: Description) -> Description:
    """A parameter table may hold only global constants that no condition sets. Other ids get a stand-in."""
    description = _with_global_parameters(_with_stated_starts(description))
    model, ids = description.model, ids_beside(description)
    names, changed = description.given_ids, description.changed_ids
    formulas = description.formulas
    promoted = {
        name: ids.new(name, "local" if "." in name else "id")
        for name in dict.fromkeys([*names, *sorted(changed), *_mentioned(formulas)])
        if "." in name or name.lower() in RESERVED
    }
    kind = kinds(model)
    plain = {name for name in constants(model) if kind[name] == "parameter"} - changed
    stand_ins = {
        name: ids.new(f"initial_{name}", "p") for name in names if name in kind and name not in plain
    }
    assigned = [name for name in names if name in plain and model.equations.initial[name].op != "number"]
    lifted = {
        node: symbol(ids.new(node.op, "rule"))
        for node in walk(formulas, stop=lambda node: node.op in UNWRITABLE)
        if node.op in UNWRITABLE
    }
    in_model: dict[Expr, Expr] = {symbol(old): symbol(new) for old, new in promoted.items()} | lifted
    in_changes = in_model | {symbol(old): symbol(new) for old, new in stand_ins.items()}
    in_changes |= {current(name): symbol(promoted.get(name, name)) for name in model.equations.ids}
    renamed = promoted | stand_ins

    def rewrite(period: Period, is_first: bool) -> Period:
        changes = {name: symbol(name) for name in stand_ins if is_first} | dict(period.changes)
        for name, size in model.equations.compartments.items():
            if not is_first and size in changes and name in kind:  # PEtab would keep its concentration
                changes.setdefault(name, current(name) * current(size) / changes[size])
        return Period(
            period.start,
            {promoted.get(name, name): x for name, x in substituted(changes, in_changes).items()},
        )

    def observe(observable: Observable) -> Observable:
        formula, noise = substitute([observable.formula, observable.noise], in_model)
        return replace(observable, formula=formula, noise=noise)

    points = description.measurements.copy()
    for column in points.filter(like="override_") if renamed else ():
        points[column] = pd.Series([renamed.get(cell, cell) for cell in points[column]], points.index, object)
    return replace(
        description,
        model=_edited(model, promoted, assigned, lifted),
        parameters=tuple(replace(p, id=renamed.get(p.id, p.id)) for p in description.parameters),
        fixed={renamed.get(name, name): value for name, value in description.fixed.items()},
        observables={name: observe(observable) for name, observable in description.observables.items()},
        experiments={
            label: tuple(rewrite(period, not index) for index, period in enumerate(course or [Period()]))
            for label, course in description.experiments.items()
        },
        measurements=points,
    )


def _mentioned(formulas: list[Expr]) -> list[str]:
    read = current_ids(formulas)
    return [read.get(symbol(name), name) for name in symbols(*formulas)]


def _with_stated_starts(description: Description) -> Description:
    """A first period may mention only the parameter table, so the model's ids give way to their values."""
    given = {name: symbol(name) for name in description.given_ids}
    start = {symbol(name): x for name, x in description.model.equations.at_start(given).items()}

    def stated(first: Period) -> Period:
        return replace(first, changes=substituted(substituted(first.changes, start), clock_at_start(first)))

    courses = description.experiments.items()
    return replace(description, experiments={x: (*map(stated, c[:1]), *c[1:]) for x, c in courses})


def _with_global_parameters(description: Description) -> Description:
    """Tables may name no stoichiometry, and no parameter that neither they nor the model use."""
    model, overrides = description.model, named_overrides(description.measurements)
    mentioned = {*_mentioned(description.formulas), *description.changed_ids, *overrides}
    editor = Editor(model.document())
    in_model = {*model.equations.ids}
    idle = [name for name in description.given_ids if name not in mentioned and name not in in_model]
    named = in_model & {*mentioned, *description.given_ids}
    references = [
        reference
        for reaction in editor.model.getListOfReactions()
        for reference in (*reaction.getListOfReactants(), *reaction.getListOfProducts())
        if reference.getId() in named
    ]
    if not (idle or references):
        return description
    for name in idle:
        editor.declare(name, 0, constant=True)  # the parameter table has the value
    ids = ids_beside(description)
    for reference in references:
        # Its rules and events name the id, so they pass to the parameter.
        name, is_constant = reference.getId(), reference.getConstant()
        reference.setId(ids.new(f"{name}_stoichiometry"))
        editor.declare(
            name, reference.getStoichiometry() if reference.isSetStoichiometry() else None, is_constant
        )
        reference.setConstant(False)
        editor.assign(reference.getId(), symbol(name))
    return replace(description, model=Model(editor.text(), model.name, model.path))


def _edited(model: Model, promoted: dict[str, str], assigned: list[str], lifted: dict[Expr, Expr]) -> Model:
    if not (promoted or assigned or lifted or model.is_rewritten):
        return model
    editor = Editor(model.document())
    for old, new in promoted.items():
        if "." in old:
            editor.promote(old, new, constant=True)
        elif old in model.equations.ids:
            editor.rename(old, new)
    for name in assigned:
        editor.model.removeInitialAssignment(editor.id(name))
        editor.model.getParameter(editor.id(name)).setValue(0)  # the parameter table has the value
    for node, stand_in in lifted.items():
        if outside := [name for name in symbols(node) if name not in model.equations.ids]:
            raise Unsupported(
                f"PEtab has no function '{node.op}'. Make '{outside[0]}' a parameter of the model."
            )
        editor.declare(stand_in.name)
        editor.assign(stand_in.name, node)
    return Model(editor.text(), model.name, model.path)


def with_sd_for_each_series(description: Description) -> Description:
    """The nearest that PEtab comes to noise whose widths are integrated out."""
    ids, points = ids_beside(description), description.measurements.copy()
    placeholder = ids.new("sd", "placeholder")
    parameters, observables = list(description.parameters), {}
    for name in points["observable"].unique():
        old = description.observables[name]
        own = (*old.placeholders, placeholder)
        observables[name] = replace(old, noise=symbol(placeholder), family=NORMAL, placeholders=own)
        column = f"override_{len(old.placeholders)}"
        points[column] = points[column].astype(object) if column in points else None
    for series, rows in points.groupby("series", sort=False):
        sd = ids.new(f"sd_{series}", "p")
        parameters.append(
            deviation(sd, rows["value"], observables[rows["observable"].iloc[0]].transformation)
        )
        for name, members in rows.groupby("observable"):
            points.loc[members.index, f"override_{len(observables[name].placeholders) - 1}"] = sd
    return replace(description, parameters=tuple(parameters), observables=observables, measurements=points)


def variants(observable: Observable, points: pd.DataFrame) -> np.ndarray:
    """Numbers the points by their overrides, if these vary within an experiment, which AMICI refuses.

    It does take an SD for each point.
    """
    keys = [np.zeros(len(points), int)]
    for index, placeholder in enumerate(observable.placeholders):
        cells = points[f"override_{index}"]
        if observable.noise is symbol(placeholder) and placeholder not in symbols(observable.formula):
            cells = cells.map(lambda cell: cell if isinstance(cell, str) else "")
        keys.append(pd.factorize(cells)[0])
    codes = points.groupby(keys, sort=False).ngroup()
    return codes.to_numpy() if codes.groupby(points["experiment"]).nunique().max() > 1 else keys[0]
