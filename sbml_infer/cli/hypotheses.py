"""The commands that say what can be determined, and what should be measured next."""

from functools import partial
from typing import Annotated

import sbml_infer as si
from sbml_infer.cli.options import Repeated, numbers, option
from sbml_infer.cli.problem import ProblemSource
from sbml_infer.cli.question import (
    SPELLING,
    Basis,
    Like,
    Times,
    Values,
    given_experiments,
    given_times,
    given_values,
    predicting,
)
from sbml_infer.cli.running import Running
from sbml_infer.errors import Error


def identifiability(source: ProblemSource, running: Running) -> None:
    """Say which parameters perfect measurements would determine. The measured values play no part."""
    running.show(running.run(si.identifiability, source.load()))


_target = partial(option, "What to learn about")


def design(
    run: Basis,
    running: Running,
    output: Annotated[
        Repeated,
        option(None, "Say what could be measured. The default is the observables.", metavar="FORMULA"),
    ] = None,
    times: Times = None,
    experiment: Annotated[
        Repeated,
        option(
            None,
            f"Give a measured experiment's name, or changes, after an optional 'NAME:'. {SPELLING} "
            "The default is all measured ones.",
            metavar="CHANGES",
        ),
    ] = None,
    like: Like = None,
    values: Values = None,
    sd: Annotated[Repeated, option(None, "Give the noise of an output.", metavar="OUTPUT=SD")] = None,
    count: Annotated[int, option(None, "Say how many measurements to pick. The default is 3.", min=1)] = 3,
    about: Annotated[
        Repeated,
        _target(
            "Give a parameter, a formula or a rival model. The default is all of a kind.", metavar="NAME"
        ),
    ] = None,
    predict: Annotated[Repeated, _target("Give an output, as predicted at --at.", metavar="FORMULA")] = None,
    at: Annotated[str | None, _target("Give that prediction's times.", metavar="T,T,...")] = None,
    under: Annotated[
        str | None, _target("Give that prediction's experiment: a name, or changes.", metavar="CHANGES")
    ] = None,
    derive: Annotated[
        str | None, _target("Ask about its peak, peak_time or auc.", metavar="QUANTITY")
    ] = None,
) -> None:
    """Rank the measurements that could be made next, by their expected information."""
    if (about and predict) or (not predict and (at or under or derive)):
        raise Error("Give either --about, or --predict with any of --at, --under and --derive.")
    result = si.load(run)
    target = predict and predicting(result, run).predict(
        given_times(at), predict, given_experiments([under] if under else None, result)
    )
    found = running.run(
        si.design,
        result,
        times=given_times(times),
        outputs=output,
        experiment=given_experiments(experiment, result),
        values=given_values(values),
        like=like,
        about=target or about or None,
        derive=derive,
        noise=numbers(sd, "--sd"),
        count=count,
    )
    running.show(found)
