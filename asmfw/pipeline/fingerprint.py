"""Digests of values, and the random streams derived from them."""

import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from asmfw.plugin.base import Plugin

_source_digests: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def fingerprint(value: Any) -> str:
    """A digest that is equal for equal values, in any process."""
    digest = hashlib.sha256()
    _feed(digest, value)
    return digest.hexdigest()


def random_stream(*names: object) -> np.random.Generator:
    """A generator that depends only on the names, so never on the order of the work."""
    return np.random.default_rng(int(fingerprint(names), 16))


def source_digest(plugin: type[Plugin]) -> str:
    """Changes when an author edits the plugin: its class, or a module in its folder."""
    if plugin not in _source_digests:
        module = sys.modules.get(plugin.__module__)
        files = []
        if module and (name := getattr(module, "__file__", None)) and Path(name).is_file():
            files = sorted(Path(name).parent.glob("*.py")) if module.__package__ else [Path(name)]
        # A notebook's class has no file, so its compiled methods stand in.
        methods = [it.__code__ for it in vars(plugin).values() if inspect.isfunction(it)]
        source = [path.read_bytes() for path in files] or methods
        _source_digests[plugin] = fingerprint(source)
    return _source_digests[plugin]


def _feed(digest: Any, value: Any) -> None:
    if isinstance(value, np.ndarray):
        digest.update(f"{value.dtype.str}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).data)
    elif isinstance(value, Plugin):
        _feed(digest, [value.name, source_digest(type(value)), dict(value)])
    elif isinstance(value, CodeType):
        _feed(digest, [value.co_code, value.co_names, value.co_consts])
    elif dataclasses.is_dataclass(value):
        _feed(digest, [getattr(value, field.name) for field in dataclasses.fields(value)])
    elif isinstance(value, Mapping):
        _feed(digest, sorted(value.items(), key=lambda item: item[0]))
    elif isinstance(value, list | tuple):
        digest.update(f"[{len(value)}".encode())
        for member in value:
            _feed(digest, member)
    else:
        digest.update(f"{value.item() if isinstance(value, np.generic) else value!r},".encode())
