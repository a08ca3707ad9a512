"""What the core hands to plugins, and what they hand back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid, transform
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume


class Label(Protocol):
    """A reference to one training case's structure. Read it inside the mapped function.

    Examples
    --------
    >>> phantom = asmfw.conformance.phantom(1)
    >>> phantom.mask().array.dtype, phantom.prompt().seed.shape
    (dtype('bool'), (3,))
    """

    @property
    def id(self) -> str: ...

    def mask(self) -> Volume:
        """One solid for each part, in a border of zeros, cleaned of what is small and stray."""

    def surface(self) -> Shape:
        """What landmarks must lie on: the mesh, if one was given, or the mask's smooth surface."""

    def drawn(self) -> Volume:
        """The label as it was drawn, which may be on only some slices."""

    def prompt(self) -> Prompt:
        """The case's own seed and contours, if it has any."""


@dataclass(frozen=True, eq=False)
class Correspondence:
    """Shapes with one topology, each where its label lies, in the labels' order.

    Examples
    --------
    >>> asmfw.Correspondence((ball, ball.displaced(np.ones(200)))).state
    {}
    """

    shapes: tuple[Shape, ...]
    state: Arrays = field(default_factory=dict)
    """What the method needs to place landmarks on further labels."""


@dataclass(frozen=True, eq=False)
class Scene:
    """A case's image as one stage sees it.

    Examples
    --------
    >>> asmfw.Scene(scan, step=2.0).profiles(shape, length=7, reach=2).shape
    (300, 5, 7)
    """

    image: Volume
    """A float32 crop round the structure, blurred to the stage's resolution."""
    step: float
    """The stage's resolution: millimetres between samples, and between candidates."""
    probability: Volume | None = None
    """The latest voxelwise probability of being inside, if a stage has left one."""

    def along_normals(self, shape: Shape, reach: int, *, volume: Volume | None = None) -> Array:
        """Samples (landmarks, 2 reach + 1) of the image or `volume`, from inside to outside."""
        from asmfw.geometry.sampling import sample_frames

        offsets = self.step * np.arange(-reach, reach + 1)[:, None]
        return sample_frames(volume or self.image, shape.points, shape.normals[:, None], offsets)

    def profiles(self, shape: Shape, length: int, reach: int = 0) -> Array:
        """A profile of odd `length` on each candidate: (landmarks, 2 reach + 1, length)."""
        line = self.along_normals(shape, reach + length // 2)
        return np.lib.stride_tricks.sliding_window_view(line, length, axis=1)


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A training case's image and truth, as a :class:`Transform` takes and gives them.

    Examples
    --------
    >>> asmfw.LabelledScan(scan, shape, label).transformed(np.diag([2, 2, 2, 1])).image.spacing
    array([6., 6., 6.])
    """

    image: Volume
    """A crop round the structure. It is read-only."""
    shape: Shape
    """The true landmarks."""
    mask: Volume
    """The label, perhaps on a grid of its own."""

    def transformed(self, affine: Array) -> "LabelledScan":
        """All three, moved by a 4 x 4 matrix. Nothing is resampled."""
        image, mask = self.image.transformed(affine), self.mask.transformed(affine)
        return LabelledScan(image, self.shape.transformed(affine), mask)


@dataclass(frozen=True, eq=False)
class Example:
    """A training case, or an augmented copy of one, as one stage sees it.

    Examples
    --------
    >>> example = asmfw.Example(asmfw.Scene(scan, step=2.0), shape, label)
    >>> inside = example.scene.along_normals(example.shape, 3, volume=example.mask)
    >>> inside.mean(axis=0)[[0, -1]].round()
    array([1., 0.], dtype=float32)
    """

    scene: Scene
    shape: Shape
    """The true landmarks."""
    mask: Volume
    """The label as given, perhaps on a grid of its own."""
    start: Shape | None = None
    """Where earlier stages, not trained on this subject, ended. It is given to a stage that is
    "out-of-fold", and to an appearance model that is a "cascade"."""
    share: float = 1.0
    """One over the number of examples, for a model that limits how much it samples in all."""


@dataclass(frozen=True, eq=False)
class FitState:
    """What passes from the initializer through every stage.

    Examples
    --------
    >>> start = asmfw.FitState(shape)
    >>> start.probability, bool(start.constraints)
    (None, False)
    """

    shape: Shape
    probability: Volume | None = None
    confidence: Array | None = None
    """(landmarks,), from 0 to 1: how well the image supports each. A start whose mean is under
    about a half counts as not found, unless the user gave a prompt."""
    constraints: Constraints = field(default_factory=Constraints)
    """What the user drew, as far as the stage that receives this state is to follow it."""
    iterations: int = 1
    """How many it took the last stage to get here."""
    frame: Array | None = None
    """For a start: a 4 x 4 similarity that moves the scan, with `shape`, before it is fitted. So a
    patient who lies otherwise, or a far larger organ, looks usual to the stages."""


@dataclass(frozen=True, eq=False)
class Problem:
    """One stage's task for an optimizer.

    Examples
    --------
    >>> problem = asmfw.Problem(model.shape_model, lambda _, r: np.zeros((300, 2 * r + 1)), 2.0)
    >>> problem.score(shape, 3).shape
    (300, 7)
    """

    model: LinearModel
    score: Callable[[Shape, int], Array]
    """``score(shape, reach)`` gives log-probabilities (landmarks, 2 reach + 1). Candidate c of
    a landmark lies ``(c - reach) * step`` mm along its normal."""
    step: float
    constraints: Constraints = field(default_factory=Constraints)
    posterior: bool = False
    """Whether ``exp(score)`` is a probability, and not merely proportional to one."""


def flat_scores(shape: Shape, reach: int) -> Array:
    return np.zeros((len(shape.points), 2 * reach + 1))


@dataclass(frozen=True, eq=False)
class Fit:
    """A finished result, as a :class:`QualityEstimator` sees it.

    A segmenter's, and a mask made elsewhere, has no states, scenes or model.

    Examples
    --------
    >>> def features(fit: asmfw.Fit):
    ...     return {"grey": fit.image.array[fit.mask.mask_on(fit.image.grid).array].mean()}
    >>> list(features(asmfw.Fit(case.read_label(), scan.grid, scan)))
    ['grey']
    """

    mask: Volume
    """The result: a block of `grid`."""
    grid: Grid
    """The scan's."""
    image: Volume
    """The scan, at least round the mask. Crop it before reading it."""
    states: tuple[FitState, ...] = ()
    """After each stage."""
    scenes: tuple[Scene, ...] = ()
    """What each stage saw, with the probability that it left."""
    model: LinearModel | None = None
    """The first stage's shape model."""
    score: Callable[[Shape, int], Array] = flat_scores
    """The last stage's, as in :class:`Problem`."""
    grey_invariant: bool = True
    """False if a stage reads raw greys, so that another scale alone would spoil the fit."""
    doubts: Sequence[float] = ()
    """A segmenter's own, as in :class:`Prediction`."""
    magnification: float = 1.0
    """How many times longer the structure is in the patient than here. See ``FitState.frame``."""
    second_opinion: "tuple[Volume, Verdict] | None" = None
    """For a mask made elsewhere: the model's own mask, and the verdict on that."""

    @property
    def shape(self) -> Shape:
        return self.states[-1].shape


@dataclass(frozen=True, eq=False)
class CalibrationFit:
    """A fit to a training case by an out-of-fold model, beside its label.

    Examples
    --------
    >>> asmfw.CalibrationFit({"size": np.ones(1)}, fold=0, dice=0.9, misses=np.ones(300)).provoked
    ''
    """

    features: Arrays
    """What :meth:`QualityEstimator.features` gave."""
    fold: int
    dice: float
    misses: Array
    """(landmarks,): the distance from the true boundary, in mm. Empty without a shape."""
    provoked: str = ""
    """How its seed or its scan was spoilt, to make it fail, if it was."""
    subject: int = 0
    """A number that the cases of one subject share."""
    volume_ratio: float = 1.0
    """The label's volume over the fit's."""


@dataclass(frozen=True, eq=False)
class Verdict:
    """What a :class:`QualityEstimator` says of a fit.

    Examples
    --------
    >>> asmfw.Verdict(["it is twice the usual size"], dice=0.6, interval=(0.4, 0.8)).score
    1.0
    """

    reasons: Sequence[str] = ()
    """Why a person should look at it, each as a clause. With none, its status is "ok"."""
    dice: float | None = None
    """The predicted Dice."""
    interval: tuple[float, float] | None = None
    """Where the true Dice lies, nine times in ten."""
    uncertainty: Array | None = None
    """(landmarks,): the expected distance from the true boundary, in mm."""
    score: float = 1.0
    """About 1 for a usual fit to the right structure. It ranks the fits from several starts."""
    improvable: bool = False
    """Whether it is far enough below the usual to try another start."""
    volume_ratios: tuple[float, float] | None = None
    """Where the true volume lies, nine times in ten, as multiples of the mask's."""
    place: Array | None = None
    """(3,): where to look first."""

    def doubted(self, *reasons: str) -> "Verdict":
        return replace(self, reasons=[*self.reasons, *reasons])

    def transformed(self, affine: Array) -> "Verdict":
        """For the same fit, moved by a 4 x 4 similarity."""
        scale = np.linalg.norm(affine[:3, 0])
        return replace(
            self,
            uncertainty=None if self.uncertainty is None else scale * self.uncertainty,
            place=None if self.place is None else transform(affine, self.place),
        )
