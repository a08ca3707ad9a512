"""The structures that a label holds, whatever its format, and the choice among them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asmfw.errors import InputError
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.io.label_values import distinct

_LISTED = 40


@dataclass(frozen=True)
class Region:
    """Where a label keeps one structure. Structures that overlap lie in different layers."""

    name: str
    number: int | None = None
    """What `value` may call it instead: its label value, or its number in a DICOM file."""
    layer: int = 0
    values: tuple[int, ...] | None = None
    """By default, all of the layer that is not zero."""


@dataclass(frozen=True)
class Labelling:
    layers: Sequence[Callable[[], Volume]]
    """Each gives whole numbers on a background of zero, and is read only when it is needed."""
    named: Sequence[Region] = ()
    ignored: tuple[int, ...] = ()
    """Values that mark what nobody labelled: neither structure nor background."""
    needs_value: bool = False
    """Whether its structures make no sense as one, like a body's outline and a target."""

    def regions(self) -> list[Region]:
        """The named structures, drawn or not, then each value that is present and has no name."""
        if len(self.layers) > 1 or any(region.values is None for region in self.named):
            return list(self.named)
        known = {0, *self.ignored, *(it for region in self.named for it in region.values or ())}
        present = [int(it) for it in distinct(self.layers[0]().array) if it not in known]
        return [*self.named, *(Region(str(it), it, values=(it,)) for it in present)]

    def mask(self, value: Any = None, *, allow_empty: bool = False) -> Volume:
        """The trimmed, boolean mask of the structures that `value` names, or of them all."""
        if value is None:
            if self.needs_value and len(self.named) > 1:
                raise InputError(f"it holds several structures. {self._choices()}")
            mask = self._union(Region("", layer=layer) for layer in range(len(self.layers)))
            if not (allow_empty or mask.array.any()):
                raise InputError("the label is empty. Draw the structure, or leave this case out.")
            return mask
        masks, text = [], value_text(value)
        for term in [text] if self._called(text) else text.split("+"):
            regions = self._meant(term)
            masks.append(self._union(regions))
            if not (masks[-1].array.any() or (allow_empty and regions)):
                others = self._choices(empty=regions)
                raise InputError(f"no voxel has the value '{term.strip()}'. {others}")
        return _joined(masks)

    def part(self, value: str) -> Volume:
        """As :meth:`mask`, but empty for a structure that this label does not have."""
        terms = [value] if self._called(value) else value.split("+")
        return self._union(region for term in terms for region in self._meant(term))

    def unknown(self) -> Volume:
        """The mask of what nobody labelled."""
        return self._union([Region("", values=self.ignored)] if self.ignored else [])

    def _union(self, regions: Iterable[Region]) -> Volume:
        masks = []
        for region in regions:
            layer = self.layers[region.layer]()
            voxels = np.zeros_like(layer.array, dtype=bool)
            for number in region.values or (0, *self.ignored):
                voxels |= layer.array == number
            masks.append(Volume(voxels if region.values else ~voxels, layer.grid).trimmed())
        return _joined(masks)

    def _called(self, name: str) -> list[Region]:
        """Letter case, and spaces for underscores, matter only where they tell two apart."""
        exact = [region for region in self.named if region.name == name.strip()]
        return exact or [region for region in self.named if folded(region.name) == folded(name)]

    def _meant(self, term: str) -> list[Region]:
        chosen = self._called(term)
        if not chosen and (match := re.fullmatch(r"(-?\d{1,18})([.,]0+)?", term.strip())):
            number = int(match[1])
            chosen = [region for region in self.named if region.number == number]
            if not chosen and (number == 0 or number in self.ignored):
                meaning = "marks what is not labelled" if number else "is the background"
                raise InputError(f"the value {number} {meaning}. Give the structure's value.")
            if not chosen and len(self.layers) == 1 and not any(map(_is_numbered, self.named)):
                return [Region(term, values=(number,))]
        if len({(region.layer, region.values) for region in chosen}) > 1:
            names = ", ".join(f"'{region.name}'" for region in chosen)
            raise InputError(
                f"'{term}' fits several segments: {names}. Give a name that only one has."
            )
        return chosen

    def _choices(self, empty: Sequence[Region] = ()) -> str:
        """Layers are not read just to be listed."""
        names = [
            region.name if region.name == str(region.number) else f"'{region.name}'"
            for region in self.regions()
            if region not in empty and (region.values is None or self._union([region]).array.any())
        ]
        if not names:
            return "The label is empty."
        listed = ", ".join(names[:_LISTED]) + (", ..." if names[_LISTED:] else "")
        return f"Set `value` to one that is present: {listed}."


def value_text(value: Any) -> str:
    """A number, a name or a list of them, as a manifest's `value` column would have it."""
    if isinstance(value, list | tuple | set | range | np.ndarray):
        return "+".join(map(str, np.ravel(value) if isinstance(value, np.ndarray) else value))
    return str(value)


def _is_numbered(region: Region) -> bool:
    """Whether its number is a DICOM file's, and no voxel's value."""
    return region.number is not None and region.values != (region.number,)


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name.strip().casefold())


def _joined(masks: list[Volume]) -> Volume:
    """On the lattice of the first."""
    drawn = [mask for mask in masks if mask.array.any()] or masks[:1]
    if len(drawn) < 2:
        return drawn[0] if drawn else Volume(np.zeros((1, 1, 1), bool), Grid((1, 1, 1), np.eye(4)))
    first = drawn[0].grid
    grid = first.crop(first.box(np.vstack([mask.grid.corners for mask in drawn]), clip=False))
    voxels = drawn[0].mask_on(grid).array
    for mask in drawn[1:]:
        voxels |= mask.mask_on(grid).array
    return Volume(voxels, grid).trimmed()
