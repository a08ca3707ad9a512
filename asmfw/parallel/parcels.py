"""Work as it travels to another process, and what that process must have to do it."""

import importlib
import io
import pickle
import sys
import threading
import time
import traceback
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle

from asmfw.errors import AsmfwError, InputError
from asmfw.parallel.blas import one_blas_thread
from asmfw.parallel.shared import Shared

_FUNCTIONS_KEPT = 2
"""On a worker. More than one, so that two clients can share it."""


@dataclass(frozen=True)
class Parcel:
    """A pickled value. It is opened only by a worker that has what it refers to."""

    content: bytes
    places: tuple[Path | Shared, ...] = ()
    """The files and stores in it that the sender can see."""
    plugins: tuple[tuple[str, str, str, str], ...] = ()
    """The name, module, class name and edition of each installed plugin in it."""
    version: str = ""


@dataclass
class Outcome:
    """Of a batch. Errors travel as values: Dask would log a raised one, with a traceback."""

    results: list[Any] = field(default_factory=list)
    seconds: float = 0.0
    error: BaseException | None = None
    unfit: str = ""
    """Why this worker cannot do the work, if it cannot."""


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.places: set[Path | Shared] = set()
        self.classes: set[type] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path | Shared):
            self.places.add(value)
        elif isinstance(value, type):
            self.classes.add(value)
        return super().reducer_override(value)


def pack(value: Any, seen: dict[Any, bool] | None = None) -> Parcel:
    """With `seen`, which remembers the places that exist, it lists what a worker must have."""
    file = io.BytesIO()
    packer = _Packer(file)
    try:
        packer.dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"this work cannot be sent to another process ({error}). Use threads, or give paths."
        ) from None
    if seen is None:
        return Parcel(file.getvalue())
    for place in packer.places - seen.keys():
        seen[place] = _exists(place)
    plugins = tuple(filter(None, map(_installed_plugin, packer.classes)))
    return Parcel(file.getvalue(), tuple(filter(seen.get, packer.places)), plugins, _version())


def perform(key: str, function: bytes, batch: bytes) -> bytes:
    """In a worker: the pickled `Outcome` of a function's parcel on a batch's parcel."""
    outcome = Outcome()
    try:
        work, parcel = _function(key, function), pickle.loads(batch)
        items = _open(parcel)
        with one_blas_thread():
            start = time.perf_counter()
            outcome.results = [work(item) for item in items]
            outcome.seconds = time.perf_counter() - start
        return cloudpickle.dumps(outcome)
    except _Unfit as unfit:
        return pickle.dumps(Outcome(unfit=str(unfit)))
    except (Exception, SystemExit) as error:
        return pickle.dumps(Outcome(error=_portable(error)))


class _Unfit(Exception):
    pass


_functions: OrderedDict[str, Any] = OrderedDict()
_opening = threading.Lock()


def _function(key: str, parcel: bytes) -> Any:
    with _opening:
        if key not in _functions:
            _functions[key] = _open(pickle.loads(parcel))
        _functions.move_to_end(key)
        while len(_functions) > _FUNCTIONS_KEPT:
            _functions.popitem(last=False)
        return _functions[key]


def _open(parcel: Parcel) -> Any:
    if parcel.version not in ("", _version()):
        raise _Unfit(f"it has asmfw {_version()}, not {parcel.version}")
    for name, module, attribute, edition in parcel.plugins:
        try:
            plugin = getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise _Unfit(f"it lacks the plugin '{name}' ({error})") from None
        if (own := _edition(plugin)) != edition:
            raise _Unfit(f"it has another version of the plugin '{name}': {own}, not {edition}")
    for place in parcel.places:
        if not _exists(place):
            raise _Unfit(f"it cannot see {place}")
    try:
        return pickle.loads(parcel.content)
    except ImportError as error:
        raise _Unfit(f"it lacks a module ({error})") from None


def _exists(place: Path | Shared) -> bool:
    try:
        return place.exists()
    except (OSError, InputError):
        return False


@cache
def _version() -> str:
    return metadata.version("asmfw")


def _installed_plugin(kind: type) -> tuple[str, str, str, str] | None:
    """None also for a script's or notebook's plugin, whose code travels with it."""
    from asmfw.plugin.base import Plugin

    module = sys.modules.get(kind.__module__)
    is_named = kind.__module__ != "__main__" and getattr(module, kind.__name__, None) is kind
    if not (is_named and issubclass(kind, Plugin) and hasattr(kind, "name")):
        return None
    return kind.name, kind.__module__, kind.__name__, _edition(kind)


def _edition(plugin: Any) -> str:
    from asmfw.plugin.registry import registry
    from asmfw.plugin.source import source_digest

    entry = registry().plugins.get(plugin.name)
    release = f"{entry.package} {entry.version} with " if entry and entry.package else ""
    return f"{release}source {source_digest(plugin)[:8]}"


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
