"""What `select` and `compare` do with a family of models."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sbml_infer.analysis.comparison import CRITERIA, penalties, require_comparable
from sbml_infer.analysis.family import Family, Odds
from sbml_infer.analysis.survey import Surveying
from sbml_infer.api.runs import RunOptions, run
from sbml_infer.errors import Error, unknown
from sbml_infer.results.family import FamilyComparison

MOST_FITTED = 2000
MOST_LISTED, SHORTLIST = 64, 32  # models whose evidence is computed: of a family, and of a larger one


def survey(
    family: Family, criterion: str | None, odds: Odds, models: int | None, **options: Unpack[RunOptions]
) -> FamilyComparison:
    require_comparable(family.problems)
    sizes = np.array([len(problem.space) for problem in family.problems.values()])
    points = len(next(iter(family.problems.values())).measured)
    has_aicc = np.isfinite(penalties(sizes, points)["AICc"]).all()
    criterion = criterion or family.criterion or ("AICc" if has_aicc else "AIC")
    if criterion not in CRITERIA:
        raise unknown(criterion, CRITERIA, "a criterion")
    method = Surveying(
        family.subspaces, criterion, odds, family.notes, MOST_FITTED if models is None else models
    )
    return run(method, family.problems, **options)


def shortlisted(
    problems: Mapping[str, Any], odds: Odds, options: RunOptions
) -> tuple[Mapping[str, Any], tuple[str, ...]]:
    """The models whose evidence is to be computed, and what a reader must know of the others."""
    if not isinstance(problems, Family):
        return problems, ()
    if problems.size <= MOST_LISTED:
        return problems, problems.notes
    # A run that is resumed must come to the same list.
    out, seed = options.get("out"), options.get("seed") or 0
    own: RunOptions = {
        **options,
        "seed": seed,
        "out": Path(out) / "search" if isinstance(out, str | PathLike) else None,
    }
    found = survey(problems, "BIC", odds, None, **own)
    if found.run and not found.run.complete:
        raise Error(
            "The search of the family was stopped before its end. Repeat the call, with out=, to go on."
        )
    weights = found.weights()["BIC"][:SHORTLIST]
    note = (
        f"Probabilities are shares among the {len(weights)} best models by BIC, with {weights.sum():.0%} "
        "of the BIC weight of all that were fitted."
    )
    return {name: problems[name] for name in weights.index}, (*found.notes, note)
