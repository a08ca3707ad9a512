"""The stages of a fit: the interface, and the active shape model's search."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from pydantic import field_validator

from asmfw.arrays import Array, Arrays
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.plugin import guard
from asmfw.plugin.base import Plugin
from asmfw.plugin.interfaces import AppearanceModel, Optimizer, ShapeModel
from asmfw.plugin.values import Example, FitState, Problem, Scene

_RESOLUTION = re.compile(r"\s*((?=[\d.]*[1-9])\d+\.?\d*)\s*(mm|voxels?|%)\s*", re.IGNORECASE)


class Stage(Plugin):
    """Is trained on examples, and then takes a fit state to a better one.

    Subclass it to write one. Called directly, as ``Stage(resolution, shape, appearance,
    optimizer)``, it gives an :class:`ASMStage`.

    Capabilities: "voxelwise" (leaves a probability), "out-of-fold" (learns from
    ``Example.start``), "incremental" (:meth:`update` works), "tunable" (:meth:`tune` works),
    "grey-invariant" (scaling and shifting a scan's grey values changes nothing).

    Examples
    --------
    >>> class Bright(asmfw.Stage):
    ...     name, capabilities = "bright", frozenset({"voxelwise"})
    ...
    ...     def apply(self, state, scene, model, start):
    ...         inside = asmfw.Volume(1.0 * (scene.image.array > 100), scene.image.grid)
    ...         return asmfw.FitState(start.shape, probability=inside)
    >>> Bright(resolution="5%").step(voxel=1, radius=40)
    2.0
    """

    interface: ClassVar[str] = "stage"

    resolution: str = "1 voxel"
    """"2 mm"; "4 voxels", of the training scans' finest spacing; or "5%" of the mean shape's
    radius, though never under three quarters of a voxel."""
    shape: ShapeModel | None = None
    """Makes the shape model that the stage is given. By default, principal components."""

    def __new__(cls, *arguments: Any, **parameters: Any) -> "Stage":
        return super().__new__(ASMStage if cls is Stage else cls)

    @field_validator("resolution")
    @classmethod
    def _is_a_length(cls, text: str) -> str:
        if not _RESOLUTION.fullmatch(text):
            raise ValueError("it is not like '2 mm', '4 voxels' or '5%'")
        return text

    def step(self, *, voxel: float, radius: float) -> float:
        """The resolution in millimetres."""
        amount, unit = _RESOLUTION.findall(self.resolution.lower())[0]
        if unit == "%":
            return max(float(amount) / 100 * radius, 0.75 * voxel)
        return float(amount) * (1 if unit == "mm" else voxel)

    @property
    def learner(self) -> Plugin:
        """The plugin whose state the stage keeps."""
        return self

    def wanted_examples(self) -> int:
        """Augmented copies are added until there are this many examples."""
        return 0

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        """What there is to learn from one example. It is all that :meth:`fit` sees of it."""
        return {}

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        """The learned state."""
        return {}

    def update(self, state: Arrays, samples: Sequence[Arrays]) -> Arrays:
        """The state that :meth:`fit` would give for the old samples and these together."""
        raise NotImplementedError

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        """As :meth:`AppearanceModel.tune`."""
        raise NotImplementedError

    @abstractmethod
    def apply(self, state: Arrays, scene: Scene, model: LinearModel, start: FitState) -> FitState:
        """The next state. If it has no probability, that of `start` is kept.

        A stage that moves the shape makes it pass through ``start.constraints``.
        """

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        """As :meth:`AppearanceModel.score`. By default, the likelihood under the scene's
        probability that the line is inside up to each candidate, and outside beyond it."""
        if scene.probability is None:
            return np.zeros((len(shape.points), 2 * reach + 1))
        p = np.clip(scene.along_normals(shape, reach, volume=scene.probability), 0.02, 0.98)
        odds = np.log(p / (1 - p))
        scores = np.cumsum(odds, axis=1) - odds / 2
        scores -= scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def search(
        self, optimizer: Optimizer, state: Arrays, scene: Scene, model: LinearModel, start: FitState
    ) -> FitState:
        """Where `optimizer` ends on this stage's :meth:`score`, with the scene's probability."""
        score, posterior = partial(self.score, state, scene), self.learner.can("posterior")
        problem = Problem(model, score, scene.step, start.constraints, posterior)
        last, count = start, 0
        for latest in optimizer.iterate(problem, start):
            last, count = guard.checked_fit(optimizer, latest, len(start.shape.points)), count + 1
        if not count:
            raise guard.fault(optimizer, "no state at all")
        return replace(last, probability=scene.probability, iterations=count)


class ASMStage(Stage):
    """The active shape model's search: an optimizer moves a shape model to where an appearance
    model scores best.

    Examples
    --------
    >>> asmfw.ASMStage(resolution="2 mm", **recipe.stages[0].members()).learner.name
    'mahalanobis'
    """

    name = "asm"

    appearance: AppearanceModel
    optimizer: Optimizer

    def __init__(self, *in_order: Any, **parameters: Any) -> None:
        names = ("resolution", "shape", "appearance", "optimizer")
        super().__init__(**dict(zip(names, in_order, strict=False)), **parameters)

    @property
    def learner(self) -> Plugin:
        return self.appearance

    def can(self, capability: str) -> bool:
        return self.appearance.can("cascade" if capability == "out-of-fold" else capability)

    def wanted_examples(self) -> int:
        return self.appearance.wanted_examples()

    def sample(self, example: Example, rng: np.random.Generator) -> Arrays:
        return self.appearance.sample(example, rng)

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        return self.appearance.fit(samples, rng)

    def update(self, state: Arrays, samples: Sequence[Arrays]) -> Arrays:
        return self.appearance.update(state, samples)

    def tune(
        self, state: Arrays, samples: Sequence[Arrays], share: float, rng: np.random.Generator
    ) -> Arrays:
        return self.appearance.tune(state, samples, share, rng)

    def apply(self, state: Arrays, scene: Scene, model: LinearModel, start: FitState) -> FitState:
        if self.can("voxelwise"):
            found = self.appearance.classify(state, scene, start.shape)
            scene = replace(scene, probability=guard.checked_probability(self.appearance, found))
        return self.search(self.optimizer, state, scene, model, start)

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        scores = self.appearance.score(state, scene, shape, reach)
        expected = len(shape.points), 2 * reach + 1
        return guard.checked_array(self.appearance, "scores", scores, expected)


def pyramid(
    levels: int, *, shape: ShapeModel, appearance: AppearanceModel, optimizer: Optimizer
) -> tuple[Stage, ...]:
    """Stages that halve the resolution down to one voxel.

    Examples
    --------
    >>> parts = recipe.stages[0].members()
    >>> [stage.resolution for stage in asmfw.pyramid(3, **parts)]
    ['4 voxels', '2 voxels', '1 voxels']
    """
    sizes = [2**level for level in reversed(range(levels))]
    return tuple(ASMStage(f"{size} voxels", shape, appearance, optimizer) for size in sizes)
