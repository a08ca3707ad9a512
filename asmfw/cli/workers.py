"""What ``--workers`` and ``--scheduler`` start."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from asmfw.errors import InputError


@contextmanager
def command_workers(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """What to pass as ``workers=`` to the Python API."""
    from asmfw.parallel.executor import allotted_cpus

    if scheduler is not None and workers is not None:
        raise InputError("give --workers or --scheduler, not both.")
    with ExitStack() as stack:
        if scheduler is not None:
            from asmfw.parallel.local import connect

            yield stack.enter_context(connect(scheduler))
        elif (count := workers or allotted_cpus()) == 1:
            from asmfw.parallel.spawning import OneProcess

            yield OneProcess(stack)
        else:
            from asmfw.parallel.local import LocalProcesses

            yield LocalProcesses(count, stack)
