"""The worker processes and connections that a command starts."""

import asyncio
import logging
import pickle
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from asmfw.parallel.backlog import Backlog
from asmfw.parallel.child import BROKEN, Child
from asmfw.parallel.executor import Done, Executor, Function, Lost, Threads, WorkerError

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_STARTED_AT_ONCE = 2
_SETTINGS: dict[str, Any] = {
    # Nobody reads these measurements, and taking them costs the workers' own cores.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.client.scheduler-info-interval": "1h",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.idle-timeout": None,
    # Dask opens an HTTP port even with no dashboard. These leave nothing behind it.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class LocalProcesses(Executor):
    """A Dask cluster on loopback, with a throwaway TLS key to keep this machine's other users out.

    It has no nannies: they start workers one import after another, and wait for them to stop.
    """

    def __init__(self, workers: int, stack: ExitStack) -> None:
        self._limit, self._stack = workers, stack
        self._children: list[Child] = []
        self._cluster: Executor | None = None
        self._invitation: tuple[Any, ...] = ()
        stack.callback(self._stop)
        self._grow(_STARTED_AT_ONCE)

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        self._grow(len(items))
        self._cluster = self._cluster or self._start()
        self._cluster.run(function, items, done, lost)

    def _grow(self, wanted: int) -> None:
        while len(self._children) < min(wanted, self._limit):
            self._children.append(self._child())

    def _child(self) -> Child:
        child = Child()
        child.send(_warm_up)
        if self._invitation:
            child.send(_work, *self._invitation)
        return child

    def _replace_dead(self) -> None:
        for number, child in enumerate(self._children):
            if child.process.poll() == BROKEN:
                raise WorkerError("a worker process could not run. Try --workers 1.")
            if child.process.poll() is not None:
                child.stop()
                self._children[number] = self._child()

    def _stop(self) -> None:
        while self._children:
            self._children.pop().stop()

    def _start(self) -> Executor:
        import dask
        import distributed

        from asmfw.parallel.cluster import Cluster

        enter = self._stack.enter_context
        enter(_quiet())
        enter(dask.config.set(_SETTINGS))
        scratch = enter(tempfile.TemporaryDirectory(prefix="asmfw-", ignore_cleanup_errors=True))
        local = distributed.LocalCluster(
            n_workers=0,
            processes=True,
            security=True,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            scheduler_sync_interval="1h",
            silence_logs=False,
        )
        enter(local)
        self._invitation = (local.scheduler_address, local.security, scratch)
        for child in self._children:
            child.send(_work, *self._invitation)
        client = enter(distributed.Client(local, set_as_default=False))
        self._stack.callback(self._stop)  # First, or the scheduler would wait for them.
        return Cluster(client, tend=self._replace_dead)


def _warm_up() -> None:
    """Import while the parent does."""
    import distributed  # noqa: F401

    import asmfw.parallel.parcels  # noqa: F401


def _work(address: str, security: Any, scratch: str) -> None:
    import dask
    import distributed

    async def serve() -> None:
        async with distributed.Worker(
            address,
            nthreads=1,
            memory_limit=0,  # A worker that Dask pauses for memory may never resume.
            security=security,
            host=_LOOPBACK,
            protocol="tls",
            dashboard=False,
            dashboard_address=f"{_LOOPBACK}:0",
            local_directory=scratch,
        ) as worker:
            await worker.finished()
        raise SystemExit

    with _quiet(), dask.config.set(_SETTINGS):
        asyncio.run(serve())


class OneProcess(Executor):
    """One worker needs no scheduler. Work runs here, unless the run must outlive a crash."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._child: Child | None = None

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        if lost is None:
            Threads(1).run(function, items, done)
            return
        from asmfw.parallel.parcels import pack, perform

        backlog, name = Backlog(items, {}, lost), uuid.uuid4().hex
        unsent = parcel = pickle.dumps(pack(function))
        while backlog.unfinished:
            if self._child is None:
                self._child = Child()
                self._stack.callback(self._child.stop)
            batch = [backlog.suspects.popleft()] if backlog.suspects else backlog.take("", 1)
            self._child.send(perform, name, unsent, pickle.dumps(pack([items[n] for n in batch])))
            if (reply := self._child.receive()) is None:
                self._child.stop()
                self._child, unsent = None, parcel
                backlog.died(batch)
                continue
            outcome, unsent = pickle.loads(reply), b""
            if outcome.error or outcome.unfit:
                raise outcome.error or WorkerError(f"the worker cannot go on: {outcome.unfit}.")
            backlog.finish(batch, "", outcome.seconds)
            for index, result in zip(batch, outcome.results, strict=True):
                done(index, result)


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
        # Dask gives some inner loggers a level of their own, which their parent's does not change.
        inner = ("distributed.client", "tornado.application")
        names = ("distributed", "tornado", "asyncio", "concurrent.futures", *inner)
        for logger in map(logging.getLogger, names):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield
