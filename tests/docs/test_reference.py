"""docs/reference.md is made from the code: `python -m tests.docs.test_reference` writes it."""

import dataclasses
import inspect
import re
import typing
from functools import cached_property
from pathlib import Path

import typer

import sbml_infer as si
from sbml_infer.cli import app
from sbml_infer.cli.problem import ProblemSource
from sbml_infer.cli.running import Running

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
# Each section's names. After a class come the members that users need.
SECTIONS = {
    "Models and problems": "Model load from_antimony simulate, Experiment parse, "
    "Problem load log_likelihood predict residuals gradient jacobian fix variants free drop summary save, "
    "Dataset, Stochastic, Family load size mechanisms",
    "Priors and noise": "Uniform, LogUniform, Normal, LogNormal, Laplace, LogLaplace, "
    "StudentT, Binomial, BoxDraper",
    "Runs": "fit, sample, select, load",
    "Analyses": "profile, bootstrap, sensitivity, sobol, compare, likelihood_ratio_test, "
    "identifiability, design, reduce",
    "Methods": "Search, Multistart, Annealing, EvolutionStrategy, CmaEs, MultipleShooting, "
    "FlowMcmc, PopulationMcmc, "
    "Tempering, AdaptiveMetropolis, Convergence, TemperedSmc, AbcSmc, AbcRejection, AbcMcmc, "
    "UnscentedKalman, MixedEffects, HierarchicalMcmc",
    "Results": "Result summary verdict tables to_dict plot report export, "
    "Fit best intervals covariance spectrum optima ensemble repeats predict, "
    "Posterior draws best rhat ess converged predict to_arviz, "
    "SegmentedFit, KalmanPosterior states, "
    "PopulationFit individuals shrinkage predict, PopulationPosterior individuals shrinkage, "
    "Prediction bands derive difference ratio experiments rhat plot failed, "
    "Choice probabilities probability_errors log_evidence log_evidence_errors winner posterior posteriors "
    "inclusion inclusion_errors "
    "bayes_factors sensitivity populations, Profiles intervals curve path, Bootstrap intervals replicates, "
    "Sensitivity derivatives relative, Sobol first_order total, Comparison criteria winner, "
    "LikelihoodRatio statistic p_value, Identifiability structural combinations exact groups, "
    "Design ranking chosen, FamilyComparison criteria winner inclusion family, Reduction steps",
    "Errors": "Error, Unsupported",
}


def row(*cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def first_paragraph(member):
    text = inspect.cleandoc(member.__doc__ or "").split("\n\n")[0]
    return "" if re.match(r"\w+\(.*\)$", text, re.DOTALL) else text  # what dataclasses write for lack of one


def call(member):
    """Its arguments, without types. Users never build results or errors."""
    is_built = isinstance(member, type) and not issubclass(member, si.Result | si.Prediction | Exception)
    if not (is_built or inspect.isfunction(member) or inspect.ismethod(member)):
        return ""
    arguments = [x.replace(annotation=x.empty) for x in inspect.signature(member).parameters.values()]
    if dataclasses.is_dataclass(member):
        made = {x.name: x.default_factory for x in dataclasses.fields(member) if callable(x.default_factory)}
        arguments = [x.replace(default=made[x.name]()) if x.name in made else x for x in arguments]
    return str(inspect.Signature([x for x in arguments if x.name != "self"]))


def python_api():
    for title, entries in SECTIONS.items():
        yield from [f"### {title}", "", "| Name | Meaning |", "|---|---|"]
        for name, *members in map(str.split, entries.split(",")):
            owner = getattr(si, name)
            yield row(f"**`si.{name}{call(owner)}`**", first_paragraph(owner))
            for key in members:
                member = getattr(owner, key)
                described = member.func if isinstance(member, cached_property) else member
                yield row(f"`{name}.{key}{call(member)}`", first_paragraph(described))
        yield ""


def options(function, left_out=()):
    own = {name: x for name, x in inspect.signature(function).parameters.items() if name not in left_out}
    yield from ["| Option | Meaning |", "|---|---|"] * bool(own)
    for name, argument in own.items():
        kind, info = typing.get_args(argument.annotation)
        flags = [x for x in (info.default, *(info.param_decls or ())) if isinstance(x, str)]
        is_option = isinstance(info, typer.models.OptionInfo)
        flag = ", ".join(flags) or (f"--{name.replace('_', '-')}" if is_option else "")
        kinds = typing.get_args(kind) or [kind]
        choices = "|".join(x.value for one in kinds if hasattr(one, "__members__") for x in one)
        value = choices or info.metavar or ("" if bool in kinds else "N" if is_option else name.upper())
        default = argument.default
        is_shown = info.show_default and default not in (None, False, argument.empty)
        note = f" The default is {default}." * is_shown
        yield row(f"`{f'{flag} {value}'.strip()}`", (info.help or "") + note)
    yield ""


def commands():
    groups = {"a problem": ProblemSource, "a run": Running}
    for title, group in groups.items():
        yield from [f"### Options of {title}", "", *options(group)]
    for command in app.registered_commands:
        own = inspect.signature(command.callback).parameters.keys()
        shared = {title: inspect.signature(group).parameters.keys() for title, group in groups.items()}
        shared = {title: names for title, names in shared.items() if names <= own}
        takes = f" It takes the options of {' and of '.join(shared)}." if shared else ""
        yield from [f"### `sbml-infer {command.name}`", "", first_paragraph(command.callback) + takes, ""]
        yield from options(command.callback, {name for names in shared.values() for name in names})


def page():
    return "\n".join(
        [
            "# Reference",
            "",
            "<!-- Written by `python -m tests.docs.test_reference`. -->",
            "",
            "## Python",
            "",
            "These names follow `import sbml_infer as si`. `**options` are those of [a run](runs.md) or of",
            "[an export](export.md#exports), and `**experiment` those of [a table](data.md).",
            "The *cost* is what [a fit](fitting.md) minimises, and a *descent* is one local minimisation.",
            "The [glossary](glossary.md) has the other terms, and `help()` says more.",
            "",
            *python_api(),
            "## Commands",
            "",
            "Results go to standard output, and all else to standard error. A mistake exits with 2.",
            "",
            *commands(),
        ]
    )


def test_every_public_name_is_listed():
    assert {entry.split()[0] for names in SECTIONS.values() for entry in names.split(",")} == set(si.__all__)


def test_the_page_is_that_of_the_code_and_explains_every_entry():
    assert PAGE.read_text(encoding="utf-8") == page()
    assert not re.findall(r"^.*\|  \|$", page(), re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
