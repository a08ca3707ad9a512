"""A digest of the code that a plugin runs, so that an author's edit is never served stale."""

import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakKeyDictionary

from asmfw.fingerprint import fingerprint

# Also inside functions, where plugins import their kernels.
_IMPORTED = re.compile(rb"^[ \t]*(?:from[ \t]+(\w[\w.]*)|import[ \t]+([\w., ]+))", re.MULTILINE)
_LIBRARIES = tuple(Path(sysconfig.get_path(it)) for it in ("stdlib", "purelib", "platlib"))

_when_loaded: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def source_digest(plugin: type) -> str:
    """Changes with any file of the packages of the class and its bases, or with a module that
    they import from outside the installed libraries."""
    now = _digest(plugin)
    loaded = _when_loaded.setdefault(plugin, now)
    # After an edit this process may still run the old code, which must not pass for the new.
    return now if now == loaded else fingerprint([loaded, now])


def _digest(plugin: type) -> str:
    bases = [
        it for it in plugin.__mro__ if hasattr(it, "interface") and not _is_core(it.__module__)
    ]
    # A notebook's class has no file, so its compiled methods stand in.
    methods = [
        member.__code__
        for base in bases
        if not _roots(base.__module__)
        for member in vars(base).values()
        if inspect.isfunction(member)
    ]
    pending = {root for base in bases for root in _roots(base.__module__)}
    digests: dict[Path, list[str]] = {}
    while pending:
        root = pending.pop()
        read = [_read(path, (it := os.stat(path)).st_mtime_ns, it.st_size) for path in _files(root)]  # noqa: PTH116
        digests[root] = [digest for digest, _ in read]
        pending |= set().union(*(imported for _, imported in read)) - digests.keys()
    return fingerprint([methods, sorted(digests.values())])


def _is_core(module: str) -> bool:
    """It is known by its version instead."""
    return module.partition(".")[0] == "asmfw"


@cache
def _roots(module: str) -> tuple[Path, ...]:
    """The outermost package round a module; or the module, and those beside it in a namespace."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        if (name := ".".join(parts[:depth])) in sys.modules:
            file = getattr(sys.modules[name], "__file__", None)
        elif (spec := find_spec(name)) is None:
            break
        else:
            file = spec.origin
        if file and (path := Path(file)).is_file():
            if path.stem == "__init__":
                return (path.parent,)
            return tuple(path.parent.glob("*.py")) if depth > 1 else (path,)
        if name == "__main__":
            break
    return ()


def _files(root: Path) -> Iterator[str]:
    """A package's data counts too."""
    if root.is_file():
        yield str(root)
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(it for it in folders if it != "__pycache__" and it[0] != ".")
        yield from (f"{parent}/{name}" for name in sorted(names) if name[0] != ".")


@cache
def _read(path: str, modified: int, size: int) -> tuple[str, set[Path]]:
    """A file's digest, and the code that it imports from outside the installed libraries."""
    content = Path(path).read_bytes()
    lines = _IMPORTED.findall(content) if path.endswith(".py") else []
    parts = (part.split() for line in lines for part in b"".join(line).decode().split(","))
    names = {words[0].strip(".") for words in parts if words} - {""}
    ours = {it for it in names if not _is_core(it) and it not in sys.stdlib_module_names}
    roots = {root for name in ours for root in _roots(name)}
    return fingerprint(content), {it for it in roots if not _is_library(it)}


def _is_library(root: Path) -> bool:
    return "site-packages" in root.parts or any(map(root.is_relative_to, _LIBRARIES))
