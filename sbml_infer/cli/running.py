"""What every command that runs a method shares: options, a run folder, and the printing of its result."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import sbml_infer as si
from sbml_infer.cli.options import Json, option
from sbml_infer.errors import Error

_FLAGS = {"noise": "simulate-noise", "sensitivity": "no-sensitivity"}  # where they differ from the setting
_option = partial(option, "The run")

Start = Annotated[Path | None, _option("Begin from the result in this run folder.", metavar="DIR")]


@dataclass(frozen=True)
class Running:
    out: Annotated[
        Path | None,
        _option(
            "Give the run folder, from which the same command resumes. By default it is named after "
            "the problem.",
            metavar="DIR",
        ),
    ] = None
    seed: Annotated[int | None, _option("Make the run repeatable. The default is a fresh one.", min=0)] = None
    workers: Annotated[int | None, _option("Say how many cores to use. The default is all.", min=1)] = None
    scheduler: Annotated[
        str | None, _option("Run on the Dask cluster with this scheduler.", metavar="ADDRESS")
    ] = None
    time_limit: Annotated[
        float | None,
        _option("Stop after this long, with the result so far. Repeat to go on.", metavar="SECONDS"),
    ] = None
    quiet: Annotated[bool, _option("Show no progress.", "--quiet")] = False
    as_json: Json = False

    def __post_init__(self) -> None:
        if not (self.time_limit is None or self.time_limit > 0):
            raise Error("--time-limit takes a number of seconds, above 0.")

    @cached_property
    def _began(self) -> float:
        """All runs of a command share its time limit."""
        return time.monotonic()

    def run(self, function: Callable[..., Any], *subjects: Any, subfolder: str = "", **options: Any) -> Any:
        """`function(*subjects, **options)` under these options. A run before the last gets a `subfolder`.

        If the run is stopped, this prints what it has, and exits.
        """
        from sbml_infer.formats.runs.folder import Numbered

        out = self.out / subfolder if self.out else Numbered(Path(_folder_name(function, subjects)))
        if self.time_limit is not None:
            options["time_limit"] = max(self.time_limit + self._began - time.monotonic(), 1e-9)
        with self._workers() as workers:
            try:
                result = function(
                    *subjects, seed=self.seed, out=out, workers=workers, progress=not self.quiet, **options
                )
            except (KeyboardInterrupt, SystemExit) as stop:
                if (result := getattr(stop, "result", None)) is not None:
                    self.show(result)
                raise SystemExit(getattr(stop, "code", 130)) from None
        if subfolder and not result.run.complete:  # the next run must not build on half of this one
            self.show(result)
            raise SystemExit(0)
        return result

    def show(self, result: "si.Result") -> None:
        show(result, self.as_json)

    @contextmanager
    def _workers(self) -> Iterator[Any]:
        if not self.scheduler:
            yield self.workers
            return
        if self.workers is not None:
            raise Error("--workers counts this machine's cores, and --scheduler uses a cluster's. Give one.")
        try:
            from distributed import Client
        except ImportError:
            raise Error("--scheduler needs Dask. Install it with: pip install distributed") from None
        try:
            client = Client(self.scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Error(f"Cannot reach a Dask scheduler at {self.scheduler}: {error}") from None
        with client:
            yield client


def configured(method: StrEnum, **options: Any) -> Any:
    """`method` is named after its class. An option that is None was not given."""
    kind = getattr(si, method.name)
    settings = {name: value for name, value in options.items() if value is not None}
    for name in sorted(settings.keys() - {field.name for field in fields(kind)}):
        flag = _FLAGS.get(name, name.replace("_", "-"))
        raise Error(
            f"--{flag} does not apply to --method {method}. Leave it out, or choose another --method."
        )
    return kind(**settings)


def show(result: "si.Result", as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result.summary())


def _folder_name(function: Callable[..., Any], subjects: tuple[Any, ...]) -> str:
    """The subjects are problems, rivals by name, a family, or results."""
    names = [function.__name__]
    for subject in subjects:
        own: Any = subject.calibration().problem if isinstance(subject, si.Result) else subject
        own = own.problems if isinstance(own, si.Family) else own
        names += own if isinstance(own, Mapping) else [own.description.name]
    return re.sub(r"[^\w-]+", "_", "-".join(names))[:60]
