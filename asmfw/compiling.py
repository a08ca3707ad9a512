"""The one way that hot loops are compiled: cached, serial and free of the GIL.

Numba's cache does not notice a change to a callee in another file, so a kernel and the
functions it calls belong in one file. Import that file where it is used, not at the top of
a plugin: listing plugins must not load Numba.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# All of LLVM's fast-math flags but those that assume away NaN and infinity.
_FAST_MATH = {"nsz", "arcp", "contract", "reassoc"}


def compiled(function: Function) -> Function:
    """Compile a function that other compiled code calls, or that writes to its arguments.

    Parameters
    ----------
    function
        In the Python that Numba takes. It is compiled at its first call with each set of types.

    Examples
    --------
    >>> def double(values):
    ...     values *= 2
    >>> values = np.ones(2)
    >>> asmfw.compiled(double)(values)
    >>> values
    array([2., 2.])
    """
    import numba

    jit = partial(numba.njit, function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    try:
        dispatcher: Any = jit(cache=True)
    except RuntimeError:  # No folder can be written, as in a container with a read-only home.
        _warn_of_no_cache()
        return cast(Function, jit())
    if dispatcher is not function:  # As it is under NUMBA_DISABLE_JIT.
        dispatcher.compile = partial(_compile_even_if_full, dispatcher, dispatcher.compile)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and that only reads its arguments.

    Parameters
    ----------
    function
        It gets its arrays read-only and in C order, so each dtype is compiled just once.

    Examples
    --------
    >>> @asmfw.kernel
    ... def length(vector):
    ...     return np.sqrt((vector**2).sum())
    >>> length(np.array([3.0, 4.0]))
    5.0
    """
    machine_code = compiled(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return machine_code(*map(_read_only, arguments))

    return cast(Function, call)


def _compile_even_if_full(dispatcher: Any, compile: Callable[[Any], Any], signature: Any) -> Any:
    try:
        return compile(signature)
    except OSError:
        _warn_of_no_cache()
        # Numba writes its index first, and that may now name the code of an older source.
        for index in Path(dispatcher.stats.cache_path).glob(f"*.{dispatcher.__name__}-*.nbi"):
            with suppress(OSError):
                index.unlink()
        return compile(signature)  # Only the saving failed, so the code is in memory.


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger("asmfw").warning(
        "asmfw: warning: compiled code cannot be kept, so each run compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to, with room to spare."
    )


def _read_only(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    view = np.ascontiguousarray(value).view()
    view.flags.writeable = False
    return view
