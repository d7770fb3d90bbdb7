"""From a fit or a ranking to a conclusion: what can be determined, removed, and measured next."""

from typing import Unpack

from sbml_infer.analysis.identifiability import StructuralAnalysis
from sbml_infer.api.runs import RunOptions, run
from sbml_infer.errors import Error
from sbml_infer.methods.target import problem_of, require, require_estimates
from sbml_infer.problem.problem import Problem
from sbml_infer.results.identifiability import Identifiability


def identifiability(problem: Problem, **options: Unpack[RunOptions]) -> Identifiability:
    """Say which parameters perfect measurements of these observables, in these experiments, would
    determine."""
    if problem_of(problem) not in (None, problem):
        raise Error("Structural identifiability is a property of rate equations. Give the plain Problem.")
    require_estimates(require(problem, Problem, what="identifiability()"))
    return run(StructuralAnalysis(), problem, **options)
