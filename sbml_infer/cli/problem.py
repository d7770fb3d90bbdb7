"""The arguments that name a problem, written once for every command that takes one."""

import functools
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import sbml_infer as si
from sbml_infer.cli.options import Atol, Repeated, Rtol, number, number_or_text, option, pairs
from sbml_infer.errors import Error

_PETAB = (".yaml", ".yml")
_TABLES = (".csv", ".tsv", ".tab", ".dat", ".gdat", ".cdat", ".exp", ".dta", ".xlsx", ".xlsm", ".xls", ".ods")


def _option(panel: str, metavar: str, text: str) -> Any:
    return option(panel, text, metavar=metavar)


_experiment = functools.partial(_option, "The experiment (for a model and a table)")
_reading = functools.partial(_option, "Reading the table")
_solver = functools.partial(_option, "The solver")


@dataclass(frozen=True)
class ProblemSource:
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILES...", help="A PEtab YAML file, a model and a table, or a run folder."),
    ]
    estimate: Annotated[
        Repeated,
        _experiment(
            "ID[=PRIOR]",
            "An id or a pattern such as 'k*', alone (100-fold around the model's value), with a range "
            "(Km=0.1:100) or with a distribution (tau=uniform:0:20, k=normal:1:0.2).",
        ),
    ] = None
    observe: Annotated[Repeated, _experiment("NAME=FORMULA", "What a column measures.")] = None
    set: Annotated[Repeated, _experiment("ID=COLUMN", "Set an id from a column, or to a number.")] = None
    scale_per: Annotated[
        Repeated,
        _experiment(
            "COLUMN", "Estimate a factor for each observable and each label in the column, or 'observable'."
        ),
    ] = None
    equilibrate: Annotated[
        Repeated,
        _experiment("ID[=NUMBER]", "Before time 0, run to steady state with the stimulus at this value."),
    ] = None
    input: Annotated[
        Repeated, _experiment("ID=COLUMN", "Make an id follow a measured course, from a column or a file.")
    ] = None
    noise: Annotated[
        Repeated,
        _experiment("[NAME=]KIND", "normal (the default), lognormal, laplace, loglaplace or box-draper."),
    ] = None
    time: Annotated[str | None, _reading("COLUMN", "The column of times, or the one time of all rows.")] = (
        None
    )
    time_unit: Annotated[str | None, _reading("UNIT", "The model's unit of time: s, min, h or d.")] = None
    ignore: Annotated[Repeated, _reading("COLUMN", "A column or an observable to leave out.")] = None
    missing: Annotated[Repeated, _reading("TEXT", "A cell that stands for no value, such as n.d.")] = None
    sheet: Annotated[str | None, _reading("NAME", "The sheet of the workbook.")] = None
    decimal: Annotated[str | None, _reading("MARK", "The decimal mark, '.' or ','.")] = None
    engine: Annotated[str, _solver("NAME", "auto (the default), roadrunner or batch.")] = "auto"
    rtol: Rtol = None
    atol: Atol = None

    def load(self, announce: bool = True) -> "si.Problem":
        """The one problem. `announce` prints what was understood to standard error."""
        if len(subjects := self._subjects()) > 1:
            raise Error(
                f"Give one PEtab file, or one model and one table, not {', '.join(map(str, self.files))}."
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
    def is_model_alone(self) -> bool:
        first, *others = self.files
        return not (others or first.is_dir() or first.suffix.lower() in _PETAB + _TABLES)

    def _subjects(self) -> list[tuple[Path, Path | None]]:
        if all(path.is_dir() or path.suffix.lower() in _PETAB for path in self.files):
            return [(path, None) for path in self.files]
        tables = [path for path in self.files if path.suffix.lower() in _TABLES] or self.files[1:][-1:]
        models = [path for path in self.files if path not in tables]
        if len(tables) != 1 or not models or any(path.suffix.lower() in _PETAB for path in self.files):
            raise Error("A problem is a PEtab YAML file, or a model followed by one table of measurements.")
        return [(path, tables[0]) for path in models]

    def _problem(
        self, path: Path, table: Path | None, options: dict[str, Any], announce: bool
    ) -> "si.Problem":
        from sbml_infer.problem.overview import overview_text, problem_overview

        solver: dict[str, Any] = {"engine": self.engine, "rtol": self.rtol, "atol": self.atol}
        if table:
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # the overview says all
                problem = si.Problem(path, table, **options, **solver)
        elif misplaced := [name for name in options if name != "noise" or path.is_dir()]:
            flag = {"priors": "estimate", "inputs": "input"}.get(misplaced[0], misplaced[0].replace("_", "-"))
            raise Error(f"--{flag} is for a model and a table. {path.name} states all that itself.")
        elif path.is_dir():
            problem = _stored(self._result(path), solver)
        else:
            problem = si.Problem.load(path, **options, **solver)
        if announce:
            overview = overview_text(problem_overview(problem.description), most_rows=20)
            print(overview, end="\n\n", file=sys.stderr)
        return problem

    def table_options(self) -> dict[str, Any]:
        """The options that were given, as `Problem` takes them."""
        noise = pairs([text for text in self.noise or () if "=" in text], "--noise")
        if len(overall := [text for text in self.noise or () if "=" not in text]) + bool(noise) > 1:
            raise Error("Give --noise once for all observables, or as NAME=KIND for each that is not normal.")
        options = {
            "priors": {
                name: _prior(name, text) for name, text in pairs(self.estimate, "--estimate", True).items()
            },
            "observe": pairs(self.observe, "--observe"),
            "set": {name: number_or_text(text) for name, text in pairs(self.set, "--set").items()},
            "scale_per": self.scale_per,
            "equilibrate": {
                name: number(text, f"--equilibrate {name}") if text else None
                for name, text in pairs(self.equilibrate, "--equilibrate", True).items()
            },
            "inputs": pairs(self.input, "--input"),
            "noise": overall[0] if overall else noise,
            "time": self.time and number_or_text(self.time),
            "time_unit": self.time_unit,
            "ignore": self.ignore,
            "missing": self.missing,
            "sheet": self.sheet,
            "decimal": self.decimal,
        }
        return {name: value for name, value in options.items() if value or value == 0}


def _stored(result: "si.Result", solver: dict[str, Any]) -> "si.Problem":
    """A run's problem, or that of its winner, with its solver settings unless others are given."""
    from sbml_infer.methods.target import problem_of

    targets = list(result.targets().values())
    problem = problem_of(targets[0] if len(targets) == 1 else result.calibration().problem)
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


def _prior(name: str, text: str) -> Any:
    from sbml_infer.problem.priors import named_prior

    if not text:
        return None
    family, *parts = text.split(":")
    where = f"--estimate {name}={text}"
    if isinstance(number_or_text(family), float) or not family[:1].isalpha():
        if len(parts) != 1:
            raise Error(f"{where}: write a range as LOW:HIGH. To fix a value, use --set.")
        return number(family, where), number(parts[0], where)
    arguments = [number(part, where) for part in parts]
    try:
        return named_prior(family.lower().replace("-", ""), arguments)
    except Error as error:
        raise Error(f"{where}: {error} Write it like normal:1:0.2.") from None
