"""Draws from the posterior."""

from typing import Any


def default() -> Any:
    """The method of `sample` when none is given."""
    from sbml_infer.sampling.population import PopulationMcmc

    return PopulationMcmc()
