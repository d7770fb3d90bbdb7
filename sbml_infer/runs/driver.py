"""Runs any method to its end."""

from dataclasses import replace
from typing import Any

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.inference.method import Method
from sbml_infer.inference.result import Run


def run(
    method: Method, subject: Any, start: Floats | None = None, seed: int | None = None, **options: Any
) -> Any:
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
    state = method.init(subject, np.random.default_rng([seed, 0]), start)
    step = 0
    while not method.progress(state).done:
        step += 1
        rng = np.random.default_rng([seed, step])
        state = method.step(
            subject, state, rng, lambda function, blocks: [function(subject, b) for b in blocks]
        )
    return replace(method.finish(subject, state), run=Run(repr(method), seed, "", 0, 0, 0.0, True))
