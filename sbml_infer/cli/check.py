"""`sbml-infer check`."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from sbml_infer.cli.options import Json
from sbml_infer.cli.problem import ProblemSource


def check(
    source: ProblemSource,
    as_json: Json = False,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the problem as PEtab.", show_default=False)
    ] = None,
) -> None:
    """Show what was understood of a problem. Given a model alone, list what can be estimated."""
    from sbml_infer.model.model import Model
    from sbml_infer.problem.checks import why_not_finite, without_effect
    from sbml_infer.problem.overview import model_overview, overview_text, problem_overview

    if source.is_model_alone and not (source.table_options() or save):
        overview = model_overview(Model.load(source.files[0]))
        print(json.dumps(overview, indent=2) if as_json else overview_text(overview))
        return

    problem = source.load(announce=False)
    overview = problem_overview(problem.description)
    value = float(problem.log_likelihood(problem.nominal))
    findings: dict[str, Any] = {
        "log_likelihood": value if math.isfinite(value) else None,
        "failure": None if math.isfinite(value) else why_not_finite(problem),
        "engine": problem.engine.name,
        "engine_reason": problem.engine.reason,
        "no_effect": without_effect(problem) if math.isfinite(value) else None,
        "saved": str(problem.save(save)) if save else None,
    }
    if as_json:
        print(json.dumps(overview | findings, indent=2))
        return
    print(overview_text(overview), end="\n\n")
    print(f"Engine: {findings['engine']} ({findings['engine_reason']})")
    print(f"Log-likelihood at the nominal values: {value:.8g}")
    if findings["failure"]:
        print(f"It is not finite because {findings['failure']}.")
    else:
        print(f"Parameters with no effect: {', '.join(findings['no_effect']) or 'none'}")
    if findings["no_effect"]:
        print("They had none at any value tried within the priors. If one should matter, widen its range.")
    if save:
        print(f"Saved as PEtab: {findings['saved']}")
