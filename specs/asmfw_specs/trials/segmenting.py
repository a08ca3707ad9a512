"""The trial of a plugin that labels whole scans."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.grid import Grid
from asmfw.geometry.overlap import values_on
from asmfw.geometry.volume import Volume
from asmfw.plugin import guard
from asmfw.plugin.segmenter import Prediction, TrainingSet
from asmfw_datasets.phantoms import Look, Phantom, Phantoms
from asmfw_specs.trials.base import Result, Trial

STRUCTURES = 2


@dataclass(frozen=True, eq=False)
class Scan:
    """A `TrainingScan` in memory."""

    id: str
    images: Sequence[Volume]
    truth: Volume | None
    covered: tuple[bool, ...] = (True,) * STRUCTURES

    @property
    def labelled(self) -> Array:
        return np.array(self.covered)

    def channels(self) -> Sequence[Volume]:
        return self.images

    def classes(self) -> Volume:
        if self.truth is None:
            raise LookupError("an unlabelled scan has no classes")
        return self.truth

    def partly_labelled(self) -> "Scan":
        """With a label that covers only the first structure."""
        first = Volume((self.classes().array == 1).view(np.uint8), self.classes().grid)
        return replace(self, truth=first.trimmed(), covered=(True, False))


def thinned(case: Phantom) -> Phantom:
    """With voxels of 2 x 2 x 6 mm, on which even a network trains in seconds."""
    steps = np.where(case.image.spacing > 1.5, 3, 2).tolist()
    image = case.image.crop(tuple(slice(None, None, it) for it in steps))
    image = Volume(image.array.copy(), Grid(image.grid.shape, image.grid.affine))
    return replace(case, image=image, label=case.label.mask_on(image.grid))


def scan_of(case: Phantom, channels: int = 1) -> Scan:
    """The body's halves are two structures, and only the greys of the last channel tell which is
    which: the second is dark, and is the upper half in every other patient."""
    grid, side = case.image.grid, (-1) ** int(case.id.rpartition("_")[2])
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    is_second = side * case.body.own(points)[..., 2] > 0
    truth = Volume(case.label.mask_on(grid).array * (1 + is_second.astype(np.uint8)), grid)
    telling = Volume(np.where(is_second, -case.image.array, case.image.array), grid)
    images = [telling] if channels == 1 else [case.image, telling.coarsened(4.0)]
    return Scan(case.id, images, truth.trimmed())


class SegmenterTrial(Trial):
    """The result is the classes on the scan's whole grid, and a checksum of the reasons."""

    @classmethod
    def of(cls, plugin: Any, phantoms: Phantoms, look: Look | None = None) -> Self:
        return super().of(plugin, phantoms, look).with_all(thinned)

    def others(self, numbers: Sequence[int], channels: int = 1) -> list[Scan]:
        return [scan_of(thinned(self.phantoms(n)), channels) for n in numbers]

    def lessons_from(self, cases: list[Phantom]) -> list[Scan]:
        return [scan_of(case) for case in cases]

    def task_from(self, case: Phantom) -> Sequence[Volume]:
        return scan_of(case).images

    def learn(self, scans: Sequence[Scan], **options: Any) -> Arrays:
        return self.checked(self.plugin.fit(TrainingSet(scans, STRUCTURES, **options)))

    @cached_property
    def steps(self) -> dict[str, Arrays]:
        """Those that were finished on the way to `state`, in order."""
        return {}

    @cached_property
    def state(self) -> Arrays:
        def recorded(name: str, compute: Callable[[], Arrays]) -> Arrays:
            arrays = compute()
            self.steps[name] = {key: np.array(it) for key, it in arrays.items()}
            return arrays

        return self.learn(self.lessons, resumed=recorded)

    @cached_property
    def updated(self) -> Arrays:
        """The state after three more scans, in which only the first structure is labelled."""
        scans = [it.partly_labelled() for it in self.others((8, 9, 10))]
        return self.checked(self.plugin.update(self.state, TrainingSet(scans, STRUCTURES)))

    @cached_property
    def semi_supervised(self) -> Arrays:
        """The state that is learned with three unlabelled scans as well."""
        scans = [replace(it, truth=None) for it in self.others((8, 9, 10))]
        return self.learn(self.lessons, unlabelled=scans)

    def predict(self, state: Arrays, channels: Sequence[Volume]) -> Prediction:
        found = self.plugin.apply(state, channels)
        return guard.checked_prediction(self.plugin, found, channels[0].grid, STRUCTURES)

    def apply(self, state: Arrays, task: Sequence[Volume]) -> Result:
        found = self.predict(state, task)
        reasons = zlib.crc32(repr([list(it) for it in found.reasons]).encode())
        return Result([], np.append(values_on(found.classes, task[0].grid).array, reasons))
