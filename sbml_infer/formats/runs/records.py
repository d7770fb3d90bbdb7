"""What is stored of problems and results. Kinds and keys belong to the format, not to our classes.

A renamed field goes under `renamed`. A key that comes, goes or changes its meaning needs an upgrade.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

from sbml_infer.analysis.bootstrap import BootstrapRecord
from sbml_infer.analysis.comparison import ComparisonRecord, LikelihoodRatioRecord
from sbml_infer.analysis.design import DesignRecord
from sbml_infer.analysis.family import Odds, Subspace
from sbml_infer.analysis.identifiability import IdentifiabilityRecord, Structure
from sbml_infer.analysis.profiles import ProfilesRecord
from sbml_infer.analysis.reduction import Cut, ReductionRecord
from sbml_infer.analysis.sensitivity import SensitivityRecord, SobolRecord
from sbml_infer.analysis.survey import SurveyRecord
from sbml_infer.engines.referee import Setting
from sbml_infer.engines.task import Period
from sbml_infer.errors import Error
from sbml_infer.methods.diagnostics import Convergence, Diagnosis
from sbml_infer.methods.individuals.fit import PopulationFitRecord
from sbml_infer.methods.individuals.sampler import PopulationPosteriorRecord
from sbml_infer.methods.kalman.method import KalmanRecord
from sbml_infer.methods.optimize.fit import FitRecord
from sbml_infer.methods.posterior import PosteriorRecord
from sbml_infer.methods.records import Run
from sbml_infer.methods.selection.choice import ChoiceRecord, Evidence
from sbml_infer.methods.shooting.method import SegmentedFitRecord
from sbml_infer.problem import counts, noise, priors
from sbml_infer.problem.description import Description, Observable, Simulated
from sbml_infer.problem.display import Chart, Display, Line
from sbml_infer.problem.population import Effect, Population
from sbml_infer.problem.space import Parameter, Space
from sbml_infer.problem.stochastic import Stochastic
from sbml_infer.runs.checkpoint import Checkpoint, Plan

Values = dict[str, Any]  # of one record, by key


@dataclass(frozen=True)
class Schema:
    """How the objects of one dataclass are stored."""

    kind: str
    holds: type
    keys: str  # separated by spaces
    renamed: Mapping[str, str] = field(default_factory=dict)  # the field of a key, where their names differ
    upgrades: tuple[Callable[[Values], Values], ...] = ()  # from version 1 to 2, from 2 to 3, ...

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    @property
    def fields(self) -> dict[str, str]:
        return {key: self.renamed.get(key, key) for key in self.keys.split()}

    def extended(self, kind: str, holds: type, keys: str) -> Schema:
        """That of a subclass with more keys, which shares this one's versions."""
        return replace(self, kind=kind, holds=holds, keys=f"{self.keys} {keys}")

    def write(self, fields: Values) -> Values:
        if differing := fields.keys() ^ set(self.fields.values()):
            raise TypeError(f"{self.holds.__name__} and its schema differ in {sorted(differing)}.")
        return {key: fields[name] for key, name in self.fields.items()}

    def read(self, values: Values, version: int) -> Any:
        for upgrade in self.upgrades[version - 1 :]:
            values = upgrade(values)
        return self.holds(**{name: values[key] for key, name in self.fields.items()})


@dataclass(frozen=True)
class UserFunction:
    """What is stored of a function among the settings: enough to notice a change, and no code."""

    name: str
    digest: str

    def __call__(self, *_: Any) -> NoReturn:
        raise Error(f"A run folder does not hold your function '{self.name}'. Repeat the call that has it.")


@dataclass(frozen=True)
class UserTarget:
    """What is stored of a target that is code and not a `Problem`: enough to read estimates by name."""

    name: str
    parameters: tuple[Parameter, ...]

    @cached_property
    def space(self) -> Space:
        return Space(self.parameters)


def _box_draper_to_observables(old: Values) -> Values:
    family = old["box_draper"]
    observables = {name: replace(x, family=family or x.family) for name, x in old["observables"].items()}
    return old | {"observables": observables}


_AT_A_POINT = "run problem theta log_likelihood"

SCHEMAS = [
    # Problems
    Schema(
        "description",
        Description,
        "model parameters observables experiments measurements fixed name time_unit notes sources digests "
        "clock_switch references corrections groups population display",
        upgrades=(
            _box_draper_to_observables,
            # Before version 3, time ran during every equilibration, and the stored results rest on that.
            lambda old: old | {"clock_switch": ""},
            lambda old: old | {"references": {}, "groups": {}},
            lambda old: old | {"population": None},
            lambda old: old | {"display": Display()},
            lambda old: old | {"corrections": ()},
        ),
    ),
    Schema(
        "display",
        Display,
        "experiments observables charts datasets",
        upgrades=(lambda old: old | {"datasets": {}},),
    ),
    Schema("chart", Chart, "lines title kind data x_label y_label x_scale y_scale"),
    Schema("line", Line, "series label along x_offset y_offset"),
    Schema("population", Population, "individuals effects correlations"),
    Schema("effect", Effect, "id typical spread logarithmic"),
    Schema("simulated values", Simulated, "formula periods times"),
    Schema(
        "parameter",
        Parameter,
        "id prior nominal log_scale start invented",
        upgrades=(lambda old: old | {"invented": False},),
    ),
    Schema(
        "observable",
        Observable,
        "formula noise transformation family placeholders",
        upgrades=(lambda old: old | {"family": noise.FAMILIES[old["distribution"]]},),
    ),
    Schema("period", Period, "start changes"),
    Schema("normal noise", noise.NormalNoise, ""),
    Schema("laplace noise", noise.LaplaceNoise, ""),
    Schema("student noise", noise.StudentT, "nu"),
    Schema("poisson noise", counts.PoissonNoise, ""),
    Schema("negative binomial noise", counts.NegativeBinomial, ""),
    Schema("binomial noise", counts.Binomial, "trials"),
    Schema("box-draper noise", noise.BoxDraper, "nu s0"),
    Schema("stochastic problem", Stochastic, "problem"),
    Schema("user target", UserTarget, "kind parameters", {"kind": "name"}),
    Schema("uniform prior", priors.Uniform, "lower upper"),
    Schema("log-uniform prior", priors.LogUniform, "lower upper"),
    Schema("normal prior", priors.Normal, "mean sd lower upper"),
    Schema("log-normal prior", priors.LogNormal, "mean sd lower upper"),
    Schema("laplace prior", priors.Laplace, "location scale lower upper"),
    Schema("log-laplace prior", priors.LogLaplace, "location scale lower upper"),
    Schema("log-uniform density prior", priors.LogUniformDensity, "lower upper"),
    Schema("log-normal density prior", priors.LogNormalDensity, "mean sd lower upper"),
    Schema("log-laplace density prior", priors.LogLaplaceDensity, "location scale lower upper"),
    Schema("improper prior", priors.Improper, "lower upper"),
    Schema("log-improper prior", priors.LogImproper, "lower upper"),
    Schema("scipy prior", priors.SciPyPrior, "distribution lower upper"),
    # Results
    _FIT := Schema(
        "fit",
        FitRecord,
        f"{_AT_A_POINT} ends costs good information scores ending folds others",
        {"folds": "residual_curvature"},
        upgrades=(lambda old: old | {"others": ()},),
    ),
    _FIT.extended("population fit", PopulationFitRecord, "effects log_likelihood_error ceilings"),
    _FIT.extended("segmented fit", SegmentedFitRecord, "segments predicted gap growth"),
    _POSTERIOR := Schema(
        "posterior",
        PosteriorRecord,
        "run problem chains log_likelihoods best_theta log_likelihood diagnosis prediction_diagnosis goal "
        "steps history log_evidence log_evidence_error notes doubts",
        {"history": "sample_stats"},
        upgrades=(lambda old: old | {"doubts": ()},),
    ),
    _POSTERIOR.extended("kalman posterior", KalmanRecord, "courses innovations"),
    _POSTERIOR.extended("population posterior", PopulationPosteriorRecord, "effects"),
    Schema("diagnosis", Diagnosis, "rhat ess"),
    Schema("convergence", Convergence, "of rhat ess"),
    Schema(
        "choice",
        ChoiceRecord,
        "run problems evidence estimator tolerances population_evidence notes log_priors mechanisms",
        upgrades=(lambda old: old | {"log_priors": {}, "mechanisms": ()},),
    ),
    Schema(
        "evidence",
        Evidence,
        "log error posterior failed at_most chi_square p_value narrower wider wider_error missed",
        upgrades=(lambda old: old | {"missed": ()},),
    ),
    Schema(
        "profiles",
        ProfilesRecord,
        f"{_AT_A_POINT} level threshold parameter points rises unfinished propped gain combinations misfit "
        "formulas",
        {"propped": "ends_by_bounds"},
        upgrades=(lambda old: old | {"formulas": ()},),
    ),
    Schema(
        "bootstrap",
        BootstrapRecord,
        f"{_AT_A_POINT} refits information misfit others",
        upgrades=(lambda old: old | {"others": ()},),
    ),
    Schema("sensitivity", SensitivityRecord, f"{_AT_A_POINT} slopes predicted"),
    # Version 1 also had a point, which was no estimate but the best of a few draws from the prior.
    Schema("sobol", SobolRecord, "run problem indices failed", upgrades=(dict,)),
    Schema("comparison", ComparisonRecord, "run problems thetas log_likelihoods unconfirmed"),
    Schema("likelihood ratio", LikelihoodRatioRecord, "run problems thetas log_likelihoods simulated"),
    Schema("identifiability", IdentifiabilityRecord, "run problem structure"),
    Schema("structure", Structure, "determined groups flat combinations obstacle"),
    Schema("design", DesignRecord, "run problems about candidates gains picks most notes"),
    Schema(
        "family comparison",
        SurveyRecord,
        "run problems thetas log_likelihoods unconfirmed subspaces criterion odds notes",
    ),
    Schema("subspace", Subspace, "name problem options"),
    Schema("odds", Odds, "models mechanisms"),
    Schema(
        "reduction",
        ReductionRecord,
        f"{_AT_A_POINT} whole whole_theta whole_log_likelihood level cuts limits undetermined",
    ),
    Schema("cut", Cut, "parameter action value log_likelihood followers"),
    # Runs
    Schema(
        "run",
        Run,
        "method seed engine evaluations failures seconds complete warnings start versions folder audited",
        upgrades=(lambda old: old | {"audited": {}},),
    ),
    Schema("plan", Plan, "method seed start origin engines"),
    Schema(
        "checkpoint",
        Checkpoint,
        "plan step state counts seconds versions notes settings",
        upgrades=(lambda old: old | {"settings": {}},),
    ),
    Schema("solver setting", Setting, "engine tightening patience"),
    Schema("user function", UserFunction, "name digest"),
]
