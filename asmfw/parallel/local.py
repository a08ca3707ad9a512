"""The Dask cluster that a command starts, or connects to."""

import logging
import os
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import distributed
from distributed.gc import disable_gc_diagnosis

from asmfw.parallel.cluster import Cluster
from asmfw.parallel.executor import Done, Executor, Function, Lost, WorkerError
from asmfw.parallel.spawning import NO_START, worker_environment

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_SILENT = logging.CRITICAL + 1
# Dask gives some inner loggers a level of their own, which their parent's does not change.
_LOGGERS = "distributed distributed.client tornado tornado.application asyncio concurrent.futures"
_SETTINGS: dict[str, Any] = {
    # Nobody reads these measurements, and taking them costs the workers' own cores.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.client.scheduler-info-interval": "1h",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    # A busy machine is no fault.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    "distributed.deploy.lost-worker-timeout": "1h",
    # Dask opens an HTTP port even with no dashboard. These leave nothing behind it.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.nanny.pre-spawn-environ": {},  # Dask's own would hand back all freed memory.
    "distributed.worker.multiprocessing-method": "spawn",
    "distributed.worker.daemon": False,  # A plugin may start processes.
}


class LocalProcesses(Cluster):
    """On loopback, with a throwaway TLS key to keep this machine's other users out."""

    def __init__(self, workers: int, stack: ExitStack) -> None:
        enter = stack.enter_context
        for context in (_quiet(), worker_environment(), dask.config.set(_SETTINGS)):
            enter(context)
        scratch = enter(tempfile.TemporaryDirectory(prefix="asmfw-", ignore_cleanup_errors=True))
        local = distributed.LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            memory_limit=0,  # A worker that Dask pauses for memory may never resume.
            security=True,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            scheduler_sync_interval="1h",
            silence_logs=_SILENT,
            local_directory=scratch,
            preload=[__name__],
        )
        self._local, self._limit = enter(local), workers
        disable_gc_diagnosis()  # Its callback swallows a Ctrl-C that comes during a collection.
        super().__init__(enter(distributed.Client(local, set_as_default=False)))
        self.visible = None  # They have all that we have.
        local.scale(2)  # They start while the command reads its input.

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        if (wanted := min(len(items), self._limit)) > len(self._local.worker_spec):
            self._local.scale(wanted)
        super().run(function, items, done, lost)

    def workers(self) -> dict[str, tuple[int, str]]:
        states = {nanny.status.name for nanny in list(self._local.workers.values())}
        if states and states <= {"failed", "closed"}:
            raise WorkerError(f"{NO_START} Try --workers 1.")
        return super().workers()


def dask_setup(worker: distributed.Worker) -> None:
    """Dask calls this in each local worker."""
    for name in _LOGGERS.split():
        logging.getLogger(name).setLevel(_SILENT)


def dask_teardown(worker: distributed.Worker) -> None:
    """Nothing is left to save, so wait neither for a running case nor for Python to tidy up."""
    print(end="", flush=True)
    os._exit(0)


@contextmanager
def connect(address: str) -> Iterator[Executor]:
    """To a running scheduler. For ``tls://``, Dask's own settings name the certificates."""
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
        for logger in map(logging.getLogger, _LOGGERS.split()):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(_SILENT)
        yield
