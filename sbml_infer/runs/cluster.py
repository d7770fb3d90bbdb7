"""A Dask cluster. Blocks go to its workers; whatever a method does between blocks stays on this machine."""

from __future__ import annotations

import hashlib
import math
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Self

import cloudpickle
import dask
import distributed

from sbml_infer.engines.managed import OutOfTime
from sbml_infer.errors import Error
from sbml_infer.methods.target import Subject
from sbml_infer.runs.cores import Cores
from sbml_infer.runs.subject import Counts, total

RECOUNT = 2.0  # seconds after which the cluster's threads are counted again, as workers come and go
KEPT_SUBJECTS = 4  # on a worker, which may serve several runs at once


class _Parcel(distributed.WorkerPlugin):
    """Takes the subject to every worker, also to late ones. Were it an input of the tasks, Dask would keep it
    on few workers, and run the tasks there."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled
        self.token = hashlib.sha256(pickled).hexdigest()  # a fit and the sampling after it share one


class Cluster(Cores):
    def __init__(self, subject: Subject, count: int, client: distributed.Client) -> None:
        super().__init__(subject, count)
        self._client = client
        self._parcel, self._name = _Parcel(cloudpickle.dumps(subject)), f"sbml-infer-{uuid.uuid4()}"
        self._remote: Counts = {}
        self._remote_threads, self._counted = 1, -math.inf

    def __enter__(self) -> Self:
        self._client.register_plugin(self._parcel, self._name)
        self._undo.callback(self._client.unregister_worker_plugin, self._name)
        # A flow's training points make large tasks, and Dask's advice on those is of no use to our users.
        self._undo.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}))
        return super().__enter__()

    def spread(self, function: Callable[[Any, Any], Any], blocks: Sequence[Any]) -> list[Any]:
        if not blocks:
            return []
        if time.monotonic() > self._counted + RECOUNT:
            self._remote_threads = max(sum(self._client.nthreads().values()), 1)
            self._counted = time.monotonic()
        # One task for each thread. Neighbouring blocks cost alike, so they are dealt out in turn.
        count = min(len(blocks), self._remote_threads)
        # As bytes, or Dask would search the blocks for tasks and rebuild their containers.
        bundles = [cloudpickle.dumps((function, blocks[first::count])) for first in range(count)]
        futures = self._client.map(_work, bundles, parcel=self._name, pure=False)
        try:
            if self._deadline < math.inf:
                distributed.wait(futures, max(self._deadline - time.monotonic(), 1e-3))
            answers = [cloudpickle.loads(answer) for answer in self._client.gather(futures)]
        except TimeoutError:
            self._client.cancel(futures)
            raise OutOfTime from None
        except distributed.KilledWorker as error:
            raise Error(
                f"Dask workers keep dying on one block of work. Check their memory. ({error})"
            ) from None
        self._remote = total(self._remote, *(counts for _, counts in answers))
        return [answers[i % count][0][i // count] for i in range(len(blocks))]

    def counts(self) -> Counts:
        remote, self._remote = self._remote, {}
        return total(super().counts(), remote)


# What follows runs on the workers.

_subjects: OrderedDict[str, Cores] = OrderedDict()
_lock = threading.Lock()


def _work(bundle: bytes, parcel: str) -> bytes:
    cores = _compiled(distributed.get_worker().plugins[parcel])
    function, blocks = cloudpickle.loads(bundle)
    results = [function(cores.subject, block) for block in blocks]
    return cloudpickle.dumps((results, cores.counts()))


def _compiled(parcel: Any) -> Cores:
    token = parcel.token
    with _lock:
        if token not in _subjects:
            cores = Cores(
                cloudpickle.loads(parcel.pickled), distributed.get_worker().state.nthreads
            ).__enter__()
            cores.share(1)  # Dask's threads are the parallelism
            _subjects[token] = cores
            if len(_subjects) > KEPT_SUBJECTS:
                _subjects.popitem(last=False)
        _subjects.move_to_end(token)
        _subjects[token].limit_blas()
        return _subjects[token]
