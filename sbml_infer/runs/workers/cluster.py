"""A Dask cluster. Blocks go to its workers; whatever a method does between blocks stays on this machine."""

from __future__ import annotations

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self

import cloudpickle
import distributed

from sbml_infer.errors import Error
from sbml_infer.runs.subject import Counts, total
from sbml_infer.runs.workers.local import Cores

TASKS_PER_THREAD = 4  # enough to even out their lengths; more blocks than that are bundled
KEPT_SUBJECTS = 4  # on a worker, which may serve several runs at once


class Cluster(Cores):
    def __init__(self, subject: Any, count: int, client: distributed.Client) -> None:
        super().__init__(subject, count)
        self._client = client
        self._pickled = cloudpickle.dumps(subject)
        self._token = hashlib.sha256(self._pickled).hexdigest()  # a fit and the sampling after it share one
        self._remote: Counts = {}
        self._tasks = TASKS_PER_THREAD

    def __enter__(self) -> Self:
        # A task's result, unlike scattered data, is made again if the workers that hold it die.
        self._parcel = self._client.submit(bytes, self._pickled, pure=False)
        self._undo.callback(self._parcel.release)
        return super().__enter__()

    def spread(self, function: Callable[[Any, Any], Any], blocks: Sequence[Any]) -> list[Any]:
        if not blocks:
            return []
        if len(blocks) > self._tasks:  # workers may have joined
            self._tasks = TASKS_PER_THREAD * max(sum(self._client.nthreads().values()), 1)
        count = min(len(blocks), self._tasks)
        edges = [len(blocks) * i // count for i in range(count + 1)]
        # As bytes, or Dask would search the blocks for tasks and rebuild their containers.
        bundles = [cloudpickle.dumps((function, blocks[first:end])) for first, end in pairwise(edges)]
        futures = self._client.map(_work, bundles, token=self._token, parcel=self._parcel, pure=False)
        try:
            answers = [cloudpickle.loads(answer) for answer in self._client.gather(futures)]
        except distributed.KilledWorker as error:
            raise Error(
                f"Dask workers keep dying on one block of work. Check their memory. ({error})"
            ) from None
        self._remote = total(self._remote, *(counts for _, counts in answers))
        return [result for results, _ in answers for result in results]

    def counts(self) -> Counts:
        remote, self._remote = self._remote, {}
        return total(super().counts(), remote)


# What follows runs on the workers.

_subjects: OrderedDict[str, Cores] = OrderedDict()
_lock = threading.Lock()


def _work(bundle: bytes, token: str, parcel: bytes) -> bytes:
    cores = _compiled(token, parcel)
    function, blocks = cloudpickle.loads(bundle)
    results = [function(cores.subject, block) for block in blocks]
    return cloudpickle.dumps((results, cores.counts()))


def _compiled(token: str, parcel: bytes) -> Cores:
    with _lock:
        if token not in _subjects:
            cores = Cores(cloudpickle.loads(parcel), distributed.get_worker().state.nthreads).__enter__()
            cores.share(1)  # Dask's threads are the parallelism
            _subjects[token] = cores
            if len(_subjects) > KEPT_SUBJECTS:
                _subjects.popitem(last=False)
        _subjects.move_to_end(token)
        _subjects[token].limit_blas()
        return _subjects[token]
