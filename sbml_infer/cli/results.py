"""The commands that write files from a run folder."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import sbml_infer as si
from sbml_infer.cli.options import Json
from sbml_infer.cli.running import show


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="Give a run folder.")],
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", help="The file's name ends in .xml, .ant, .yaml, .omex, .csv, .tsv, .xlsx or .nc."
        ),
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
            metavar="NAME", help="For .csv and .tsv, choose estimates (the default), draws or measurements."
        ),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Write the model of this group of --per alone.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a run's calibrated model or estimates, after checking that the file gives the fit."""
    job = si.load(run).exporting(
        path, uncertainty=not no_uncertainty, approximate=approximate, verify=verify, table=table, group=group
    )
    job.write()
    if as_json:
        errors = None if job.verified is None else job.verified.to_dict("records")
        print(json.dumps({"path": str(job.path), "notes": job.warnings, "copasi": errors}, indent=2))
    else:
        lines = [f"Wrote {job.path}, and checked it.", *job.warnings, *job.advice(), *job.verification()]
        print("\n".join(lines))


Format = StrEnum("Format", ["pdf", "svg", "png"])


def report(
    run: Annotated[Path, typer.Argument(help="Give a run folder.", show_default=False)],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Give the page. The default is report.html in the run folder."),
    ] = None,
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each figure as a file in this folder.")
    ] = None,
    format: Annotated[
        Format | None, typer.Option(help="Choose the format of those files. The default is pdf.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a run's result, and write its HTML report."""
    from sbml_infer.report.catalog import plots_of
    from sbml_infer.runs.display import say

    if format and not figures:
        raise si.Error("--format is that of the files that --figures DIR saves. Give both.")
    result = si.load(run)
    say(f"Report: {result.report(out or run / 'report.html')}")
    if figures:
        figures.mkdir(parents=True, exist_ok=True)
        for name in plots_of(result):
            result.plot(name).savefig(figures / f"{name}.{format or 'pdf'}")
        say(f"Figures: {figures}")
    show(result, as_json)
