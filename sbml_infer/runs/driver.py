"""Runs any method to its end."""

from dataclasses import replace
from os import PathLike
from typing import Any, TypedDict

import numpy as np

from sbml_infer.inference.method import Method
from sbml_infer.inference.result import Run
from sbml_infer.runs.display import progress_bar
from sbml_infer.runs.start import starting_rows


class RunOptions(TypedDict, total=False):
    start: Any
    seed: int | None
    out: str | PathLike[str] | None
    workers: Any
    progress: bool


def run(
    method: Method,
    subject: Any,
    start: Any = None,
    seed: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Any:
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
    with progress_bar(type(method).__name__, progress) as show:
        state = method.init(subject, np.random.default_rng([seed, 0]), starting_rows(start, subject))
        step = 0
        while not (now := method.progress(state)).done:
            show(now)
            step += 1
            rng = np.random.default_rng([seed, step])
            state = method.step(
                subject, state, rng, lambda function, blocks: [function(subject, b) for b in blocks]
            )
    return replace(method.finish(subject, state), run=Run(repr(method), seed, "", 0, 0, 0.0, True))
