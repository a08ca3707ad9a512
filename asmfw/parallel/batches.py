"""Work as it travels to another process, and what that process must have to do it."""

import io
import pickle
import pkgutil
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle

from asmfw.errors import AsmfwError, InputError
from asmfw.parallel.blas import one_blas_thread
from asmfw.parallel.shared import Shared


class Unfit(AsmfwError):
    """Says why a worker cannot do the work."""


@dataclass(frozen=True)
class Outcome:
    """Of a batch. Errors travel as values: Dask would log a raised one, with a traceback."""

    results: Sequence[Any] = ()
    seconds: float = 0.0
    error: BaseException | None = None


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.places: set[Path | Shared] = set()
        self.plugins: set[Any] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path | Shared):
            self.places.add(value)
        elif isinstance(value, type) and hasattr(value, "installed_version"):
            self.plugins.add(value)
        return super().reducer_override(value)


def pack(value: Any, visible: Callable[[Any], bool] | None = None) -> bytes:
    """With `visible`, a worker must have our asmfw and plugins, and see the places that we see."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"this work cannot be sent to another process ({error}). Use threads, or give paths."
        ) from None
    if visible is None:
        return pickle.dumps((None, file.getvalue()))
    plugins = [
        (it.name, f"{it.__module__}:{it.__name__}", it.installed_version())
        for it in filter(_is_installed, pickler.plugins)
    ]
    needs = (_version(), plugins, list(filter(visible, pickler.places)))
    return pickle.dumps((needs, file.getvalue()))


@dataclass
class Work:
    """In a worker: a packed function, which takes a packed batch to a pickled `Outcome`."""

    packed: bytes

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        return _unpack(self.packed)

    def __call__(self, batch: bytes) -> bytes:
        try:
            function, items = self.function, _unpack(batch)
            with one_blas_thread():
                start = time.perf_counter()
                results = [function(item) for item in items]
                return cloudpickle.dumps(Outcome(results, time.perf_counter() - start))
        except (Exception, SystemExit) as error:
            return pickle.dumps(Outcome(error=_portable(error)))


def _unpack(packed: bytes) -> Any:
    needs, content = pickle.loads(packed)
    if needs:
        _check(*needs)
    try:
        return pickle.loads(content)
    except ImportError as error:
        raise Unfit(f"it lacks a module ({error})") from None


def _check(version: str, plugins: list[tuple[str, str, str]], places: list[Path | Shared]) -> None:
    if version != _version():
        raise Unfit(f"it has asmfw {_version()}, not {version}")
    for name, address, wanted in plugins:
        try:
            plugin = pkgutil.resolve_name(address)
        except (ImportError, AttributeError) as error:
            raise Unfit(f"it lacks the plugin '{name}' ({error})") from None
        if (own := plugin.installed_version()) != wanted:
            raise Unfit(f"it has another version of the plugin '{name}': {own}, not {wanted}")
    for place in places:
        if not exists(place):
            raise Unfit(f"it cannot see {place}")


def exists(place: Path | Shared) -> bool:
    try:
        return place.exists()
    except (OSError, InputError):
        return False


@cache
def _version() -> str:
    return metadata.version("asmfw")


def _is_installed(plugin: type) -> bool:
    """Not so a script's or notebook's plugin, whose code travels with it."""
    found = getattr(sys.modules.get(plugin.__module__), plugin.__name__, None)
    return plugin.__module__ != "__main__" and found is plugin and hasattr(plugin, "name")


def _portable(error: BaseException) -> BaseException:
    """The error if it survives pickling, with the worker's traceback unless it is the user's."""
    trace = "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    if not isinstance(error, AsmfwError):
        error.add_note(f"In the worker:\n{trace}")
    return error
