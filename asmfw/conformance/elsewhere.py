"""A second Python process, as a cluster's worker or a later day's run would be."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from asmfw.parallel.blas import one_blas_thread

Value = TypeVar("Value")


@cache
def _process() -> Any:
    """Kept for the next plugin, because starting one takes longer than most checks."""
    from loky import ProcessPoolExecutor

    # Unlike multiprocessing, loky neither forks our memory nor runs the user's script again.
    return ProcessPoolExecutor(1, env={"PYTHONHASHSEED": "random"})


def elsewhere(function: Callable[..., Value], *arguments: Any) -> Value:
    from loky import BrokenProcessPool

    try:
        return _process().submit(_run, function, arguments).result()
    except BrokenProcessPool:
        _process.cache_clear()
        raise


def _run(function: Callable[..., Value], arguments: tuple[Any, ...]) -> Value:
    with one_blas_thread():
        return function(*arguments)
