"""The batch engine."""

from sbml_infer.engines.task import Task, Tolerances
from sbml_infer.errors import Unsupported


class BatchEngine:
    def __init__(self, task: Task, tolerances: Tolerances) -> None:
        self.tolerances = tolerances
        raise Unsupported("this model")
