"""Items go to worker processes in batches. Those that were on a worker when it died go again."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from asmfw.parallel.batches import Outcome
from asmfw.parallel.executor import KILLED, Done, Lost, WorkerError

ATTEMPTS = 3
_BATCH_SECONDS = 0.5
"""Quicker items travel together, since Dask spends several milliseconds on each task."""


class Attempt:
    """One pass over some items, known by their indices."""

    def __init__(self, indices: Iterable[int], done: Done, *, alone: bool) -> None:
        self.waiting = deque(indices)
        self.alone = alone
        """Whether each item must have a worker to itself, so that a death is surely its own."""
        self.killed: list[int] = []
        self._done, self._seconds = done, 0.0

    def take(self, threads: int) -> list[int]:
        """The next batch, for one of `threads` in all."""
        wanted = 1 if self.alone or not self._seconds else _BATCH_SECONDS / self._seconds
        size = max(int(min(wanted, len(self.waiting) / (4 * threads))), 1)
        return [self.waiting.popleft() for _ in range(size)]

    def finish(self, batch: list[int], outcome: Outcome) -> None:
        if outcome.error is not None:
            raise outcome.error
        # Slow to trust quick items: a resumed run meets its finished cases first.
        self._seconds = max(outcome.seconds / len(batch), self._seconds / 2)
        for index, result in zip(batch, outcome.results, strict=True):
            self._done(index, result)


def persevere(
    work_off: Callable[[Attempt], None], items: Sequence[Any], done: Done, lost: Lost | None
) -> None:
    """Give an item up only when it has also killed the workers that it had to itself."""
    left: Iterable[int] = range(len(items))
    for number in range(ATTEMPTS):
        attempt = Attempt(left, done, alone=number > 0)
        work_off(attempt)
        left = sorted(attempt.killed)
    for index in left:
        if lost is None:
            item = items[index]
            name = getattr(item[0] if isinstance(item, tuple) and item else item, "id", None)
            raise WorkerError(f"{f'case {name}' if name else 'one step'}: {KILLED}")
        lost(index)
