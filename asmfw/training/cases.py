"""Training cases as references: whichever worker needs one reads it, and keeps it for a while."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from asmfw.arrays import Array, finite
from asmfw.cohort.case import Case
from asmfw.errors import InputError, about
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume

_CACHE_BYTES = 256 * 2**20


class _Recent:
    """The latest volumes that fit in a fixed budget, however many cases there are."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Any, tuple[Volume, Any]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Any, read: Callable[[], tuple[Volume, Any]]) -> tuple[Volume, Any]:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
        entry = read()
        entry[0].array.flags.writeable = False
        if entry[0].array.nbytes > _CACHE_BYTES / 8:  # It would only push out everything else.
            return entry
        with self._lock:
            if self._entries.setdefault(key, entry) is entry:
                self._bytes += entry[0].array.nbytes
            while self._bytes > _CACHE_BYTES:
                self._bytes -= self._entries.popitem(last=False)[1][0].array.nbytes
        return entry


_recent = _Recent()


@dataclass(frozen=True)
class TrainingCase:
    """A labelled case as plugins see it: cropped, and mirrored if its row says so."""

    case: Case
    parts: int = 1

    @property
    def id(self) -> str:
        return self.case.id

    @cached_property
    def key(self) -> str:
        return self.case.key()

    def drawn(self) -> Volume:
        return self._cached("drawn", lambda: (self._mirrored(self.case.read_label()), None))[0]

    def mask(self) -> Volume:
        return self._cleaned()[0]

    def reference(self) -> Volume:
        """What a result is scored against: the label as given, less any other structure in it."""
        from asmfw.geometry.meshing.cleaning import select_parts

        def select() -> tuple[Volume, None]:
            return select_parts(self.drawn(), parts=self.parts, seed=self.prompt().seed)[1], None

        return self._cached("reference", select)[0]

    def truth(self, shape: Shape) -> Volume:
        """The mask that this case's own landmarks, `shape`, stand for."""
        if shape.topology.kind == "surface":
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

    def crop(self, *, solid: bool) -> Volume:
        """The image round the label. A `solid` label may hold other structures; a tube's not."""

        def read() -> tuple[Volume, None]:
            label, scan = self.reference() if solid else self.drawn(), self.scan()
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

        return self._cached(f"crop {solid}", read)[0]

    def crop_for(self, step: float, *, solid: bool) -> Volume:
        """As :meth:`crop`, but a scan much finer than any stage's `step` is kept coarsened."""

        def read() -> tuple[Volume, None]:
            crop = self.crop(solid=solid)
            return crop.coarsened(0.7 * step) if 2 * crop.spacing.min() < step else crop, None

        return self._cached(f"crop {solid} {step}", read)[0]

    def cleaning(self) -> list[str]:
        """What was changed in the label before landmarks were placed on it."""
        return self._cleaned()[1]

    def _cleaned(self) -> tuple[Volume, list[str]]:
        from asmfw.geometry.meshing.cleaning import clean

        return self._cached(
            "mask", lambda: clean(self.drawn(), parts=self.parts, seed=self.prompt().seed)
        )

    def _cached(self, what: str, read: Callable[[], tuple[Volume, Any]]) -> tuple[Volume, Any]:
        with about(f"case {self.id}"):
            return _recent.get((self.key, self.parts, what), read)

    def _mirrored(self, value: Any) -> Any:
        return value.mirrored() if self.case.mirror else value


def crop_round(scan: Volume, points: Array) -> Volume:
    """All of the scan that a search near the points may need, in memory and finite."""
    width = float(np.median(np.ptp(points, axis=0)))
    margin = max(0.75 * width, 40 * float(scan.spacing.min()))
    crop = scan.crop(scan.grid.box(points, margin=margin))
    return Volume(finite(crop.array.copy(order="K")), crop.grid)
