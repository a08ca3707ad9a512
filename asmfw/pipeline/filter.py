"""The base of every filter: staleness, progress and abort."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, Self, TypeAlias, TypeVar

from asmfw.errors import Aborted
from asmfw.parallel.executor import Executor, open_executor
from asmfw.pipeline.fingerprint import fingerprint
from asmfw.plugin.values import Map

Output = TypeVar("Output")


@dataclass(frozen=True)
class Progress:
    filter: "Filter[Any]"
    task: str
    done: int
    total: int


Observer: TypeAlias = Callable[[Progress], None]


@dataclass(frozen=True)
class Run:
    """What a filter works with during one update."""

    filter: "Filter[Any]"
    executor: Executor
    observers: Sequence[Observer]

    def report(self, task: str, done: int, total: int) -> None:
        for observer in self.observers:
            observer(Progress(self.filter, task, done, total))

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

    def update(self, inner: "Filter[Output]") -> Output:
        """Update a filter that this one made for itself, with the same workers and observers."""
        return inner._refresh(self.executor, self.observers, set())


@dataclass(eq=False)
class Filter(ABC, Generic[Output]):
    """A dataclass whose fields are its inputs and parameters. Assign to them freely.

    A field that holds another filter is connected to that filter's output.
    """

    def __post_init__(self) -> None:
        self._observers: list[Observer] = []
        self._key: str | None = None
        self._output: Any = None
        self._aborted = False

    @abstractmethod
    def generate(self, run: Run) -> Output:
        """Compute the output. Connected filters are up to date."""

    def identity(self, run: Run) -> Any:
        """All that the output depends on. A filter that reads files adds their digests."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: it._key if isinstance(it, Filter) else it for name, it in values.items()}

    @property
    def output(self) -> Output:
        """The result of the last update."""
        if self._key is None:
            raise RuntimeError(f"{type(self).__name__} has no output before update().")
        return self._output

    def observe(self, *observers: Observer | None) -> Self:
        """Receive the progress of this filter, and of those upstream while it updates."""
        self._observers += filter(None, observers)
        return self

    def abort(self) -> None:
        """Make the running update raise :class:`Aborted`. Earlier outputs are kept."""
        self._aborted = True

    def update(self, workers: Any = None) -> Output:
        """Recompute what is stale, here and upstream, and return the output.

        `workers` is a number of threads, or a ``distributed.Client``.
        """
        with open_executor(workers) as executor:
            return self._refresh(executor, [], set())

    def _refresh(self, executor: Executor, outer: Sequence[Observer], fresh: set[int]) -> Output:
        if id(self) not in fresh:
            self._aborted = False
            run = Run(self, executor, [*self._observers, *outer, self._stop_if_aborted])
            for field in fields(self):
                if isinstance(upstream := getattr(self, field.name), Filter):
                    upstream._refresh(executor, run.observers, fresh)
            key = fingerprint([type(self).__qualname__, self.identity(run)])
            if key != self._key:
                self._output, self._key = self.generate(run), key
            fresh.add(id(self))
        return self.output

    def _stop_if_aborted(self, progress: Progress) -> None:
        if self._aborted:
            raise Aborted(f"{type(self).__name__} was aborted while {progress.task}.")


def run_once(work: Callable[[Run], Output], workers: Any, progress: Observer | None) -> Output:
    """Give a filter's workers, progress and abort to work that judges for itself what is stale."""
    return _Work(work).observe(progress).update(workers)


@dataclass(eq=False)
class _Work(Filter[Output]):
    work: Callable[[Run], Output]

    def identity(self, run: Run) -> Any:
        return None

    def generate(self, run: Run) -> Output:
        return self.work(run)


def output_of(value: Filter[Output] | Output) -> Output:
    """An input's value, whether it was connected or given directly."""
    return value.output if isinstance(value, Filter) else value
