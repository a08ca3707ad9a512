"""The base of every filter: staleness, progress and abort."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

from asmfw.fingerprint import fingerprint
from asmfw.parallel.executor import Executor, open_executor
from asmfw.parallel.run import Observed, Observer, Records, Run

Output = TypeVar("Output")


@dataclass(eq=False)
class Filter(Observed, ABC, Generic[Output]):
    """A dataclass whose fields are its inputs and parameters. Assign to them freely.

    A field that holds another filter is connected to that filter's output.

    Notes
    -----
    A filter keeps its last output, under a key that hashes its fields and its inputs' keys. Files
    count by their bytes. A plugin counts by every file of its package, and by the modules that it
    imports from outside the installed libraries, so an edit is never served stale. Filters run in
    the caller's process, and only their ``map`` reaches Dask.

    ``observe(callback)`` receives each :class:`Progress`, also from upstream. ``abort()`` makes the
    running update raise :class:`Aborted`, and finished filters keep their outputs.

    Examples
    --------
    >>> import dataclasses
    >>> @dataclasses.dataclass(eq=False)
    ... class Brightest(asmfw.Filter):
    ...     image: asmfw.Filter
    ...
    ...     def generate(self, run):
    ...         return int(self.image.output.array.max())
    >>> Brightest(asmfw.ReadImage(label)).update()
    1
    """

    def __post_init__(self) -> None:
        Observed.__init__(self)
        self._key: str | None = None
        self._output: Any = None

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

    def update(self, workers: Any = None, *, records: Records | None = None) -> Output:
        """Recompute what is stale, here and upstream, and return the output.

        `workers` is a number of threads, or a ``distributed.Client``. `records` keep each long
        step, so that an update that was stopped goes on.
        """
        with open_executor(workers) as executor:
            return self._refresh(executor, [], records, set())

    def update_within(self, run: Run) -> Output:
        """Update as a part of other work, with its workers and observers."""
        return self._refresh(run.executor, run.observers, run.records, set())

    def _refresh(
        self,
        executor: Executor,
        outer: Sequence[Observer],
        records: Records | None,
        fresh: set[int],
    ) -> Output:
        if id(self) not in fresh:
            run = self._begin(executor, outer, records)
            for field in fields(self):
                if isinstance(upstream := getattr(self, field.name), Filter):
                    upstream._refresh(executor, run.observers, records, fresh)
            key = fingerprint([type(self).__qualname__, self.identity(run)])
            if key != self._key:
                self._output, self._key = self.generate(run), key
            fresh.add(id(self))
        return self.output


def output_of(value: Filter[Output] | Output) -> Output:
    """An input's value, whether it was connected or given directly."""
    return value.output if isinstance(value, Filter) else value
