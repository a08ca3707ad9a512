"""Which items of a map go to which worker next, and what to do when a worker dies."""

from collections import Counter, deque
from collections.abc import Hashable, Sequence
from typing import Any

from asmfw.parallel.executor import KILLED, Lost, WorkerError

ATTEMPTS = 3
"""An item is given up after this many deaths. From the second attempt on, it runs alone."""
_BATCH_SECONDS = 0.5
"""Quicker items travel together, since Dask spends several milliseconds on each task."""


def case_id(item: Any) -> Hashable | None:
    """The id of the case that an item is, or starts with."""
    name = getattr(item[0] if isinstance(item, tuple) and item else item, "id", None)
    return name if isinstance(name, str) else None


class Backlog:
    def __init__(self, items: Sequence[Any], homes: dict[Hashable, str], lost: Lost | None) -> None:
        """`homes` names the worker that last had each case, and so may still hold its crop."""
        self._items, self._homes, self._lost = items, homes, lost
        self._queues: dict[str | None, deque[int]] = {None: deque()}
        for index, item in enumerate(items):
            self._queues.setdefault(homes.get(case_id(item)), deque()).append(index)
        self._deaths: Counter[int] = Counter()
        self._seconds: float | None = None
        self.suspects: deque[int] = deque()
        """Items that were on a worker when it died."""
        self.waiting = self.unfinished = len(items)

    def take(self, worker: str, threads: int) -> list[int]:
        """A batch for `worker`, one of `threads` in all: its own cases first."""
        wanted = 1 if self._seconds is None else _BATCH_SECONDS / max(self._seconds, 1e-6)
        size = max(int(min(wanted, self.waiting / (4 * threads))), 1)
        queue = self._queues.get(worker) or self._queues[None]
        queue = queue or max(self._queues.values(), key=len)
        batch = [queue.popleft() for _ in range(min(size, len(queue)))]
        self.waiting -= len(batch)
        return batch

    def finish(self, batch: list[int], worker: str, seconds: float) -> None:
        self.unfinished -= len(batch)
        # Slow to trust quick items: a resumed run meets its finished cases first.
        self._seconds = max(seconds / len(batch), (self._seconds or 0) / 2)
        for index in batch:
            if (name := case_id(self._items[index])) is not None:
                self._homes[name] = worker

    def put_back(self, batch: list[int]) -> None:
        self._queues[None].extendleft(reversed(batch))
        self.waiting += len(batch)

    def died(self, batch: list[int]) -> None:
        for index in batch:
            self._deaths[index] += 1
            if self._deaths[index] < ATTEMPTS:
                self.suspects.append(index)
            elif self._lost is None:
                name = case_id(self._items[index])
                raise WorkerError(f"{f'case {name}' if name else 'one step'}: {KILLED}")
            else:
                self.unfinished -= 1
                self._lost(index)
