"""The arguments that name a problem, written once for every command that takes one."""

import functools
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli import spelling
from sbml_infer.cli.options import Atol, Repeated, Rtol, number, number_or_text, option, pairs
from sbml_infer.errors import Error

_PETAB = (".yaml", ".yml")
_TABLES = (".csv", ".tsv", ".tab", ".dat", ".gdat", ".cdat", ".exp", ".dta", ".xlsx", ".xlsm", ".xls", ".ods")

# The options that `TABLE:` in front confines to one of several tables.
_BY_TABLE = [
    "observe",
    "set",
    "per",
    "scale_per",
    "offset_per",
    "equilibrate",
    "input",
    "experiment",
    "dose",
    "individuals",
    "noise",
    "limit",
    "relative_to",
    "time",
    "ignore",
    "missing",
]
_FLAGS = {
    "priors": "estimate",
    "inputs": "input",
    "limits": "limit",
    "experiments": "experiment",
    "doses": "dose",
}


def _option(panel: str, metavar: str, text: str) -> Any:
    return option(panel, text, metavar=metavar)


_experiment = functools.partial(_option, "The experiment (for a model and a table)")
_reading = functools.partial(_option, "Reading the table")
_solver = functools.partial(_option, "The solver")


@dataclass(frozen=True)
class ProblemSource:
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILES...",
            help="Give a PEtab YAML file, a run folder, or a model and tables. 'NAME:' before an option's "
            "value confines it to the table or sheet of that name.",
        ),
    ]
    estimate: Annotated[
        Repeated,
        _experiment(
            "ID[=PRIOR]",
            "Give an id or a pattern such as 'k*', alone (100-fold around the model's value), with a "
            "range (Km=0.1:100) or with a distribution (tau=uniform:0:20, k=normal:1:0.2).",
        ),
    ] = None
    observe: Annotated[Repeated, _experiment("NAME=FORMULA", "Say what a column measures.")] = None
    set: Annotated[Repeated, _experiment("ID=COLUMN", "Set an id from a column, or to a number.")] = None
    per: Annotated[Repeated, _experiment("ID=COLUMN", "Estimate an id for each label in the column.")] = None
    scale_per: Annotated[
        Repeated,
        _experiment(
            "[NAME=]COLUMN",
            "Estimate a factor for each observable and each label in the column, or 'observable'.",
        ),
    ] = None
    offset_per: Annotated[Repeated, _experiment("[NAME=]COLUMN", "Likewise, estimate a background.")] = None
    relative_to: Annotated[
        Repeated,
        _experiment(
            "[NAME=]WHAT", "Say what the data were divided by: max, a time, or a control such as y=dose=0."
        ),
    ] = None
    limit: Annotated[
        Repeated,
        _experiment(
            "[NAME=]LOW[:HIGH]",
            "Give detection limits, as numbers or columns, for cells such as BLQ and n.d.",
        ),
    ] = None
    equilibrate: Annotated[
        Repeated,
        _experiment("ID[=NUMBER]", "Before time 0, run to steady state with the stimulus at this value."),
    ] = None
    input: Annotated[
        Repeated, _experiment("ID=COLUMN", "Make an id follow a measured course, from a column or a file.")
    ] = None
    experiment: Annotated[
        Repeated,
        _experiment(
            "COLUMN=LABEL[:CHANGES]",
            "Say what a label in a column means, as in 'genotype=KO: k=0' and 'genotype=WT'. Changes "
            "are written as for `simulate`.",
        ),
    ] = None
    dose: Annotated[
        Repeated,
        _experiment(
            "ID=COLUMN", "Add a column's amounts to a species, with NONMEM's EVID, RATE, II and ADDL."
        ),
    ] = None
    individuals: Annotated[
        Repeated, _experiment("COLUMN", "Give the column that tells individuals apart.")
    ] = None
    vary: Annotated[Repeated, _experiment("ID", "Give an id that differs between the individuals.")] = None
    correlated: Annotated[
        Repeated, _experiment("ID", "Name one of the ids in --vary that vary together.")
    ] = None
    noise: Annotated[
        Repeated,
        _experiment(
            "[NAME=]KIND",
            "Choose normal (the default), lognormal, proportional, combined, laplace, loglaplace, "
            "student[:NU], box-draper, poisson, negative-binomial or binomial:TRIALS.",
        ),
    ] = None
    drop: Annotated[Repeated, _experiment("NAME", "Leave out an observable, an experiment or a series.")] = (
        None
    )
    time: Annotated[
        Repeated, _reading("COLUMN", "Give the column of times, or the one time of all rows.")
    ] = None
    time_unit: Annotated[str | None, _reading("UNIT", "Give the model's unit of time: s, min, h or d.")] = (
        None
    )
    ignore: Annotated[Repeated, _reading("COLUMN", "Give a column or an observable to leave out.")] = None
    missing: Annotated[Repeated, _reading("TEXT", "Give a cell that stands for no value, such as n.d.")] = (
        None
    )
    sheet: Annotated[Repeated, _reading("NAME", "Give the sheet of the workbook. Repeat it for several.")] = (
        None
    )
    decimal: Annotated[str | None, _reading("MARK", "Give the decimal mark, '.' or ','.")] = None
    engine: Annotated[str, _solver("NAME", "Choose auto (the default), roadrunner or batch.")] = "auto"
    rtol: Rtol = None
    atol: Atol = None

    def load(self, announce: bool = True) -> "si.Problem":
        """The one problem. `announce` prints what was understood to standard error."""
        if len(subjects := self._subjects()) > 1:
            raise Error(
                f"Give one PEtab file, or one model and its tables, not {', '.join(map(str, self.files))}."
            )
        return self._problem(*subjects[0], self.table_options(), announce)

    def load_each(self) -> dict[str, "si.Problem"]:
        """A problem for each PEtab file or model, named after its file or, where those repeat, its path."""
        subjects = self._subjects()
        names = [path.stem for path, _ in subjects]
        if len({*names}) < len(names):
            names = [str(path) for path, _ in subjects]
        if len({*names}) < len(names):
            raise Error("A file is given twice. Name each problem once.")
        options = [self.table_options() for _ in subjects]
        if "priors" in options[0] and subjects[0][1]:
            _leave_to_owners([own["priors"] for own in options], [path for path, _ in subjects])
        return {
            name: self._problem(*subject, own, True)
            for name, subject, own in zip(names, subjects, options, strict=True)
        }

    def start(self, given: Path | None) -> "si.Result | None":
        """The result in the folder `given` with --start, or else in the one that stands for the problem."""
        if given:
            return self._result(given)
        folder = self.files[0]
        return self._result(folder) if folder.is_dir() and self._result(folder).calibration_if_any() else None

    @functools.cached_property
    def _result(self) -> Callable[[Path], "si.Result"]:
        """Loading may have to finish a checkpoint, so each folder is loaded once."""
        return functools.cache(si.load)

    @property
    def has_individuals(self) -> bool:
        from sbml_infer.methods.target import has_individuals

        is_run = self.files[0].is_dir()
        return bool(self.vary) or (
            is_run and any(map(has_individuals, self._result(self.files[0]).targets().values()))
        )

    @property
    def is_model_alone(self) -> bool:
        first, *others = self.files
        return not (others or first.is_dir() or first.suffix.lower() in _PETAB + _TABLES)

    def _subjects(self) -> list[tuple[Path, list[Path]]]:
        for path in (path for path in self.files if not (path.suffix or path.exists())):
            raise Error(f"There is no file or folder {path}.")
        if all(path.is_dir() or path.suffix.lower() in _PETAB for path in self.files):
            return [(path, []) for path in self.files]
        tables = [path for path in self.files if path.suffix.lower() in _TABLES] or self.files[1:][-1:]
        models = [path for path in self.files if path not in tables]
        if not tables or not models or any(path.suffix.lower() in _PETAB for path in self.files):
            raise Error(
                "A problem is a PEtab YAML file, or a model followed by one table of measurements or more."
            )
        return [(path, tables) for path in models]

    def _problem(
        self, path: Path, tables: list[Path], options: dict[str, Any], announce: bool
    ) -> "si.Problem":
        from sbml_infer.problem.overview import overview_text, problem_overview

        solver: dict[str, Any] = {"engine": self.engine, "rtol": self.rtol, "atol": self.atol}
        if tables:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # the overview says all
                problem = si.Problem(path, self._datasets(), **options, **solver)
        else:
            problem = self._revised(path, options, solver)
        if self.drop:
            problem = problem.drop(self.drop)
        if announce:
            overview = overview_text(problem_overview(problem.description), most_rows=20)
            print(overview, end="\n\n", file=sys.stderr)
        return problem

    def _revised(self, path: Path, options: dict[str, Any], solver: dict[str, Any]) -> "si.Problem":
        """The problem of a PEtab file or a run folder, with other parameters fixed or estimated."""
        priors, values = options.pop("priors", None), options.pop("set", None)
        is_run = path.is_dir()
        refused = [name for name in options if name != "noise" or is_run] + ["sheet"] * bool(self.sheet)
        for name in refused:
            flag = _FLAGS.get(name, name.replace("_", "-"))
            raise Error(f"--{flag} is for a model and a table. {path.name} states all that itself.")
        for name in sorted({*(priors or ())} & {*(values or ())}):
            raise Error(f"'{name}' is given to both --set and --estimate. Keep one.")
        problem = (
            _stored(self._result(path), solver) if is_run else si.Problem.load(path, **options, **solver)
        )
        problem = problem.fix(values) if values else problem
        return problem.free(priors) if priors else problem

    def _tables(self) -> dict[str, Any]:
        from sbml_infer.formats.tables.options import datasets

        tables = [] if self.is_model_alone else self._subjects()[0][1]
        return datasets(tables, self.sheet or ()) if tables else {}

    def _datasets(self) -> dict[str, Any]:
        """Each table with the options that are confined to it."""
        return {
            name: type(table)(table.data, **table.options, **self._confined(name)._options())
            for name, table in self._tables().items()
        }

    def _confined(self, name: str | None) -> "ProblemSource":
        """With the options of that table alone, or else with those that name no table."""
        tables = self._tables()
        own: dict[str, Any] = dict.fromkeys(
            ["estimate", "vary", "correlated", "time_unit", "decimal"] if name else []
        )
        for key in _BY_TABLE:
            own[key] = []
            for text in getattr(self, key) or ():
                table, is_split, rest = text.partition(":")
                owner = table if is_split and len(tables) > 1 and table in tables else None
                own[key] += [rest if owner else text] * (owner == name)
        return replace(self, **own)

    def table_options(self) -> dict[str, Any]:
        """The options that were given for all tables, as `Problem` takes them."""
        return self._confined(None)._options()

    def _options(self) -> dict[str, Any]:
        if len(times := self.time or []) > 1:
            raise Error("--time is given twice. For one of several tables, write TABLE:COLUMN.")
        options = {
            "priors": {
                name: spelling.prior(name, text)
                for name, text in pairs(self.estimate, "--estimate", True).items()
            },
            "observe": pairs(self.observe, "--observe"),
            "set": {name: number_or_text(text) for name, text in pairs(self.set, "--set").items()},
            "per": spelling.lists(self.per, "--per"),
            "scale_per": spelling.columns(self.scale_per, "--scale-per"),
            "offset_per": spelling.columns(self.offset_per, "--offset-per"),
            "equilibrate": {
                name: number(text, f"--equilibrate {name}") if text else None
                for name, text in pairs(self.equilibrate, "--equilibrate", True).items()
            },
            "inputs": pairs(self.input, "--input"),
            "experiments": spelling.experiments(self.experiment),
            "doses": pairs(self.dose, "--dose"),
            "individuals": self.individuals,
            "vary": self.vary,
            "correlated": self.correlated,
            "noise": spelling.for_all_or_each(self.noise, "--noise", spelling.noise),
            "limits": spelling.for_all_or_each(self.limit, "--limit", spelling.limits),
            "relative_to": spelling.for_all_or_each(self.relative_to, "--relative-to", spelling.reference),
            "time": times and number_or_text(times[0]),
            "time_unit": self.time_unit,
            "ignore": self.ignore,
            "missing": self.missing,
            "decimal": self.decimal,
        }
        return {name: value for name, value in options.items() if value or value == 0}


def _stored(result: "si.Result", solver: dict[str, Any]) -> "si.Problem":
    """A run's problem, or that of its winner, with its solver settings unless others are given."""
    from sbml_infer.methods.target import problem_of

    targets = list(result.targets().values())
    is_plain = len(targets) == 1 and not result.calibration_if_any()
    problem = problem_of(targets[0] if is_plain else result.calibration().problem)
    if not isinstance(problem, si.Problem):
        raise Error("That run's target is code, which its folder does not hold. Give a model and a table.")
    is_default = solver == {"engine": "auto", "rtol": None, "atol": None}
    return problem if is_default else si.Problem.from_description(problem.description, **solver)


def _leave_to_owners(priors: list[dict[str, Any]], paths: list[Path]) -> None:
    """Rival models differ in their parameters, so an --estimate applies to those that have its ids."""
    from sbml_infer.formats.tables.estimates import names_any

    models = [si.Model.load(path) for path in paths]
    for name in list(priors[0]):
        has_it = [names_any(model, name) for model in models]
        for own, is_owner in zip(priors, has_it, strict=True):
            if any(has_it) and not is_owner:
                del own[name]
