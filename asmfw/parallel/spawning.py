"""How a command's worker processes are started, and the single one that needs no scheduler.

Workers are spawned, never forked, and end with the command even if it is killed. ``--workers 1``
opens no port. It works in the command's own process, or for `segment` and `ingest` in one child, so
that a crash costs one case.

On Linux, a worker keeps up to 128 MB of freed memory for the next case, which saves about a tenth
of a case's time. For your own workers or scripts, start Python with the same setting::

    malloc=glibc.malloc
    export GLIBC_TUNABLES=$malloc.mmap_threshold=33554432:$malloc.trim_threshold=134217728
    GLIBC_TUNABLES=$GLIBC_TUNABLES:$malloc.hugetlb=1
"""

import multiprocessing
import os
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import Any

from asmfw.parallel.attempts import Attempt, persevere
from asmfw.parallel.batches import Work, pack
from asmfw.parallel.executor import Done, Executor, Function, Lost, Threads, WorkerError

NO_START = "a worker process could not start."
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_BEFORE_THE_USERS = {
    # By default glibc hands back each case's arrays, and the next case faults them in again.
    "GLIBC_TUNABLES": f"glibc.malloc.mmap_threshold={32 * 2**20}:"
    f"glibc.malloc.trim_threshold={128 * 2**20}:glibc.malloc.hugetlb=1:",
    # Python tidies up after a killed command, and need not say so.
    "PYTHONWARNINGS": "ignore:resource_tracker,",
}


@contextmanager
def worker_environment(**more: str) -> Iterator[None]:
    """For processes that are spawned meanwhile."""
    main, before = sys.modules["__main__"], os.environ.copy()
    # A spawned process begins by running the module named here, by default the user's script.
    spec, main.__spec__ = main.__spec__, ModuleSpec("asmfw.parallel.worker_main", None)
    os.environ.update(_ONE_THREAD, PYTHONSAFEPATH="1", **more)
    for name, ours in _BEFORE_THE_USERS.items():
        os.environ[name] = (ours + before.get(name, "")).rstrip(":,")
    try:
        yield
    finally:
        main.__spec__ = spec
        os.environ.update(before)
        for name in os.environ.keys() - before.keys():
            del os.environ[name]


class OneProcess(Executor):
    """Work runs here, unless the run must outlive a crash."""

    def __init__(self, stack: ExitStack) -> None:
        self._child = stack.enter_context(ExitStack())
        self._pipe: Any = None

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        if lost is None:
            Threads(1).run(function, items, done)
            return
        packed = pack(function)

        def work_off(attempt: Attempt) -> None:
            work: Work | None = Work(packed)
            while attempt.waiting:
                pipe, batch = self._pipe or self._start(), attempt.take(1)
                try:
                    pipe.send((work, pack([items[index] for index in batch])))
                    reply, work = pipe.recv_bytes(), None
                except (EOFError, OSError):
                    self._child.close()
                    attempt.killed += batch
                    work = Work(packed)
                except BaseException:
                    self._child.close()  # Or its reply would answer the next request.
                    raise
                else:
                    attempt.finish(batch, pickle.loads(reply))

        persevere(work_off, items, done, lost)

    def _start(self) -> Any:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,))
        with worker_environment(), theirs:
            process.start()
        self._child.callback(setattr, self, "_pipe", None)
        for step in (self._pipe.close, process.join, process.kill):
            self._child.callback(step)
        try:
            self._pipe.recv()
        except (EOFError, OSError):
            raise WorkerError(NO_START) from None
        return self._pipe


def end_with_parent() -> None:
    """In a spawned process, so that a killed command leaves none behind."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(0)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def _serve(pipe: Any) -> None:
    end_with_parent()
    work: Any = None
    with suppress(EOFError, OSError):
        pipe.send("ready")
        while True:
            sent, batch = pipe.recv()
            work = sent or work
            reply = work(batch)
            print(end="", flush=True)  # We may be ended at any time.
            pipe.send_bytes(reply)
