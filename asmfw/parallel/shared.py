"""Places other than paths that a worker must be able to see."""

from abc import ABC, abstractmethod


class Shared(ABC):
    """Like a ``Path``, one of these in a task is looked for by the worker before it starts."""

    @abstractmethod
    def exists(self) -> bool: ...
