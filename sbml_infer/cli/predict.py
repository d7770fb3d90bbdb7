"""`sbml-infer predict`."""

from pathlib import Path
from typing import Annotated

import typer

import sbml_infer as si
from sbml_infer.cli.courses import (
    Destination,
    Outputs,
    Times,
    Values,
    given_times,
    given_values,
    require_destination,
    write,
)
from sbml_infer.cli.options import Json, option
from sbml_infer.errors import Error


def predict(
    run: Annotated[Path, typer.Argument(help="The run folder of `sample` or `select`.", show_default=False)],
    output: Outputs = None,
    times: Times = None,
    experiment: Annotated[
        str | None, option(None, "The experiment whose conditions apply. Default: the first.", metavar="NAME")
    ] = None,
    values: Values = None,
    level: Annotated[float, typer.Option(help="The probability within the bands.")] = 0.9,
    out: Destination = None,
    as_json: Json = False,
) -> None:
    """Predict with a posterior's bands: by default, the observables over the measured span."""
    from sbml_infer.runs.display import say

    require_destination(out, as_json)
    result = si.load(run)
    if not isinstance(
        posterior := result.posterior if isinstance(result, si.Choice) else result, si.Posterior
    ):
        raise Error(f"Bands need a posterior. Make one with: sbml-infer sample {run}")
    prediction = posterior.predict(given_times(times), output, experiment, given_values(values))
    for line in prediction.cautions():
        say(line)
    table = prediction.bands(level).dropna(axis=1, how="all").reset_index()
    write(table, lambda: prediction.plot(level=level), out, as_json)
