"""PEtab Select's problem file and model spaces, as a family of models."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from sbml_infer.analysis.comparison import CRITERIA
from sbml_infer.analysis.family import Subspace
from sbml_infer.arrays import as_list
from sbml_infer.errors import Error, unknown
from sbml_infer.formats.petab.files import locate, read_yaml
from sbml_infer.formats.petab.formulas import NUMBER, split
from sbml_infer.formats.petab.reader import read_petab
from sbml_infer.formats.sheets.files import read_sheet
from sbml_infer.formats.sheets.sheet import Sheet, at
from sbml_infer.problem.description import Description
from sbml_infer.problem.priors import Uniform
from sbml_infer.problem.revisions import with_estimated
from sbml_infer.problem.space import Parameter

SPACES, ID, PROBLEM = "model_space_files", "model_subspace_id", "model_subspace_petab_yaml"
_EARLIER = "petab_yaml"  # the column's name before version 0.3
_UNUSED = ("constraint_files", "initial_model_files", "candidate_space_arguments")

Options = dict[str, tuple[float | None, ...]]


@dataclass(frozen=True)
class Selection:
    descriptions: dict[str, Description]  # each estimates all ids that its subspaces name
    subspaces: tuple[Subspace, ...]
    criterion: str
    notes: tuple[str, ...]


def is_selection(path: Path) -> bool:
    if not (path.suffix.lower() in (".yaml", ".yml") and path.is_file()):
        return False
    return isinstance(config := read_yaml(path), dict) and SPACES in config


def read_selection(path: Path) -> Selection:
    config = read_yaml(path)
    spaces = config.get(SPACES) if isinstance(config, dict) else None
    if not (spaces and isinstance(spaces, list | str) and all(isinstance(x, str) for x in spaces)):
        raise Error(f"{path.name} is not a PEtab Select problem: it lists no '{SPACES}'.")
    if (criterion := config.get("criterion") or "") not in ("", *CRITERIA):
        raise Error(f"{path.name}: {unknown(str(criterion), CRITERIA, 'a criterion that can rank models')}")
    rows: dict[str, tuple[Path, Options]] = {}
    plain: dict[Path, Description] = {}
    for file in (locate(path, name) for name in as_list(spaces)):
        sheet = _read_space(file)
        for place, row in sheet.rows():
            with at(place):
                name, problem = row.pop(ID), locate(file, row.pop(PROBLEM)).resolve()
                if name in rows:
                    raise Error(f"The subspace '{name}' is listed twice. Give each its own id.")
                if problem not in plain:
                    plain[problem] = read_petab(problem)
                ids = [x for x in sheet.cells if x in row or x in plain[problem].given_ids]
                rows[name] = problem, {x: _options(x, row.get(x, ""), plain[problem]) for x in ids}
    if not rows:
        raise Error(f"The model spaces of {path.name} have no rows.")

    keys = {
        file: x.name if len(plain) == 1 else f"{x.name} ({i})" for i, (file, x) in enumerate(plain.items(), 1)
    }
    descriptions = {}
    for file, description in plain.items():
        own = [options for problem, options in rows.values() if problem == file]
        named = list(dict.fromkeys(name for options in own for name in options))
        for options in own:  # another table of the same problem may name more ids
            options |= {x: _options(x, "", description) for x in named if x not in options}
        freed = [x for x in named if x in description.fixed and any(None in options[x] for options in own)]
        whole = read_petab(file, freed) if freed else description
        # These only ever take stated values, so no prior applies to them.
        stated = [
            Parameter(name, Uniform(-abs(value) - 1, abs(value) + 1), value, False)
            for name, value in whole.fixed.items()
            if name in named
        ]
        descriptions[keys[file]] = with_estimated(whole, stated)
    subspaces = [Subspace(name, keys[file], options) for name, (file, options) in rows.items()]
    unused = ["method"] * (config.get("method", "brute_force") != "brute_force") + [
        x for x in _UNUSED if config.get(x)
    ]
    note = f"Our own search takes the place of these entries of {path.name}: {', '.join(unused)}."
    return Selection(descriptions, tuple(subspaces), criterion, (note,) if unused else ())


def _read_space(file: Path) -> Sheet:
    sheet = read_sheet(file, lambda text: text in (ID, PROBLEM, _EARLIER))
    cells = {PROBLEM if column == _EARLIER else column: sheet.labels(column) for column in sheet.cells}
    sheet = Sheet(sheet.name, sheet.cells[[]].assign(**cells))
    sheet.require(ID, PROBLEM)
    return sheet


def _options(name: str, cell: str, description: Description) -> tuple[float | None, ...]:
    """A blank cell leaves the parameter as the PEtab problem has it."""
    if name not in description.given_ids:
        raise unknown(name, description.given_ids, f"in the parameter table of {description.name}")
    if cell.lower() in ("", "nan"):
        return (description.fixed.get(name),)
    for text in (texts := split(cell)):
        if text != "estimate" and not (NUMBER.fullmatch(text) and math.isfinite(float(text))):
            raise Error(f"'{name}' is '{cell}'. Write numbers or 'estimate', with ';' between them.")
    return tuple(None if text == "estimate" else float(text) for text in texts)
