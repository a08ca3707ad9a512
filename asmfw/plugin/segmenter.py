"""The interface of a method that labels every structure of a scan at once."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

from asmfw.arrays import Array, Arrays
from asmfw.geometry.volume import Volume
from asmfw.parallel.run import Map, serial_map
from asmfw.plugin.base import Plugin

IGNORED = 255
"""In a map of classes, a voxel that nobody labelled."""


class TrainingScan(Protocol):
    """A reference to one training case. Read it inside the mapped function.

    Examples
    --------
    >>> def largest(scan: asmfw.TrainingScan):
    ...     return np.bincount(scan.classes().array.ravel())[1 : asmfw.IGNORED].argmax() + 1
    """

    @property
    def id(self) -> str: ...

    @property
    def labelled(self) -> Array:
        """(structures,) bool: those that its label covers. The others pass for background."""

    def channels(self) -> Sequence[Volume]:
        """The whole scan. Further channels may lie on grids of their own."""

    def classes(self) -> Volume:
        """uint8: n in the n-th structure, from 1, or ``IGNORED``. Beyond it is background."""


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """What a :class:`Segmenter` learns from, and the means to do so.

    Examples
    --------
    >>> asmfw.TrainingSet([], structures=3).resumed("weights", lambda: {"w": np.ones(1)})
    {'w': array([1.])}
    """

    scans: Sequence[TrainingScan]
    structures: int
    unlabelled: Sequence[TrainingScan] = ()
    """They have only ``id`` and ``channels()``."""
    random_state: int = 0
    map: Map = serial_map
    report: Callable[[str, int, int], None] = lambda task, done, total: None
    """Tells the user of a task's progress, and raises if they have stopped the work."""
    resumed: Callable[[str, Callable[[], Arrays]], Arrays] = lambda name, compute: compute()
    """Computes a named step, unless a run that was stopped had finished it."""
    threads: int = 1
    """How many to use for work that does not go through `map`."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a :class:`Segmenter` finds in a scan.

    Examples
    --------
    >>> asmfw.Prediction(label, [["it is twice the usual size"]]).reasons[0]
    ['it is twice the usual size']
    """

    classes: Volume
    """uint8, on a block of the first channel's grid: n in the n-th structure, and else 0."""
    reasons: Sequence[Sequence[str]]
    """For each structure, why a person should look at it, each as a clause."""
    doubts: Array | None = None
    """(structures, n), for the quality estimator: logarithms of losses of Dice that grow as the
    result gets worse. The first is the segmenter's own best guess."""


class Segmenter(Plugin):
    """Labels every structure of a whole scan at once, with no prompt.

    Capabilities: "incremental" (:meth:`update` works), "semi-supervised" (learns from
    ``TrainingSet.unlabelled``).

    Examples
    --------
    >>> class Bright(asmfw.Segmenter):
    ...     def fit(self, training):
    ...         return {"level": np.array(100)}
    ...
    ...     def apply(self, state, channels):
    ...         inside = np.uint8(channels[0].array > state["level"])
    ...         return asmfw.Prediction(asmfw.Volume(inside, channels[0].grid), [[]])
    >>> print(Bright().apply({"level": 0}, [label]).classes.array.max())
    1
    """

    interface: ClassVar[str] = "segmenter"

    def check_installed(self) -> None:
        """Raise :class:`InputError` if something that it needs is missing, before any work."""

    @abstractmethod
    def fit(self, training: TrainingSet) -> Arrays:
        """The learned state."""

    def fit_holding_out(
        self, training: TrainingSet, held_out: Sequence[int]
    ) -> tuple[Arrays, Arrays]:
        """A state that has not learned from the scans at these indices, and one that has.

        The first calibrates the predicted quality. By default, :meth:`fit` runs twice.
        """
        others = replace(
            training,
            scans=[it for row, it in enumerate(training.scans) if row not in held_out],
            resumed=lambda name, compute: training.resumed(f"holding out {name}", compute),
        )
        return self.fit(others), self.fit(training)

    @abstractmethod
    def apply(self, state: Arrays, channels: Sequence[Volume]) -> Prediction:
        """The structures in one scan."""

    def apply_from(self, state: Arrays, channels: Sequence[Volume], classes: Volume) -> Prediction:
        """The same, given a user's rough `classes` to start from. By default they go unused."""
        return self.apply(state, channels)

    def update(self, state: Arrays, training: TrainingSet) -> Arrays:
        """The state after learning from these further scans. The old ones are not at hand."""
        raise NotImplementedError
