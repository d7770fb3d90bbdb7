"""`sbml-infer demo`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sbml_infer.errors import Error

Study = StrEnum("Study", ["jakstat", "erbb1"])


def demo(
    study: Annotated[
        Study, typer.Argument(help="Run the study of model choice (jakstat), or uncertainty (erbb1).")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Say where the results go. The default is demo-STUDY.")
    ] = None,
    engine: Annotated[str, typer.Option(metavar="NAME", help="Choose auto, roadrunner or batch.")] = "auto",
    seed: Annotated[int | None, typer.Option(min=0, help="Make the study repeatable.")] = None,
    particles: Annotated[
        int | None,
        typer.Option(
            help="Use so many particles for each model of jakstat. The default is 4,000, or 100 on "
            "RoadRunner."
        ),
    ] = None,
    full: Annotated[
        bool, typer.Option("--full", help="For erbb1, run the paper's 3 chains of 900,000 steps.")
    ] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Repeat one of the two published studies."""
    if full if study == Study.jakstat else particles is not None:
        raise Error(f"{'--full' if study == Study.jakstat else '--particles'} does not apply to {study}.")
    out = out or Path(f"demo-{study}")
    if study == Study.jakstat:
        from sbml_infer.studies import jakstat

        print(jakstat.run(out, engine, seed, not quiet, particles))
    else:
        from sbml_infer.studies import erbb1

        print(erbb1.run(out, engine, seed, not quiet, full))
