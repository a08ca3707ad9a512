"""A second Python process, as a cluster's worker or a later day's run would be."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from typing import Any, TypeVar

import cloudpickle

from asmfw.parallel.blas import one_blas_thread
from asmfw.parallel.spawning import end_with_parent, worker_environment

Value = TypeVar("Value")


@cache
def _process() -> tuple[ProcessPoolExecutor, dict[str, type]]:
    """With the plugins that it has run. It is kept, as starting one takes seconds."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), end_with_parent), {}


def elsewhere(plugin: type, function: Callable[..., Value], *arguments: Any) -> Value:
    """Call a function in a process that knows no earlier version of `plugin`."""
    name = f"{plugin.__module__}.{plugin.__qualname__}"
    if _process()[1].get(name, plugin) is not plugin:
        _process()[0].shutdown()
        _process.cache_clear()
    process, known = _process()
    known[name] = plugin
    try:
        with worker_environment(PYTHONHASHSEED="random"):
            running = process.submit(_run, sys.path, cloudpickle.dumps((function, arguments)))
        return running.result()
    except BrokenExecutor:
        _process.cache_clear()
        raise


def _run(path: list[str], job: bytes) -> Any:
    sys.path[:] = path
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Or Ctrl-C would wait for a plugin that hangs.
    # Unpickled here, a class that cannot be imported is an error that names it, and not a crash.
    function, arguments = cloudpickle.loads(job)
    with one_blas_thread():
        return function(*arguments)
