"""What users get back: a record, with its verdict, its figures and its exports."""

from sbml_infer.errors import Error
from sbml_infer.methods.records import Record
from sbml_infer.results.choice import Choice
from sbml_infer.results.comparison import Comparison, LikelihoodRatio
from sbml_infer.results.design import Design
from sbml_infer.results.family import FamilyComparison
from sbml_infer.results.fit import Bootstrap, Fit, Profiles
from sbml_infer.results.identifiability import Identifiability
from sbml_infer.results.individuals import PopulationFit, PopulationPosterior
from sbml_infer.results.posterior import Posterior
from sbml_infer.results.reduction import Reduction
from sbml_infer.results.result import Result
from sbml_infer.results.sensitivity import Sensitivity, Sobol
from sbml_infer.results.states import KalmanPosterior, SegmentedFit

RESULTS = (
    Fit,
    Posterior,
    Choice,
    Profiles,
    Bootstrap,
    Sensitivity,
    Sobol,
    Comparison,
    LikelihoodRatio,
    PopulationFit,
    PopulationPosterior,
    SegmentedFit,
    KalmanPosterior,
    Identifiability,
    Design,
    FamilyComparison,
    Reduction,
)


def present(record: Record) -> Result:
    """The result that derives from this kind of record. A method may also return a result of its own."""
    if isinstance(record, Result):
        return record
    for kind in RESULTS:
        if issubclass(kind, type(record)):
            return kind.from_record(record)
    raise Error(
        f"The method returned a {type(record).__name__}. Return one of our records, or a class that derives "
        "from si.Result, as a subclass of si.Posterior does."
    )
