from .errors import Error as Error
from .errors import Unsupported as Unsupported
from .fitting.annealing import Annealing as Annealing
from .fitting.multistart import Multistart as Multistart
from .fitting.result import Fit as Fit
from .model.model import Model as Model
from .problem.noise import BoxDraper as BoxDraper
from .problem.priors import Laplace as Laplace
from .problem.priors import LogLaplace as LogLaplace
from .problem.priors import LogNormal as LogNormal
from .problem.priors import LogUniform as LogUniform
from .problem.priors import Normal as Normal
from .problem.priors import Uniform as Uniform
from .problem.problem import Problem as Problem
from .runs.api import fit as fit
from .runs.api import sample as sample
from .runs.api import select as select
from .sampling.diagnostics import Convergence as Convergence
from .sampling.metropolis import AdaptiveMetropolis as AdaptiveMetropolis
from .sampling.population import PopulationMcmc as PopulationMcmc
from .sampling.result import Posterior as Posterior
from .sampling.tempering import Tempering as Tempering

__version__: str
