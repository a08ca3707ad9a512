"""One run of some work: its workers, its progress, and a way to stop it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from asmfw.arrays import Arrays
from asmfw.errors import Aborted
from asmfw.parallel.executor import Executor, open_executor

Item = TypeVar("Item")
Result = TypeVar("Result")


class Map(Protocol):
    """Runs a function on each item, perhaps on other machines, and keeps the order.

    The function and the items must pickle: use a method or ``functools.partial``.

    Examples
    --------
    >>> def widths(labels, map: asmfw.Map):
    ...     return map(np.ptp, labels)
    >>> print(*widths([[1, 4], [0, 9]], asmfw.serial_map))
    3 9
    """

    def __call__(
        self, function: Callable[[Item], Result], items: Iterable[Item], /
    ) -> list[Result]: ...


class Records(Protocol):
    """Keeps what a run has computed, so that it can be stopped and started again."""

    def resumed(self, key: str, compute: Callable[[], Arrays]) -> Arrays: ...


def serial_map(function: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]:
    """The plain loop, for use inside a task and in tests.

    Examples
    --------
    >>> asmfw.serial_map(abs, [-1, 2])
    [1, 2]
    """
    return [function(item) for item in items]


@dataclass(frozen=True)
class Progress:
    """What an observer is told: a filter's task, and how much of it is done.

    Examples
    --------
    >>> events = []
    >>> _ = asmfw.Segment(scan, model, case.read_prompt()).observe(events.append).update()
    >>> [(it.task, it.done, it.total) for it in events]
    [('segmenting', 0, 1), ('segmenting', 1, 1)]
    """

    filter: "Observed"
    task: str
    done: int
    total: int


Observer: TypeAlias = Callable[[Progress], None]


class Observed:
    """Work that reports its progress, and that an observer can stop."""

    def __init__(self) -> None:
        self._observers: list[Observer] = []
        self._aborted = False

    def observe(self, *observers: Observer | None) -> Self:
        """Receive the progress of this work, and of any upstream of it."""
        self._observers += filter(None, observers)
        return self

    def abort(self) -> None:
        """Make the running work raise :class:`Aborted`. Earlier outputs are kept."""
        self._aborted = True

    def _begin(
        self, executor: Executor, outer: Sequence[Observer] = (), records: Records | None = None
    ) -> "Run":
        self._aborted = False
        return Run(self, executor, [*self._observers, *outer, self._stop_if_aborted], records)

    def _stop_if_aborted(self, progress: Progress) -> None:
        if self._aborted:
            raise Aborted(f"the work was aborted while {progress.task}.")


@dataclass(frozen=True)
class Run:
    filter: Observed
    executor: Executor
    observers: Sequence[Observer]
    records: Records | None = None

    def report(self, task: str, done: int, total: int) -> None:
        for observer in self.observers:
            observer(Progress(self.filter, task, done, total))

    def resumed(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """What a stopped run had computed under `key`, a digest of all that it depends on."""
        return self.records.resumed(key, compute) if self.records else compute()

    def map(self, task: str, *, if_killed: Callable[[Any], Any] | None = None) -> Map:
        """A parallel map that reports its progress under the name `task`.

        An item that keeps killing its worker is an error, unless `if_killed` gives its result.
        """

        def mapped(function: Callable[[Any], Any], items: Iterable[Any], /) -> list[Any]:
            listed = list(items)
            results: dict[int, Any] = {}

            def done(index: int, result: Any) -> None:
                results[index] = result
                self.report(task, len(results), len(listed))

            lost = (lambda index: done(index, if_killed(listed[index]))) if if_killed else None
            self.report(task, 0, len(listed))
            self.executor.run(function, listed, done, lost)
            return [results[index] for index in range(len(listed))]

        return mapped


def run_once(work: Callable[[Run], Result], workers: Any, progress: Observer | None) -> Result:
    """Give workers, progress and abort to work that judges for itself what is stale."""
    with open_executor(workers) as executor:
        return work(Observed().observe(progress)._begin(executor))
