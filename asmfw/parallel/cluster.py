"""A map on a ``distributed.Client``.

Each batch names its worker. Left to choose, the scheduler would give work to unfit workers, and
carry a case that kills its worker to one after another, blaming every case queued beside it.

Workers read scans and write masks themselves, though samples and fitted stages pass through the
client. A model is sent once to each worker for each step. Quick cases travel in batches of about
half a second. A case whose worker dies is run again on its own once the others are done, and fails
after three deaths, whatever the scheduler's ``allowed-failures``.
"""

import logging
import operator
import pickle
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import cache
from typing import Any

import dask
import distributed
import numpy as np

from asmfw.errors import InputError
from asmfw.parallel.attempts import Attempt, persevere
from asmfw.parallel.batches import Outcome, Unfit, exists, pack
from asmfw.parallel.executor import Done, Executor, Function, Lost, WorkerError

_POLL_SECONDS = 0.25
_PATIENCE_SECONDS = 30
"""How long a worker may pause for memory, and how long we wait for workers in silence."""
_SAME_EVERYWHERE = "Every worker needs the same asmfw and plugins, and the data at the same paths."


class Cluster(Executor):
    def __init__(self, client: Any) -> None:
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise InputError(
                f"workers is {client!r}. Give a number of threads, or a distributed.Client."
            )
        self.client = client
        self.visible: Callable[[Any], bool] | None = cache(exists)
        self.warn = cache(lambda it: logging.getLogger("asmfw").warning("asmfw: warning: %s", it))

    def run(
        self, function: Function, items: Sequence[Any], done: Done, lost: Lost | None = None
    ) -> None:
        if items:
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                job = _Map(self, function, items)
                try:
                    persevere(job.work_off, items, done, lost)
                finally:
                    job.release()

    def workers(self) -> dict[str, tuple[int, str]]:
        """The threads and the status of each."""
        # A lambda is pickled whole, so the scheduler needs no asmfw.
        return self.ask(
            self.client.run_on_scheduler,
            lambda dask_scheduler: {
                name: (it.nthreads, it.status.name) for name, it in dask_scheduler.workers.items()
            },
        )

    def ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            if self.client.status != "running":
                raise OSError
            return method(*arguments, **options)
        except (OSError, futures.CancelledError, distributed.client.ClosedClientError):
            raise WorkerError(
                "the connection to the scheduler was lost. Run the same command again."
            ) from None


class _Map:
    def __init__(self, cluster: Cluster, function: Function, items: Sequence[Any]) -> None:
        self.cluster, self.client, self.items = cluster, cluster.client, items
        self.threads: dict[str, int] = {}
        """Of each worker that can take work."""
        self.unfit: dict[str, BaseException] = {}
        self.last_running: dict[str, float] = {}
        self.loaded: dict[str, distributed.Future] = {}
        self.sent: dict[futures.Future[Any], tuple[str, list[int]]] = {}
        self.polled, self.staffed = 0.0, time.monotonic()
        # A task, not scattered data: the scheduler makes it again if its worker dies.
        key = f"asmfw-{uuid.uuid4().hex}"
        self.function = cluster.ask(self.client.submit, np.asarray, self._pack(function), key=key)

    def work_off(self, attempt: Attempt) -> None:
        while attempt.waiting or self.sent:
            if not self.sent or time.monotonic() - self.polled > _POLL_SECONDS:
                self._poll(attempt)
            self._hand_out(attempt)
            if not self.sent:
                time.sleep(_POLL_SECONDS / 10)
            for future in futures.wait(self.sent, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                self._receive(future, attempt)
        self._name_the_unfit()

    def release(self) -> None:
        for future in self.sent:
            future.cancel()
        for held in (self.function, *self.loaded.values()):
            held.release()

    def _pack(self, value: Any) -> np.ndarray:
        """Dask moves an array without copying it, and never looks inside."""
        return np.frombuffer(pack(value, self.cluster.visible), np.uint8)

    def _poll(self, attempt: Attempt) -> None:
        """Learn which workers have come, gone or paused for memory, perhaps for ever."""
        workers = self.cluster.workers()
        now = self.polled = time.monotonic()
        fit = {name: it for name, it in workers.items() if name not in self.unfit}
        self.threads = {name: n for name, (n, status) in fit.items() if status == "running"}
        self.last_running |= dict.fromkeys(self.threads, now)
        for future, (worker, _) in list(self.sent.items()):
            paused = worker not in self.threads and now - self.last_running[worker]
            if (worker not in workers or paused > _PATIENCE_SECONDS) and future.cancel():
                attempt.killed += self.sent.pop(future)[1]
        if workers and not fit:
            worker = next(iter(workers))
            raise WorkerError(f"worker {worker}: {self.unfit[worker]}. {_SAME_EVERYWHERE}")
        self._name_the_unfit()
        if self.threads:
            self.staffed = now
        elif now - self.staffed > _PATIENCE_SECONDS:
            self.cluster.warn("the cluster has no worker that can take work. Waiting for one.")

    def _hand_out(self, attempt: Attempt) -> None:
        held, total = Counter(it for it, _ in self.sent.values()), sum(self.threads.values())
        # A second batch for each thread hides the round trip, but must not leave another idle.
        for depth, spare in ((1, 0), (2, total)):
            for worker, threads in self.threads.items():
                room = 1 if attempt.alone else depth * threads
                while held[worker] < room and len(attempt.waiting) > spare:
                    self.cluster.ask(self._send, worker, attempt.take(total))
                    held[worker] += 1

    def _send(self, worker: str, batch: list[int]) -> None:
        there = {"workers": [worker], "pure": False}
        if worker not in self.loaded:
            self.loaded[worker] = self.client.submit(_loader(), self.function, **there)
        packed = self._pack([self.items[index] for index in batch])
        pool = self.client.get_executor(**there)
        self.sent[pool.submit(operator.call, self.loaded[worker], packed)] = worker, batch

    def _receive(self, future: futures.Future[Any], attempt: Attempt) -> None:
        worker, batch = self.sent.pop(future)
        try:
            reply = self.cluster.ask(future.result)
        except distributed.KilledWorker:  # The scheduler noticed first.
            attempt.killed += batch
            self.threads.pop(worker, None)
            self.loaded.pop(worker, None)
            return
        outcome = Outcome(error=Unfit(reply)) if isinstance(reply, str) else pickle.loads(reply)
        if isinstance(outcome.error, Unfit):
            self.unfit[worker] = outcome.error
            self.threads.pop(worker, None)
            attempt.waiting.extendleft(reversed(batch))
        else:
            attempt.finish(batch, outcome)

    def _name_the_unfit(self) -> None:
        for worker, reason in self.unfit.items():
            self.cluster.warn(f"worker {worker} is left out: {reason}. {_SAME_EVERYWHERE}")


def _loader() -> Callable[[bytes], Callable[[bytes], bytes | str]]:
    """An inner function is pickled whole, so this one runs where asmfw is not installed."""

    def load(function: bytes) -> Callable[[bytes], bytes | str]:
        try:
            from asmfw.parallel.batches import Work
        except ImportError as error:
            reason = f"it lacks asmfw, or has another version of it ({error})"
            return lambda _: reason
        return Work(function)

    return load
