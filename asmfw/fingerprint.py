"""Digests of values, and the random streams derived from them."""

import dataclasses
import hashlib
from collections.abc import Mapping
from types import CodeType
from typing import Any

import numpy as np


def fingerprint(value: Any) -> str:
    """A digest that is equal for equal values, in any process.

    A value may say what it is to be known by, in a method ``fingerprinted()``.
    """
    digest = hashlib.sha256()
    _feed(digest, value)
    return digest.hexdigest()


def random_stream(*names: object) -> np.random.Generator:
    """A generator that depends only on the names, so never on the order of the work."""
    return np.random.default_rng(int(fingerprint(names), 16))


def _feed(digest: Any, value: Any) -> None:
    if isinstance(value, np.ndarray):
        digest.update(f"{value.dtype.str}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).data)
    elif hasattr(type(value), "fingerprinted"):
        _feed(digest, value.fingerprinted())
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
