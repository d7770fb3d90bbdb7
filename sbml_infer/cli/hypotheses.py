"""The commands that say what can be determined, removed, and measured next."""

import sbml_infer as si
from sbml_infer.cli.problem import ProblemSource
from sbml_infer.cli.running import Running


def identifiability(source: ProblemSource, running: Running) -> None:
    """Which parameters perfect measurements would determine. The measured values play no part."""
    running.show(running.run(si.identifiability, source.load()))
