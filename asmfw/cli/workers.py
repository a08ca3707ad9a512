"""What ``--workers`` and ``--scheduler`` start."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def command_workers(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """What to pass as ``workers=`` to the Python API."""
    yield workers
