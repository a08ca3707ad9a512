"""Executors: one function over many items, on threads, processes or a cluster."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias

from asmfw.errors import AsmfwError, InputError
from asmfw.parallel.blas import one_blas_thread

Function: TypeAlias = Callable[[Any], Any]
Done: TypeAlias = Callable[[int, Any], None]
Lost: TypeAlias = Callable[[int], None]

KILLED = "it ended its worker process each time it ran. It may need more memory than a worker has."


# Read now: while local workers run, it is 1 in this process too.
_OPENMP_THREADS = os.environ.get("OMP_NUM_THREADS", "")


class WorkerError(AsmfwError):
    """The workers cannot do the work, or cannot be reached."""


class Executor(ABC):
    @abstractmethod
    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        """Call ``done(index, function(item))`` in this thread, as each item finishes.

        An error in either stops the rest and is raised here. So does an item that keeps killing
        its worker process, unless there is a ``lost(index)`` to call instead.
        """


class Threads(Executor):
    """Dask's threaded scheduler. The kernels release the GIL."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        if min(self.workers, len(items)) <= 1:
            for index, item in enumerate(items):
                done(index, function(item))
            return
        from dask.threaded import get

        graph = {("item", n): (partial(function, item),) for n, item in enumerate(items)}

        def finished(key: tuple[str, int], result: Any, *_: Any) -> None:
            done(key[1], result)

        callbacks = [(None, None, None, finished, None)]
        get(graph, list(graph), num_workers=self.workers, callbacks=callbacks)


def allotted_cpus() -> int:
    """Counts affinity and control groups, by which batch systems and containers set limits."""
    from dask.system import cpu_count

    return cpu_count()


def own_threads() -> int:
    """For work in the calling process: every allotted CPU, unless OMP_NUM_THREADS says less."""
    asked = int(_OPENMP_THREADS) if _OPENMP_THREADS.isdecimal() else 0
    return min(asked or allotted_cpus(), allotted_cpus())


@contextmanager
def open_executor(workers: Any = None) -> Iterator[Executor]:
    """For a number of threads (by default, one a CPU), a ``distributed.Client`` or an executor."""
    if workers is None:
        workers = Threads(allotted_cpus())
    elif isinstance(workers, Integral):
        if int(workers) < 1:
            raise InputError("there must be at least one worker.")
        workers = Threads(int(workers))
    elif not isinstance(workers, Executor):
        from asmfw.parallel.cluster import Cluster

        workers = Cluster(workers)
    with one_blas_thread():
        yield workers
