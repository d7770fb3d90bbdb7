"""What `workers=` means."""

from numbers import Integral
from typing import Any

from loky import cpu_count

from sbml_infer.errors import Error
from sbml_infer.runs.subject import engines_of
from sbml_infer.runs.workers.local import Cores


def local_count(workers: Any, subject: Any) -> int:
    """By default, what affinity and container limits allow; one for a target that is plain Python."""
    if workers is None or _is_client(workers):
        return cpu_count() if engines_of(subject) else 1
    if not (isinstance(workers, Integral) and int(workers) >= 1):
        raise Error(f"workers={workers!r}: give a number of cores, 1 or more, or a Dask client.")
    return int(workers)


def open_workers(workers: Any, subject: Any) -> Cores:
    if _is_client(workers):
        from sbml_infer.runs.workers.cluster import Cluster

        return Cluster(subject, local_count(workers, subject), workers)
    return Cores(subject, local_count(workers, subject))


def _is_client(workers: Any) -> bool:
    return hasattr(workers, "scheduler_info")
