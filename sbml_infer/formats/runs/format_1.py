"""The migration from format 1 (release 0.1.0), which stored every object under its class's name.

It gives the first version of each record of format 2, so no later change to a problem or result touches it.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

from sbml_infer.methods.target import Target, problem_of

_RECORDS = {
    **{"Description": "description", "Parameter": "parameter", "Observable": "observable"},
    **{"Period": "period", "BoxDraper": "box-draper noise", "Stochastic": "stochastic problem"},
    **{"Uniform": "uniform prior", "LogUniform": "log-uniform prior", "SciPyPrior": "scipy prior"},
    **{"Normal": "normal prior", "LogNormal": "log-normal prior"},
    **{"Laplace": "laplace prior", "LogLaplace": "log-laplace prior"},
    **{f"Log{x}Density": f"log-{x.lower()} density prior" for x in ("Uniform", "Normal", "Laplace")},
    **{"Improper": "improper prior", "LogImproper": "log-improper prior"},
    **{"Fit": "fit", "Posterior": "posterior", "Diagnosis": "diagnosis", "Convergence": "convergence"},
    **{"Choice": "choice", "Evidence": "evidence", "Profiles": "profiles", "Bootstrap": "bootstrap"},
    **{"Sobol": "sobol", "LikelihoodRatio": "likelihood ratio"},
    **{"Run": "run", "Plan": "plan", "Checkpoint": "checkpoint"},
    **{"UserFunction": "user function", "StoredTarget": "user target"},
    **{"problem": "problem", "model": "model"},
}
# Format 1 let a class gain a field with a default.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Description": {"time_unit": "", "digests": []},
    "Fit": {"folds": 0.0},
    "Profiles": {"misfit": []},
    "Bootstrap": {"misfit": []},
}
# Today's names in the states of methods, so that unfinished runs go on: a class, and then its fields.
_STATES = {
    "Kernels": ("ImportanceDensity", {}),
    "Lineage": ("ModelRun", {}),
    "Units": ("Scaling", {}),
    "AbcState": ("AbcState", {"lineages": "models", "units": "scaling"}),
    "Reached": ("Reached", {"lineages": "models", "units": "scaling"}),
    "Passes": ("Passes", {"kernels": "mixture"}),
    "Draws": ("Draws", {"log_gain": "log_potential"}),
    "Islands": ("Islands", {"log_gain": "log_potential"}),
    "SamplerState": ("SamplerState", {"history": "stats"}),
    "TemperingWalkers": ("TemperingWalkers", {"descents": "arrivals"}),
    "BootstrapState": ("BootstrapState", {"sway": "prior_shifts"}),
}


class OtherProblem(Exception):
    """A file was written for another problem than that of its folder."""


def migrated(node: Any, targets: Sequence[Target]) -> Any:
    if isinstance(node, list):
        return [migrated(item, targets) for item in node]
    if not isinstance(node, dict):
        return node
    parts = {key: migrated(part, targets) for key, part in node.items()}
    kind = parts.pop("$")
    if kind in _RECORDS:
        return {"$kind": _RECORDS[kind], "$version": 1, **_DEFAULTS.get(kind, {}), **parts}
    if not kind.islower():
        return _object(kind, parts)
    if kind == "path" and "/" not in parts["value"]:  # as Windows wrote it
        parts["value"] = parts["value"].replace("\\", "/")
    if kind == "target" and parts.get("digest") not in (None, _digest(targets[parts["index"]])):
        raise OtherProblem
    return {"$kind": kind, **parts}


def _object(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """A method, or a part of its state."""
    name, renamed = _STATES.get(name, (name, {}))
    if name == "Population" and "kernels" in fields:  # ABC's, and not an optimiser's
        name, renamed = "Particles", {"kernels": "mixture"}
    elif name == "Population" and "memory" in fields:
        for item in fields["memory"]["items"]:
            item[0] = "beta" if item[0] == "coldness" else item[0]
    return {
        "$kind": "object",
        "class": name,
        "fields": {renamed.get(key, key): x for key, x in fields.items()},
    }


def _digest(target: Target) -> str:
    data = problem.measured.tobytes() if (problem := problem_of(target)) else b""
    return hashlib.sha256(" ".join(target.space.ids).encode() + data).hexdigest()[:12]
