"""The worker processes and connections that a command starts. All listen on loopback only."""

import logging
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import uuid
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from asmfw.parallel.executor import Done, Executor, Function, Lost, Threads, WorkerError

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_LOCAL = {
    # The default makes glibc return and fault in every large array anew.
    "distributed.nanny.pre-spawn-environ": _ONE_THREAD,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class LocalProcesses(Executor):
    """A Dask cluster on this machine. Workers start when there is work for them."""

    def __init__(self, workers: int, stack: ExitStack) -> None:
        self._limit, self._stack = workers, stack
        self._cluster: Any = None

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        self._cluster = self._cluster or self._start()
        local = self._cluster.client.cluster
        local.scale(max(len(local.worker_spec), min(self._limit, len(items))))
        self._cluster.run(function, items, done, lost)

    def _start(self) -> Executor:
        import dask
        import distributed

        from asmfw.parallel.cluster import Cluster

        enter = self._stack.enter_context
        enter(_quiet())
        enter(dask.config.set(_LOCAL))
        scratch = enter(tempfile.TemporaryDirectory(prefix="asmfw-", ignore_cleanup_errors=True))
        with _deaf_to_interrupts():
            local = distributed.LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                processes=True,
                memory_limit=0,  # A worker that Dask pauses for memory may never resume.
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                dashboard=False,
                local_directory=scratch,
                silence_logs=logging.CRITICAL + 1,
            )
            enter(local)
            client = enter(distributed.Client(local, set_as_default=False))
        return Cluster(client, checked=False)


class OneProcess(Executor):
    """One worker needs no scheduler. Work runs here, unless it must outlive an item's crash."""

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        if lost is None:
            Threads(1).run(function, items, done)
            return
        from asmfw.parallel.backlog import Backlog
        from asmfw.parallel.parcels import pack

        backlog, parcel = Backlog(items, {}, lost), pickle.dumps(pack(function))
        while backlog.unfinished:
            with _child() as child:
                name, unsent = uuid.uuid4().hex, parcel
                while backlog.unfinished:
                    batch = (
                        [backlog.suspects.popleft()] if backlog.suspects else backlog.take("", 1)
                    )
                    outcome = _perform(child, name, unsent, [items[index] for index in batch])
                    if outcome is None:
                        backlog.died(batch)
                        break
                    unsent = b""
                    backlog.finish(batch, "", outcome.seconds)
                    for index, result in zip(batch, outcome.results, strict=True):
                        done(index, result)


def _perform(child: ProcessPoolExecutor, name: str, function: bytes, items: list[Any]) -> Any:
    """The outcome, or None if the process died."""
    from asmfw.parallel.parcels import pack, perform

    try:
        with _deaf_to_interrupts():
            future = child.submit(perform, name, function, pickle.dumps(pack(items)))
        outcome = pickle.loads(future.result())
    except BrokenProcessPool:
        return None
    if outcome.error or outcome.unfit:
        raise outcome.error or WorkerError(f"the worker cannot go on: {outcome.unfit}.")
    return outcome


@contextmanager
def _child() -> Iterator[ProcessPoolExecutor]:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        yield pool
    finally:
        for process in pool._processes.values():  # `kill_workers` comes with Python 3.14.
            process.kill()
        pool.shutdown()


def _end_with_parent() -> None:
    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    os.environ.update(_ONE_THREAD)
    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


@contextmanager
def connect(address: str) -> Iterator[Executor]:
    """To a running scheduler. For ``tls://``, Dask's own settings name the certificates."""
    import distributed

    from asmfw.parallel.cluster import Cluster

    with _quiet():
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise WorkerError(
                f"no Dask scheduler answers at {address} ({error}). Give the address that "
                "`dask scheduler` printed, such as tcp://127.0.0.1:8786."
            ) from None
        with client:
            yield Cluster(client)


@contextmanager
def _quiet() -> Iterator[None]:
    """Whatever Dask would log about a lost worker, we either recover from or report ourselves."""
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="distributed")
        for logger in map(logging.getLogger, ("distributed", "tornado", "asyncio")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Threads and processes started inside never get Ctrl-C, so we can stop them in order."""
    if os.name != "posix":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
