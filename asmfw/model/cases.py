"""Training cases as references: whichever worker needs one reads it, unless it came along."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.geometry.misfit import misfit
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.geometry.volume import Volume
from asmfw.io.meshes import read_mesh
from asmfw.io.sources import MESH_SUFFIXES, is_path, suffix_of
from asmfw.model.fitting import crop_round
from asmfw.plugin.values import LabelledScan

Kept = TypeVar("Kept", Volume, Shape)

KEPT_BYTES = 256 * 2**20
"""Of crops and labels, shared among the cases of one training. The rest is read as needed."""


@dataclass(frozen=True, eq=False)
class TrainingCase:
    """A labelled case as plugins see it: cropped, and mirrored if its row says so."""

    case: Case
    parts: int = 1
    closed: bool = True
    """As its topology is. A closed shape's label may hold other structures; an open one's not."""
    kept: dict[str, tuple[Any, Any]] = field(default_factory=dict, repr=False)
    """What has been read already."""
    keeps: bool = False
    """Whether what is read is added to `kept`. Only a task's own copy does so."""

    @property
    def id(self) -> str:
        return self.case.id

    def drawn(self) -> Volume:
        return self._once("drawn", lambda: (self._mirrored(self.case.read_label()), None))[0]

    def mask(self) -> Volume:
        return self._cleaned()[0]

    @property
    def is_mesh(self) -> bool:
        return is_path(self.case.label) and suffix_of(self.case.label) in MESH_SUFFIXES

    def surface(self) -> Shape:
        from asmfw.geometry.meshing.cleaning import surface_of

        if not self.is_mesh:
            return surface_of(self.mask())

        def read() -> tuple[Shape, None]:
            vertices, faces = read_mesh(self.case.label)
            return surface_of(self.mask(), self._mirrored(Shape(vertices, Surface(faces)))), None

        return self._once("mesh", read)[0]

    def faults(self, shape: Shape) -> list[str]:
        """In what ways landmarks are not true to this case's closed surface."""
        own = self.opened()
        return misfit(shape, own.surface(), None if own.is_mesh else own.mask().grid).faults

    def reference(self) -> Volume:
        """What a result is scored against: the label as given, less any other structure in it."""
        from asmfw.geometry.meshing.cleaning import select_parts

        def select() -> tuple[Volume, None]:
            return select_parts(self.drawn(), parts=self.parts, seed=self.prompt().seed)[1], None

        return self._once("reference", select)[0]

    def truth(self, shape: Shape) -> Volume:
        """The mask that this case's own landmarks, `shape`, stand for."""
        if self.closed:
            return self.reference()
        label = shape.topology.clip(self.drawn(), shape.points)
        grid = label.grid.crop(label.grid.box(shape.points, clip=False))
        between = shape.mask(grid)
        # A tube drawn on only some slices is known between them through its landmarks alone.
        return label if label.array.sum() > 0.8 * between.array.sum() else between

    def prompt(self) -> Prompt:
        return self._mirrored(self.case.read_prompt())

    def scan(self) -> Volume:
        return self._mirrored(self.case.read_image())

    def crop(self) -> Volume:
        """The image round the label."""

        def read() -> tuple[Volume, None]:
            label, scan = self.reference() if self.closed else self.drawn(), self.scan()
            inside = label.grid.to_world(np.argwhere(label.array[::2, ::2, ::2]) * 2)
            if len(inside) and scan.grid.contains(inside).mean() < 0.5:
                raise InputError(
                    "its label lies outside its image. Check that they belong together, and "
                    "that neither has lost its origin or orientation."
                )
            self.case.read_prompt().check_inside(self._mirrored(scan).grid)
            crop = crop_round(scan, label.grid.corners)
            if crop.array.min() == crop.array.max():
                raise InputError(
                    "its image has one grey value all round the label. Export the scan again, "
                    "or leave this case out."
                )
            return crop, None

        return self._once("crop", read)[0]

    def labelled(self, shape: Shape, step: float) -> LabelledScan:
        """Its crop and truth. A scan much finer than any stage's `step` is coarsened."""
        own = self.opened()
        return LabelledScan(own.coarsened(step).crop(), shape, own.truth(shape))

    def coarsened(self, step: float) -> "TrainingCase":
        own = self.opened()
        if 2 * own.crop().spacing.min() < step:
            own.kept["crop"] = own.crop().coarsened(0.7 * step), None
        return own

    def opened(self) -> "TrainingCase":
        """A copy for one task, which reads nothing twice."""
        return self if self.keeps else replace(self, kept=dict(self.kept), keeps=True)

    def keeping(self, cases: int) -> "TrainingCase":
        """With as much as fits in the share of one among so many `cases`, smallest first."""
        entries = sorted(self.kept.items(), key=lambda entry: _bytes(entry[1][0]))
        sizes = np.cumsum([_bytes(value) for _, (value, _) in entries])
        kept = dict(entries[: np.count_nonzero(sizes <= KEPT_BYTES / cases)])
        return replace(self, kept=kept, keeps=False)

    def without_crop(self) -> "TrainingCase":
        return replace(self, kept={key: it for key, it in self.kept.items() if key != "crop"})

    def fingerprinted(self) -> Any:
        return self.case, self.parts, self.closed

    def cleaning(self) -> list[str]:
        """What was changed in the label before landmarks were placed on it."""
        return self._cleaned()[1]

    def _cleaned(self) -> tuple[Volume, list[str]]:
        from asmfw.geometry.meshing.cleaning import clean

        return self._once(
            "mask", lambda: clean(self.drawn(), parts=self.parts, seed=self.prompt().seed)
        )

    def _once(self, what: str, read: Callable[[], tuple[Kept, Any]]) -> tuple[Kept, Any]:
        with about(f"case {self.id}"):
            entry = self.kept.get(what) or read()
        if isinstance(entry[0], Volume):
            entry[0].array.flags.writeable = False
        if self.keeps:
            self.kept[what] = entry
        return entry

    def _mirrored(self, value: Any) -> Any:
        return value.mirrored() if self.case.mirror else value


def _bytes(value: Volume | Shape) -> int:
    return sum(it.nbytes for it in ([value.array] if isinstance(value, Volume) else value.mesh))
