"""The interfaces but Stage and Topology. Coordinates are LPS millimetres throughout."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from asmfw.arrays import Array, Arrays
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.parallel.run import Map
from asmfw.plugin.base import Plugin
from asmfw.plugin.values import (
    CalibrationFit,
    Correspondence,
    Example,
    Fit,
    FitState,
    Label,
    LabelledScan,
    Problem,
    Scene,
    Verdict,
)


class CorrespondenceMethod(Plugin):
    """Places the same landmarks on every label.

    Capabilities: "incremental" (:meth:`extend` works), "parts" (shapes of several parts),
    "holes" (shapes with a hole), "sparse" (labels drawn on only some slices).

    Examples
    --------
    >>> labels = [asmfw.conformance.phantom(n) for n in (1, 2)]
    >>> [it.points.shape for it in recipe.correspondence.fit(labels, asmfw.serial_map, rng).shapes]
    [(300, 3), (300, 3)]
    """

    interface: ClassVar[str] = "correspondence"
    topologies: ClassVar[tuple[str, ...]] = ("surface",)

    @abstractmethod
    def fit(self, labels: Sequence[Label], map: Map, rng: np.random.Generator) -> Correspondence:
        """One shape for each label. Per-case work goes through `map`."""

    def extend(self, state: Arrays, labels: Sequence[Label], map: Map) -> Sequence[Shape]:
        """Shapes for further labels, in correspondence with those that gave `state`."""
        raise NotImplementedError

    def whole(self, labels: Sequence[Label], map: Map) -> Sequence[Shape] | None:
        """Shapes that cover each label from end to end, if the landmarks cover only what all share.

        Stages then learn from these, and results are like them.
        """
        return None

    def cleaning(self, label: Label) -> list[str]:
        """What a method that reads ``label.drawn()`` changes in it, in words for the user."""
        return []


class ShapeModel(Plugin):
    """Learns how shapes vary.

    Examples
    --------
    >>> class Leading(asmfw.ShapeModel):
    ...     def fit(self, aligned):
    ...         return asmfw.LinearModel.from_shapes(aligned).truncated(1)
    >>> Leading().fit(model.alignment[0]).basis.shape
    (900, 1)
    """

    interface: ClassVar[str] = "shape"

    @abstractmethod
    def fit(self, aligned: Sequence[Shape]) -> LinearModel:
        """A model of shapes that the core has already aligned."""


class AppearanceModel(Plugin):
    """Learns what the boundary looks like.

    Capabilities: "posterior" (``exp(score)`` is a probability), "incremental" (:meth:`update`
    works), "tunable" (:meth:`tune` works), "cascade" (learns from augmented copies and from
    ``Example.start``), "voxelwise" (:meth:`classify` gives a probability), "grey-invariant"
    (scaling and shifting a scan's grey values changes no score).

    Examples
    --------
    >>> appearance, scene = recipe.stages[0].appearance, asmfw.Scene(scan, step=2.0)
    >>> state = appearance.fit([appearance.sample(asmfw.Example(scene, shape, label), rng)], rng)
    >>> appearance.score(state, scene, shape, reach=2).shape
    (300, 5)
    """

    interface: ClassVar[str] = "appearance"

    @abstractmethod
    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        """What there is to learn from one example. It is all that :meth:`fit` sees of it."""

    @abstractmethod
    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        """The learned state."""

    @abstractmethod
    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        """Finite log-probabilities, up to a constant, that the boundary is at each candidate.

        The result is (landmarks, 2 reach + 1). Candidate c of a landmark lies
        ``(c - reach) * scene.step`` mm along its normal.
        """

    def wanted_examples(self) -> int:
        """For a "cascade" model: augmented copies are added until there are this many examples."""
        return 0

    def update(self, state: Arrays, samples: Sequence[Arrays]) -> Arrays:
        """The state that :meth:`fit` would give for the old samples and these together."""
        raise NotImplementedError

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        """A state that has also learned from further cases, though not exactly as in :meth:`fit`.

        They are `share` of all the cases, from 0 to 1. The others must not be forgotten.
        """
        raise NotImplementedError

    def classify(self, state: Arrays, scene: Scene, shape: Shape) -> Volume:
        """The probability that each voxel is inside. It becomes ``scene.probability``."""
        raise NotImplementedError


class Optimizer(Plugin):
    """Moves a shape to where the appearance model scores best.

    Examples
    --------
    >>> flat = asmfw.Problem(model.shape_model, lambda _, r: np.zeros((300, 2 * r + 1)), 1.0)
    >>> len(list(recipe.stages[0].optimizer.iterate(flat, asmfw.FitState(flat.model.mean))))
    1
    """

    interface: ClassVar[str] = "optimizer"

    @abstractmethod
    def iterate(self, problem: Problem, start: FitState) -> Iterator[FitState]:
        """One state after each iteration, and at least one. Each holds the constraints."""


class Initializer(Plugin):
    """Gives the first shape.

    Capabilities: "trained" (learns through :meth:`sample` and :meth:`fit`), "tunable"
    (:meth:`tune` works too).

    Examples
    --------
    >>> start = recipe.initializers[0].start({}, scan, model.shape_model, asmfw.Prompt((1, 2, 3)))
    >>> start.shape.centroid.round(6)
    array([1., 2., 3.])
    """

    interface: ClassVar[str] = "initializer"
    needs: ClassVar[str]
    """What the user must give, for error messages: "a seed (--seed X,Y,Z)"."""

    @abstractmethod
    def accepts(self, prompt: Prompt) -> bool:
        """Whether the prompt is of the kind that this initializer starts from."""

    @abstractmethod
    def start(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> FitState | None:
        """A start, or None if the structure is not in the scan.

        `scan` is whole and may be stored remotely: read it coarsely, or not at all.
        """

    def alternatives(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> Iterator[FitState]:
        """Other starts, best first. A few are tried if the first fit's predicted quality is low."""
        return iter(())

    def sample(self, scan: Volume, shape: Shape, radius: float, rng: np.random.Generator) -> Arrays:
        """What there is to learn from one whole scan. `radius` is the mean shape's."""
        raise NotImplementedError

    def imitate(self, truth: Shape, error: float, rng: np.random.Generator) -> FitState | None:
        """A start such as it would give for a training case that it had not seen, with `error`
        times its usual error. Without one, stages learn to start from the mean shape."""
        return None

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        """The learned state."""
        raise NotImplementedError

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        """As :meth:`AppearanceModel.tune`."""
        raise NotImplementedError


class Transform(Plugin):
    """Makes another training example from one.

    Examples
    --------
    >>> class Darker(asmfw.Transform):
    ...     def apply(self, case, rng):
    ...         image = asmfw.Volume(case.image.array - rng.uniform(0, 50), case.image.grid)
    ...         return asmfw.LabelledScan(image, case.shape, case.mask)
    >>> Darker().apply(asmfw.LabelledScan(scan, shape, label), rng).shape is shape
    True
    """

    interface: ClassVar[str] = "transform"

    probability: float = Field(1.0, ge=0, le=1)
    """The share of the augmented copies that it changes."""

    @abstractmethod
    def apply(self, case: LabelledScan, rng: np.random.Generator) -> LabelledScan:
        """A changed copy, whose landmarks and mask are still true of its image."""


class QualityEstimator(Plugin):
    """Says how far a result can be trusted, without its label.

    Capabilities: "tunable" (:meth:`tune` works; without it, an updated model keeps its state),
    "masks" (it judges fits that have no states, so it serves a segmenter and `asmfw score`).

    Examples
    --------
    >>> recipe.quality.name, model.calibration["greys"].shape
    ('calibrated', (4, 2))
    """

    interface: ClassVar[str] = "quality"

    @abstractmethod
    def features(self, fit: Fit) -> Arrays:
        """What there is to learn from one fit. It is all that :meth:`fit` sees of it."""

    @abstractmethod
    def fit(self, labels: Sequence[CalibrationFit], fits: Sequence[CalibrationFit]) -> Arrays:
        """The learned state.

        Parameters
        ----------
        labels
            Each training label, posing as a perfect fit. It has no probability, flat scores and
            no doubts. Its `dice` is with the model's own result for that case, or 1 if none.
        fits
            About as many as the recipe's ``calibration_fits``, which may be none.
        """

    def audit(self, labels: Sequence[CalibrationFit]) -> Sequence[str]:
        """For each of the labels that :meth:`fit` gets: why it looks wrong, or else nothing."""
        return [""] * len(labels)

    def tune(self, state: Arrays, labels: Sequence[CalibrationFit]) -> Arrays:
        """A state to which further cases are familiar too.

        `labels` are as in :meth:`fit`. They pose as fits by the model from before the update.
        """
        raise NotImplementedError

    @abstractmethod
    def judge(self, state: Arrays, fit: Fit) -> Verdict:
        """The verdict on a new fit."""
