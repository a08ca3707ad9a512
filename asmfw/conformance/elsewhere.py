"""A second Python process, as a cluster's worker or a later day's run would be."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import cloudpickle
from loky import BrokenProcessPool, ProcessPoolExecutor

from asmfw.parallel.blas import one_blas_thread

Value = TypeVar("Value")


@cache
def _process() -> tuple[ProcessPoolExecutor, dict[str, type]]:
    """With the plugins that it has run. It is kept, as starting one takes seconds."""
    # Unlike multiprocessing, loky neither forks our memory nor runs the user's script again.
    return ProcessPoolExecutor(1, env={"PYTHONHASHSEED": "random"}), {}


def elsewhere(plugin: type, function: Callable[..., Value], *arguments: Any) -> Value:
    """Call a function in a process that knows no earlier version of `plugin`."""
    name = f"{plugin.__module__}.{plugin.__qualname__}"
    if _process()[1].get(name, plugin) is not plugin:
        _process()[0].shutdown()
        _process.cache_clear()
    process, known = _process()
    known[name] = plugin
    try:
        return process.submit(_run, sys.path, cloudpickle.dumps((function, arguments))).result()
    except BrokenProcessPool:
        _process.cache_clear()
        raise


def _run(path: list[str], job: bytes) -> Any:
    sys.path[:] = path
    # Unpickled here, a class that cannot be imported is an error that names it, and not a crash.
    function, arguments = cloudpickle.loads(job)
    with one_blas_thread():
        return function(*arguments)
