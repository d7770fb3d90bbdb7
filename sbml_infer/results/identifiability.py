"""What the data determine, what perfect measurements would, and whether more data would help."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from sbml_infer.analysis.identifiability import WORK, IdentifiabilityRecord, Structure, structure_of
from sbml_infer.errors import Error, listing
from sbml_infer.methods.optimize.curvature import IDENTIFIABLE, SEVERAL
from sbml_infer.methods.target import Target
from sbml_infer.problem.problem import Problem
from sbml_infer.results.result import Result

# Parameters times experiments times species, up to which a summary makes the analysis unasked.
QUICK = 2000
_KNOWN: WeakKeyDictionary[Problem, Structure] = WeakKeyDictionary()


class Identifiability(IdentifiabilityRecord, Result):
    """It says which parameters the measured curves would determine if they had no noise and no gaps."""

    def verdict(self) -> list[str]:
        found, table = self.structure, self.structural
        if table.all():
            lines = ["Perfect measurements of these observables would determine every parameter."]
        else:
            lines = [
                _hopeless(list(table.index[~table]), self.exact) + ".",
                *(_group(names, self.exact) for names in self.groups()),
                *[f"They would determine {', '.join(found.combinations)}."] * bool(found.combinations),
                f"Fix {found.flat} of these parameters, or add an observable or an experiment.",
            ]
        method = (
            "The answer is exact."
            if self.exact
            else f"The answer is ONLY NUMERICAL, since the problem has {found.obstacle}: an effect below the "
            "solver's error counts as none."
        )
        return [*lines, f"{method} It is local, so a few separate sets of values may still fit alike."]

    def tables(self) -> dict[str, pd.DataFrame]:
        others = {x: listing([y for y in names if y != x], 4) for names in self.groups() for x in names}
        table = self.structural.to_frame()
        if others:
            table["trades off with"] = [others.get(name, "") for name in table.index]
        return {"Structural identifiability": table}

    def groups(self) -> list[list[str]]:
        """Return the undetermined parameters, with those together that make up for each other."""
        ids, labels = np.array(self.problem.space.ids), self.structure.groups
        return [ids[labels == label].tolist() for label in dict.fromkeys(labels[labels >= 0])]


def _hopeless(names: list[str], is_exact: bool) -> str:
    """A numerical test can show an effect, but cannot show that there is none."""
    if is_exact:
        return f"No amount of these data would determine {listing(names)}"
    return f"Even perfect data of this kind would probably not determine {listing(names)}"


def _group(names: list[str], is_exact: bool) -> str:
    if len(names) == 1:
        return (
            f"{names[0]} has {'no effect' if is_exact else 'too small an effect to see'} on what is measured."
        )
    return f"Changes in {listing(names)} make up for each other."


def identifiability_sentences(ids: list[str], classes: list[str], opening: str) -> list[str]:
    """One sentence for each class that needs the reader's attention."""
    kinds = sorted(set(classes) - {IDENTIFIABLE}, reverse=True)
    lines = [
        f"{opening}{kind}: {listing([name for name, its in zip(ids, classes, strict=True) if its == kind])}."
        for kind in kinds
    ]
    if set(kinds) - {SEVERAL, "unfinished"}:
        lines.append("Where the data give no limit, the table shows the end of the allowed range instead.")
    return lines or [f"{opening}every parameter is identifiable."]


def prospects(problem: Target, open_ids: Sequence[str]) -> list[str]:
    """Sentences on whether more data would close these parameters' intervals."""
    if not (open_ids and isinstance(problem, Problem)):
        return []
    size = len(problem.space) * len(problem.task.experiments) * max(len(problem.model.equations.species), 1)
    if size > QUICK:
        return ["Whether more data would help, si.identifiability(problem) or `identifiability` can tell."]
    try:
        if problem not in _KNOWN:
            _KNOWN[problem] = structure_of(problem, WORK / 100)
    except Error:
        return []
    found = _KNOWN[problem]
    hopeless = [name for name in open_ids if not found.determined[problem.space.index(name)]]
    hopeful = [name for name in open_ids if name not in hopeless]
    basis = "by a numerical test" if found.obstacle else "structurally"
    return [
        *[f"{_hopeless(hopeless, not found.obstacle)}: {basis}, not identifiable."] * bool(hopeless),
        *[f"More or better data would help with {listing(hopeful)}: {basis}, identifiable."] * bool(hopeful),
    ]
