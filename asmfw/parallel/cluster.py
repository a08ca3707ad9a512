"""A map on dask.distributed.

Each batch is pinned to one worker. Left to itself, the scheduler would carry a case that kills its
worker to one worker after another, and then blame every case that was queued beside it.
"""

import logging
import pickle
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import Any

import dask
import distributed
import numpy as np

from asmfw.errors import InputError
from asmfw.parallel.backlog import Backlog
from asmfw.parallel.executor import Done, Executor, Function, Lost, WorkerError
from asmfw.parallel.parcels import Outcome, pack

_log = logging.getLogger("asmfw")
_POLL_SECONDS = 0.25
_PATIENCE_SECONDS = 30
"""How long a worker may pause for memory, and how long we wait for workers in silence."""
_SAME_EVERYWHERE = "Every worker needs the same asmfw and plugins, and the data at the same paths."


class Cluster(Executor):
    def __init__(
        self, client: distributed.Client, *, tend: Callable[[], None] | None = None
    ) -> None:
        """`tend` restarts workers that are our own processes, and so have all that we have."""
        self.client, self.tend = client, tend
        self.homes: dict[Hashable, str] = {}
        self.seen: dict[Any, bool] | None = None if tend else {}
        self.warned: set[str] = set()

    @classmethod
    def of(cls, client: Any) -> "Cluster":
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise InputError(
                f"workers is {client!r}. Give a number of threads, or a distributed.Client."
            )
        return cls(client)

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        if items:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                _Map(self, function, items, done, lost).run()


@dataclass(frozen=True)
class _Sent:
    batch: list[int]
    worker: str
    alone: bool


class _Map:
    def __init__(
        self,
        cluster: Cluster,
        function: Function,
        items: Sequence[Any],
        done: Done,
        lost: Lost | None,
    ) -> None:
        self.cluster, self.client, self.items, self.done = cluster, cluster.client, items, done
        self.backlog = Backlog(items, cluster.homes, lost)
        self.threads: dict[str, int] = {}
        """Of each worker that can take work."""
        self.unfit: dict[str, str] = {}
        self.paused_since: dict[str, float] = {}
        self.sent: dict[futures.Future[bytes], _Sent] = {}
        self.polled, self.staffed = 0.0, time.monotonic()
        self.task = _task()
        # A task, not scattered data: the scheduler makes it again if its worker dies.
        self.name = uuid.uuid4().hex
        parcel, key = self._wrap(function), f"asmfw_function-{self.name}"
        self.function = self._ask(self.client.submit, np.asarray, parcel, key=key)

    def run(self) -> None:
        try:
            while self.backlog.unfinished:
                if not self.sent or time.monotonic() - self.polled > _POLL_SECONDS:
                    self._poll()
                self._hand_out()
                if not self.sent:
                    time.sleep(_POLL_SECONDS / 5)
                for future in futures.wait(self.sent, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                    self._receive(future)
            self._name_the_unfit()
        finally:
            for future in self.sent:
                future.cancel()
            self.function.release()

    def _wrap(self, value: Any) -> np.ndarray:
        """Dask moves an array without copying it, and never looks inside."""
        return np.frombuffer(pickle.dumps(pack(value, self.cluster.seen)), np.uint8)

    def _ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            if self.client.status != "running":
                raise OSError
            return method(*arguments, **options)
        except (OSError, futures.CancelledError, distributed.client.ClosedClientError):
            raise WorkerError(
                "the connection to the scheduler was lost. Run the same command again."
            ) from None

    def _poll(self) -> None:
        """Learn which workers have come, gone or run out of memory."""
        if self.cluster.tend:
            self.cluster.tend()
        workers = self._ask(self.client.run_on_scheduler, _roll_call())
        now = self.polled = time.monotonic()
        paused = [name for name, (_, status) in workers.items() if status == "paused"]
        self.paused_since = {name: self.paused_since.get(name, now) for name in paused}
        fit = {name: it for name, it in workers.items() if name not in self.unfit}
        self.threads = {name: n for name, (n, status) in fit.items() if status == "running"}
        for future, sent in list(self.sent.items()):
            stuck = now - self.paused_since.get(sent.worker, now) > _PATIENCE_SECONDS
            if (sent.worker not in workers or stuck) and future.cancel():
                self.backlog.died(self.sent.pop(future).batch)
        if workers and not fit:
            worker = next(iter(workers))
            raise WorkerError(f"worker {worker}: {self.unfit[worker]}. {_SAME_EVERYWHERE}")
        self._name_the_unfit()
        if self.threads:
            self.staffed = now
        elif now - self.staffed > _PATIENCE_SECONDS:
            self._warn("the cluster has no worker that can take work. Waiting for one.")

    def _hand_out(self) -> None:
        held: defaultdict[str, list[_Sent]] = defaultdict(list)
        for sent in self.sent.values():
            held[sent.worker].append(sent)
        backlog, total = self.backlog, sum(self.threads.values())
        # While there are suspects, as many workers get nothing else until they are empty.
        free = [name for name in self.threads if not any(sent.alone for sent in held[name])]
        free.sort(key=lambda name: len(held[name]))
        reserved, free = free[: len(backlog.suspects)], free[len(backlog.suspects) :]
        for worker in reserved:
            if not held[worker]:
                self._send(_Sent([backlog.suspects.popleft()], worker, alone=True))
        # A second batch for each thread hides the round trip, but must not leave another idle.
        for depth, spare in ((1, 0), (2, total)):
            for worker in free:
                while len(held[worker]) < depth * self.threads[worker] and backlog.waiting > spare:
                    held[worker].append(_Sent(backlog.take(worker, total), worker, alone=False))
                    self._send(held[worker][-1])

    def _send(self, sent: _Sent) -> None:
        batch = self._wrap([self.items[index] for index in sent.batch])
        pool = self.client.get_executor(workers=[sent.worker], pure=False)
        self.sent[self._ask(pool.submit, self.task, self.name, self.function, batch)] = sent

    def _receive(self, future: futures.Future[Any]) -> None:
        sent = self.sent.pop(future)
        try:
            reply = self._ask(future.result)
        except distributed.KilledWorker:  # One that came back at the same address.
            self.backlog.died(sent.batch)
            return
        outcome = Outcome(unfit=reply) if isinstance(reply, str) else pickle.loads(reply)
        if outcome.unfit:
            self.unfit[sent.worker] = outcome.unfit
            self.threads.pop(sent.worker, None)
            self.backlog.put_back(sent.batch)
            return
        if outcome.error is not None:
            raise outcome.error
        self.backlog.finish(sent.batch, sent.worker, outcome.seconds)
        for index, result in zip(sent.batch, outcome.results, strict=True):
            self.done(index, result)

    def _name_the_unfit(self) -> None:
        for worker, reason in self.unfit.items():
            self._warn(f"worker {worker} is left out: {reason}. {_SAME_EVERYWHERE}")

    def _warn(self, text: str) -> None:
        if text not in self.cluster.warned:
            self.cluster.warned.add(text)
            _log.warning("asmfw: warning: %s", text)


def _task() -> Callable[..., bytes | str]:
    """Inner functions are pickled whole, so these run where asmfw is not installed."""

    def asmfw(*arguments: Any) -> bytes | str:
        try:
            from asmfw.parallel.parcels import perform
        except ImportError as error:
            return f"it lacks asmfw, or has another version of it ({error})"
        return perform(*arguments)

    return asmfw


def _roll_call() -> Callable[..., dict[str, tuple[int, str]]]:
    def roll_call(dask_scheduler: Any) -> dict[str, tuple[int, str]]:
        return {name: (it.nthreads, it.status.name) for name, it in dask_scheduler.workers.items()}

    return roll_call
