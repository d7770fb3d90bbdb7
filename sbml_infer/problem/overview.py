"""What was understood of a model or a problem, as data for programs and as text for people."""

from __future__ import annotations

import math
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

from sbml_infer.engines.task import Period
from sbml_infer.model.expression import substitute, symbol
from sbml_infer.model.mathml import formula
from sbml_infer.model.model import Model
from sbml_infer.model.settable import constants, initial_values, kinds
from sbml_infer.problem.censoring import is_censored
from sbml_infer.problem.description import Description
from sbml_infer.problem.interventions import as_stated

CELL_WIDTH = 70

Overview = dict[str, Any]


def model_overview(model: Model) -> Overview:
    kind, values, unchanging = kinds(model), initial_values(model), set(constants(model))
    document = model.document()
    sbml = document.getModel()
    named = (*sbml.getListOfSpecies(), *sbml.getListOfParameters(), *sbml.getListOfCompartments())
    names = {element.getId(): element.getName() for element in named}
    return {
        "model": model.name,
        "species": [species.getId() for species in sbml.getListOfSpecies()],
        "reactions": sbml.getNumReactions(),
        "events": sbml.getNumEvents(),
        "estimable": [
            {
                "id": name,
                "kind": kind[name] if name in unchanging else f"initial value of a {kind[name]}",
                "value": values[name] if math.isfinite(values[name]) else None,
                "name": names.get(name, ""),
            }
            for name in sorted(values, key=lambda name: (name not in unchanging, kind[name] != "parameter"))
        ],
    }


def problem_overview(description: Description) -> Overview:
    overview = model_overview(description.model)
    del overview["estimable"]
    points = description.measurements
    by_observable, by_experiment = (points[column].value_counts() for column in ("observable", "experiment"))
    return overview | {
        "data_points": len(points),
        "censored_points": int(is_censored(points).sum()),
        "parameters": [
            {"id": p.id, "nominal": p.nominal, "prior": p.prior.text()} for p in description.parameters
        ],
        "fixed": description.fixed,
        "observables": [
            {"id": name, "points": int(by_observable.get(name, 0)), **_observable(description, name)}
            for name in description.observables
        ],
        "conditions": [
            {"id": name, "points": int(by_experiment.get(name, 0)), "course": _course(periods)}
            for name, periods in description.experiments.items()
        ],
        "notes": list(description.notes),
    }


def _observable(description: Description, name: str) -> dict[str, str]:
    observable = description.observables[name]
    points = description.measurements[description.measurements["observable"] == name]
    shown = {}
    for i, placeholder in enumerate(observable.placeholders):
        cells = points[f"override_{i}"].unique()
        ids = sorted(cell for cell in cells if isinstance(cell, str))
        text = commonprefix(ids) + "*" * (len(ids) > 1)  # noqa: RUF071 (these are not paths)
        numbers = f"{cells[0]:g}" if len(cells) == 1 and not ids else "given" * (len(ids) < len(cells))
        shown[symbol(placeholder)] = symbol(" or ".join(filter(None, [numbers, text])))
    value, width = map(formula, substitute([observable.formula, observable.noise], shown))
    family, scale = observable.family, observable.transformation
    kind = family.name if scale == "lin" else f"{scale}-{family.name}"
    return {"formula": value, "noise": f"{kind} ({width})" if family.has_width else family.name.title()}


def _course(periods: Sequence[Period]) -> str:
    steps = []
    busy = {period.start for period in periods if period.changes}
    for period in (period for period in periods if period.changes or period.start not in busy):
        changes = ", ".join(
            f"{name} = {'its own value' if value is symbol(name) else text}"
            for (name, text), value in zip(as_stated(period).items(), period.changes.values(), strict=True)
        )
        when = "equilibrate" if period.start == -math.inf else f"at {period.start:g}"
        steps.append(f"{when}: {changes or 'no change'}")
    return "; ".join(steps)


def overview_text(overview: Overview, most_rows: int | None = None) -> str:
    species = overview["species"]
    counts = f"{len(species)} species, {overview['reactions']} reactions, {overview['events']} events"
    lines = [f"{overview['model']}: {counts}"]
    if species:
        lines.append(_shortened("Species: " + ", ".join(species), most_rows and 100))
    titles = {
        "estimable": "Can be estimated",
        "parameters": "Estimated parameters",
        "observables": "Observables",
        "conditions": "Conditions",
    }
    for key, title in titles.items():
        if key in overview:
            lines += ["", f"{title} ({len(overview[key])})", *_table(overview[key], most_rows)]
    if "data_points" in overview:
        censored = f" ({overview['censored_points']:,} censored)" if overview["censored_points"] else ""
        lines += ["", f"Data points: {overview['data_points']:,}{censored}"]
        if fixed := ", ".join(f"{name} = {value:g}" for name, value in overview["fixed"].items()):
            lines.append(_shortened(f"Fixed: {fixed}", most_rows and 100))
        lines += [f"Note: {note}" for note in overview["notes"]]
    return "\n".join(lines)


def _table(records: list[dict[str, Any]], most_rows: int | None) -> list[str]:
    if not records:
        return []
    rows = [
        list(records[0]),
        *([_cell(value) for value in record.values()] for record in records[:most_rows]),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines + [f"  and {len(records) - len(rows) + 1} more"] * (len(rows) <= len(records))


def _cell(value: Any) -> str:
    return (
        f"{value:.6g}"
        if isinstance(value, float)
        else _shortened("" if value is None else str(value), CELL_WIDTH)
    )


def _shortened(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else text[: width - 3] + "..."
