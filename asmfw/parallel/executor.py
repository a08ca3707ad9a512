"""Executors: one function over many items, on threads, processes or a cluster."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from asmfw.errors import InputError
from asmfw.parallel.blas import one_blas_thread


class Executor(ABC):
    @abstractmethod
    def run(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        done: Callable[[int, Any], None],
    ) -> None:
        """Call ``done(index, function(item))`` in this thread, as each item finishes.

        An error in either stops the rest and is raised here.
        """


class Threads(Executor):
    """Dask's threaded scheduler. The kernels release the GIL."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def run(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        done: Callable[[int, Any], None],
    ) -> None:
        from dask.threaded import get

        graph = {("item", n): (partial(function, item),) for n, item in enumerate(items)}

        def finished(key: tuple[str, int], result: Any, *_: Any) -> None:
            done(key[1], result)

        get(
            graph,
            list(graph),
            num_workers=self.workers,
            callbacks=[(None, None, None, finished, None)],
        )


@contextmanager
def open_executor(workers: Any = None) -> Iterator[Executor]:
    """The executor for `workers`: a number of threads (by default, one a CPU), or an executor."""
    if isinstance(workers, int) and workers < 1:
        raise InputError("there must be at least one worker.")
    with one_blas_thread():
        yield workers if isinstance(workers, Executor) else Threads(workers or os.cpu_count() or 1)
