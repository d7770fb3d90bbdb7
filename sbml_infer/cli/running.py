"""What every command that runs a method shares: its options, its run folder, and the printing of its result."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from sbml_infer.errors import Error


def _option(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="The run", show_default=False, **settings)


Json = Annotated[bool, _option("--json", help="Print the result as JSON.")]
Start = Annotated[Path | None, _option(metavar="DIR", help="Begin from the result in this run folder.")]


@dataclass(frozen=True)
class Running:
    out: Annotated[
        Path | None,
        _option(
            metavar="DIR",
            help="The run folder, from which the same command resumes. Default: named after the problem.",
        ),
    ] = None
    seed: Annotated[int | None, _option(min=0, help="Makes the run repeatable. Default: a fresh one.")] = None
    workers: Annotated[int | None, _option(min=1, help="How many cores to use. Default: all.")] = None
    scheduler: Annotated[
        str | None, _option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    ] = None
    quiet: Annotated[bool, _option("--quiet", help="Show no progress.")] = False
    as_json: Json = False

    def run(
        self, function: Callable[..., Any], subject: Any, start: Any = None, stage: str = "", **options: Any
    ) -> Any:
        """`function(subject, **options)` under these options. A `stage` before the last gets a subfolder."""
        with self._workers() as workers:
            return function(
                subject, start=start, seed=self.seed, workers=workers, progress=not self.quiet, **options
            )

    def show(self, result: Any) -> None:
        show(result, self.as_json)

    @contextmanager
    def _workers(self) -> Iterator[Any]:
        if self.scheduler is not None and self.workers is not None:
            raise Error("--workers counts this machine's cores, and --scheduler uses a cluster's. Give one.")
        yield self.workers


def with_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of `Running`, which it receives as its argument `running`."""
    own = inspect.signature(command, eval_str=True).parameters
    shared = inspect.signature(Running).parameters

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        command(running=Running(**{name: given.pop(name) for name in shared}), **given)

    kept = [p for p in own.values() if p.name != "running"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*kept, *shared.values())]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result.summary())
