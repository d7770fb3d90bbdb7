"""`sbml-infer export`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from sbml_infer.cli.options import Json


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", help="Ends in .xml, .ant, .yaml, .omex, .csv, .tsv, .xlsx or .nc."),
    ],
    no_uncertainty: Annotated[
        bool, typer.Option("--no-uncertainty", help="Leave out each estimate's spread and prior.")
    ] = False,
    approximate: Annotated[
        float | None,
        typer.Option(metavar="ERROR", help="Replace delays by ODEs, to this share of each curve's peak."),
    ] = None,
    verify: Annotated[
        str | None, typer.Option(metavar="copasi", help="Also reproduce the curves in COPASI.")
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="For .csv and .tsv: estimates (the default), draws or measurements."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a run's calibrated model or estimates, after checking that the file gives the fit."""
    from sbml_infer import load

    job = load(run).exporting(
        path, uncertainty=not no_uncertainty, approximate=approximate, verify=verify, table=table
    )
    job.write()
    if as_json:
        errors = None if job.verified is None else job.verified.to_dict("records")
        print(json.dumps({"path": str(job.path), "notes": job.warnings, "copasi": errors}, indent=2))
    else:
        print(
            "\n".join(
                [f"Wrote {job.path}, and checked it.", *job.warnings, *job.advice(), *job.verification()]
            )
        )
