"""Published models at draws from their default priors: the default settings against far tighter ones."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import sbml_infer as si
from conformance.biomodels import TIMES, outputs
from conformance.cases import RIGHT, Case, Verdict, Verdicts, judge
from conformance.differential import AGREEMENT, ENGINES
from conformance.published import problem_file
from conformance.reference import LEAST_OF_SIZE, LEAST_OF_UNIT

DRAWS, LARGE = 2, 30  # a model with more states gets one draw
# Engines with rtol and atol. They are tried in turn, until two agree within CONVERGED of each range.
TIGHT = (
    ("roadrunner", 1e-10, 1e-20),
    ("roadrunner", 1e-12, 1e-30),
    ("batch", 1e-9, 1e-25),
    ("batch", 1e-11, 1e-40),
)
# The first two could both lose a very deep trough, so these slower ones have the last word on a fault.
DEEP = (("roadrunner", 1e-11, 1e-100), ("batch", 1e-9, 1e-250), ("batch", 1e-11, 1e-150))
CONVERGED = 1e-3
LONG = np.linspace(0, 101.37, 41)
THOROUGH = ("BIOMD0000000858", "BIOMD0000001024")  # right as published, but easily wrong elsewhere
THOROUGH_DRAWS = 100
TOO_SLOW = ("Chen_MSB2009", "BIOMD0000000588")  # their tight solutions take minutes


class Subject:
    """Values at the default settings and at tight ones, as series that are labelled by what they measure."""

    def __init__(self, problem: Callable[..., si.Problem]) -> None:
        """`problem` takes an engine and, for a tight solution, both tolerances."""
        self.problem = cache(problem)
        self._labels: dict[tuple, pd.MultiIndex] = {}

    def solve(self, theta: np.ndarray, *settings: str | float) -> pd.Series:
        problem = self.problem(*settings)
        if settings not in self._labels:
            rows = problem.description.measurements[["observable", "time"]]
            repeats = rows.groupby(["observable", "time"]).cumcount()
            self._labels[settings] = pd.MultiIndex.from_frame(rows.assign(repeat=repeats))
        return pd.Series(problem.predict(theta), self._labels[settings])

    def least_range(self, sizes: pd.Series) -> pd.Series | float:
        """A species this far below the largest is rounding noise."""
        return LEAST_OF_UNIT * sizes.max()

    def ranges(self, values: pd.Series) -> pd.Series:
        finite = values.where(np.isfinite(values)).groupby("observable")
        sizes = np.maximum(finite.max().abs(), finite.min().abs())
        ranges = np.maximum(finite.max() - finite.min(), LEAST_OF_SIZE * sizes)
        return np.maximum(ranges, self.least_range(sizes)).fillna(0)

    def fault(self, found: pd.Series, expected: pd.Series, share: float) -> str | None:
        if found.isna().all():
            return "it failed, though the model has a solution"
        ranges = self.ranges(expected)[found.index.get_level_values("observable")].to_numpy()
        expected = expected[found.index]
        if (close := np.isclose(found, expected, 0, share * ranges, equal_nan=True)).all():
            return None
        with np.errstate(all="ignore"):
            worst = np.where(close, 0, np.abs(found - expected) / ranges).argmax()
        name, when, _ = found.index[worst]
        return (
            f"{name} at {when:g} is {found.iloc[worst]:.6g}, not {expected.iloc[worst]:.6g}, "
            f"with a range of {ranges[worst]:.3g}"
        )

    def converged(self, theta: np.ndarray, candidates: tuple = TIGHT) -> pd.Series | None:
        earlier: list[pd.Series] = []
        for settings in candidates:
            try:
                values = self.solve(theta, *settings)
            except si.Unsupported:
                continue
            if np.isfinite(values).any():
                if any(not self.fault(other, values, CONVERGED) for other in earlier):
                    return values
                earlier.append(values)
        return None

    def fault_as_published(self, engine: str) -> str | None:
        theta = self.problem(engine).nominal
        if (expected := self.converged(theta)) is None:
            return "no two tight solutions agree"
        return self.fault(self.solve(theta, engine), expected, AGREEMENT)

    def compare(self, draws: int) -> Verdicts:
        """An engine is right if it is right at each draw that has a converged solution."""
        undecided = Verdict("undecided", "no two tight solutions agree at any draw")
        verdicts = dict.fromkeys(ENGINES, undecided)
        points = self.problem("auto").space.draw_prior(np.random.default_rng(1), draws)
        for draw, theta in enumerate(points):
            if (expected := self.converged(theta)) is not None:
                for engine in (engine for engine in ENGINES if verdicts[engine].kind != "wrong"):
                    found = self.solve(theta, engine)
                    fault = self.fault(found, expected, AGREEMENT)
                    if fault and (deeper := self.converged(theta, DEEP)) is not None:
                        fault = self.fault(found, deeper, AGREEMENT)
                    verdicts[engine] = Verdict("wrong", f"at draw {draw}, {fault}") if fault else RIGHT
        return verdicts


class BioModel(Subject):
    """By default every species is measured, and every constant that is not 0 is estimated."""

    def __init__(self, path: Path, times: np.ndarray, measured: str = "", estimated: str = "*") -> None:
        model = si.Model.load(path)
        # Only the tight solutions stop early on as well, so that a range includes a brief first peak.
        finer = np.union1d(times, times[-1] * np.geomspace(1e-9, 0.1, 17))
        observe = {f"{name}_measured": name for name in ([measured] if measured else outputs(model))}

        def problem(engine: str, rtol: float | None = None, atol: float | None = None) -> si.Problem:
            columns = {name + sd: 1.0 for name in observe for sd in ("", "_sd")}
            table = pd.DataFrame({"time": finer if rtol else times} | columns)
            with warnings.catch_warnings(action="ignore"):
                return si.Problem(
                    model, table, [estimated], observe=observe, engine=engine, rtol=rtol, atol=atol
                )

        super().__init__(problem)


class Benchmark(Subject):
    def __init__(self, folder: Path) -> None:
        with warnings.catch_warnings(action="ignore"):
            description = si.Problem.load(problem_file(folder)).description
        super().__init__(partial(si.Problem.from_description, description))
        self.data_sizes = (
            description.measurements.value.abs().groupby(description.measurements.observable).max()
        )

    def least_range(self, sizes: pd.Series) -> pd.Series:
        """The states' peaks are not measured, so the data say what is too small to tell from 0."""
        return LEAST_OF_SIZE * self.data_sizes


def cases(corpora: Path) -> list[Case]:
    folders = {x.parent for name in ("benchmarks", "hard") for x in corpora.glob(f"petab-{name}/*/*.yaml")}
    paths = [x for name in ("biomodels", "biomodels-hard") for x in corpora.glob(f"{name}/*.xml")]
    named = {
        "BIOMD0000000457": check_trace_species,
        "BIOMD0000000841": partial(check_batch_is_chosen, partial(BioModel, times=LONG, estimated="alpha_C")),
        "Crauste_CellSystems2017": partial(check_batch_is_chosen, Benchmark),
        **dict.fromkeys(THOROUGH, check_thoroughly),
    }
    return [
        *(Case("hard", x.stem, named[x.stem], x) for x in sorted([*folders, *paths]) if x.stem in named),
        *(
            Case("prior-benchmarks", x.name, partial(check, Benchmark), x)
            for x in sorted(folders)
            if x.name not in TOO_SLOW
        ),
        *(
            Case("prior-biomodels", x.stem, partial(check, partial(BioModel, times=TIMES)), x)
            for x in sorted(paths)
            if x.stem not in TOO_SLOW
        ),
    ]


def check(load: Callable[[Path], Subject], path: Path) -> Verdicts:
    try:
        (subject := load(path)).problem("auto").predict(subject.problem("auto").nominal)
    except si.Error as refusal:
        return dict.fromkeys(ENGINES, Verdict("refused", str(refusal)))
    return subject.compare(DRAWS if len(subject.problem("auto").model.equations.evolving) <= LARGE else 1)


def check_thoroughly(path: Path) -> Verdicts:
    verdicts = BioModel(path, LONG).compare(THOROUGH_DRAWS)
    return {f"{THOROUGH_DRAWS} draws, {engine}": verdict for engine, verdict in verdicts.items()}


def check_batch_is_chosen(load: Callable[[Path], Subject], path: Path) -> Verdicts:
    def attempt() -> str | None:
        subject = load(path)
        if (engine := subject.problem("auto").engine).name != "batch":
            return f"the engine is {engine.name}, because {engine.reason}"
        return subject.fault_as_published("batch")

    return {"the batch engine is chosen and right": judge(attempt)}


def check_trace_species(path: Path) -> Verdicts:
    """It is measured alone, and is so small that a wrong engine could pass for one that agrees."""

    def attempt() -> str | None:
        subject = BioModel(path, LONG, "species_152", "parameter_6")
        last = subject.solve(subject.problem("auto").nominal, "auto").iloc[-1]
        if not np.isclose(last, 3.03e-11, AGREEMENT, 0):
            return f"species_152 ends at {last:.3g}, not 3.03e-11"
        return subject.fault_as_published("auto")

    return {"a trace species under auto": judge(attempt)}
