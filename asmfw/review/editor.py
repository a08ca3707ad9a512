"""One scan's label map, as a person corrects and draws it."""

import threading
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from asmfw.arrays import Array
from asmfw.cohort.structures import Structure, with_own_value
from asmfw.errors import InputError, suggestion
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.review import following, strokes
from asmfw.review.blocks import attached, box_of, covering, pasted
from asmfw.review.interpolation import interpolated
from asmfw.review.sharing import shared_out
from asmfw.review.steps import INSIDE, ITS_ALONE, OUTSIDE, Step

Method = TypeVar("Method", bound=Callable[..., Any])
Keep = Callable[[Sequence[Step], int, Step], None]
"""Is given the steps, how many are to be in the mask, and the one that is done or undone."""

_SEVERED = 0.25  # Of a structure: a larger part that a removal cuts off is no stray end.


def _locked(method: Method) -> Method:
    @wraps(method)
    def call(self: "Editor", *arguments: Any, **options: Any) -> Any:
        with self.lock:
            return method(self, *arguments, **options)

    return cast(Method, call)


def _drawn_on(plane: Grid, contours: Sequence[Volume]) -> Array:
    """What these contours' pins put inside on a slice. The later one counts."""
    inside = np.zeros(plane.shape, bool)
    for marks in (pasted(it, plane) for it in contours):
        np.copyto(inside, marks > 0, where=marks != 0)
    return inside


class Editor:
    """A scan and its labels, with the tools that change them. :meth:`Review.case` opens one.

    Points are in LPS millimetres, on one slice. `axis` is the array axis across that slice; by
    default it is found from the points, and for one point it is the axial one. `structure` may be
    left out if there is only one. With `follow`, the slices nearby change too. What was clicked,
    drawn or painted stays as it is, until it is drawn over.

    Examples
    --------
    >>> editor = asmfw.Editor(scan)
    >>> editor.paint([case.seed], radius=10)
    >>> editor.mask().millilitres > 0
    True
    >>> editor.undo()
    >>> editor.mask().millilitres
    0.0
    """

    def __init__(
        self,
        scan: Volume,
        labels: Volume | None = None,
        structures: Sequence[Structure] = (),
    ) -> None:
        self.scan = Volume(
            np.asarray(scan), Grid(scan.grid.shape, scan.grid.affine, scan.grid.header)
        )
        self.structures = tuple(structures) or (Structure(""),)
        self.lock = threading.RLock()
        """Held during each edit."""
        self.keep: Keep = lambda steps, position, step: None
        """Is called before each change, which does not happen if it raises."""
        self.revision = 0
        """Rises with each change."""
        self.restart(labels)

    @_locked
    def restart(self, labels: Volume | None, steps: Sequence[Step] = (), position: int = 0) -> None:
        """Begin again from other labels, and take the first `position` of these steps."""
        grid, largest = self.scan.grid, max(max(it.values) for it in self.structures)
        self._voxels = np.zeros(grid.shape, np.min_scalar_type(largest), order="F")
        start = self._on_scan(labels)
        self._voxels[box_of(start.grid)] = start.array
        self._extent = covering(grid, start.grid, *(it.change.grid for it in steps))
        self.steps, self.position = list(steps), position
        for step in steps[:position]:
            step.toggle(self._voxels)
        self.revision += 1

    @property
    def labels(self) -> Volume:
        """The label map on the scan's grid. It is a view, which cannot be written."""
        view = self._voxels.view()
        view.flags.writeable = False
        return Volume(view, self.scan.grid)

    @_locked
    def patch(self) -> Volume:
        """A copy of the block of the label map that is not empty."""
        return self.labels.crop(box_of(self._extent)).trimmed()

    def mask(self, structure: str | None = None) -> Volume:
        """One structure's voxels, on the block that holds them."""
        return self._named(structure).within(self.patch())

    @_locked
    def click(
        self,
        point: ArrayLike,
        structure: str | None = None,
        *,
        start: ArrayLike | None = None,
        axis: int | None = None,
        follow: bool = True,
    ) -> None:
        """Move the boundary to a point: the part of it nearest to `start`, or else to the point."""
        own, mask = self._drawable(structure), self.mask(structure)
        (target,), axis, plane = strokes.slice_of(self.scan.grid, np.array([point]), axis)
        if not mask.array.any():
            raise InputError("there is no outline to move yet. Draw a contour first.")
        origin = (
            None
            if start is None
            else strokes.slice_of(self.scan.grid, np.array([start]), axis)[0][0]
        )
        pinned = partial(self._pins, own, reopened=(axis, plane.first_index[axis]))
        new = following.clicked(mask, self.scan, target, axis, origin, pinned)
        section = new.crop(new.grid.box(plane.corners))
        reach = 1.2 * np.delete(plane.spacing, axis).max()
        said = strokes.brushed(section.grid, axis, target[None], reach).array
        said |= (self._pins(own, section.grid) != 0) & (section.array != pasted(mask, section.grid))
        pins = (np.where(section.array, ITS_ALONE, OUTSIDE) * said).astype(np.int8)
        self._take("click", own, axis, new if follow else section, Volume(pins, section.grid))

    @_locked
    def contour(
        self,
        points: ArrayLike,
        structure: str | None = None,
        *,
        axis: int | None = None,
        cut: bool = False,
        follow: bool = True,
    ) -> None:
        """Draw a closed outline in place of those that it overlaps, or `cut` a hole.

        A structure that is made of contours alone is interpolated between them, in any planes.
        """
        own, mask = self._drawable(structure), self.mask(structure)
        given, axis, plane = strokes.slice_of(self.scan.grid, points, axis)
        drawn = strokes.enclosed(plane, axis, given).array
        if cut:
            return self._mark("cut", own, axis, Volume(drawn, plane), False, follow)
        sketch = self._sketch(own, mask) if follow else None
        old = (
            pasted(mask, plane) if sketch is None else _drawn_on(plane, [it.pins for it in sketch])
        )
        apart = old & ~attached(old, drawn)
        rim = drawn & ~np.expand_dims(ndimage.binary_erosion(drawn.squeeze(axis)), axis)
        marks = np.select([rim, drawn, apart], [ITS_ALONE, INSIDE, 0], OUTSIDE).astype(np.int8)
        pins, new = Volume(marks, plane), Volume(drawn | apart, plane)
        if sketch is not None:
            planes = {it.slice: it.pins.grid for it in sketch}
            planes[axis, plane.first_index[axis]] = plane
            every = [*(it.pins for it in sketch), pins]
            sections = [(n, Volume(_drawn_on(it, every), it)) for (n, _), it in planes.items()]
            sections = [(n, it.trimmed()) for n, it in sections]
            solid = interpolated([it for it in sections if it[1].array.any()], self.scan)
            block = covering(self.scan.grid, solid.grid, *([mask.grid] if sketch else []))
            new = Volume(pasted(solid, block), block)
        elif follow:
            pinned = partial(self._pins, own, latest=pins)
            new = following.redrawn(mask, self.scan, new, axis, pinned)
        return self._take("contour" if follow else "slice", own, axis, new, pins)

    @_locked
    def paint(
        self,
        points: ArrayLike,
        structure: str | None = None,
        *,
        radius: float,
        axis: int | None = None,
        erase: bool = False,
        follow: bool = True,
    ) -> None:
        """Add or `erase` the voxels within `radius` mm of a path."""
        given, axis, plane = strokes.slice_of(self.scan.grid, points, axis)
        stroke = strokes.brushed(plane, axis, given, radius)
        tool = "erase" if erase else "paint"
        self._mark(tool, self._drawable(structure), axis, stroke, not erase, follow)

    @_locked
    def remove(
        self,
        point: ArrayLike,
        structure: str | None = None,
        *,
        axis: int | None = None,
        follow: bool = True,
    ) -> None:
        """Remove the piece of a slice that holds a point, and any small part that lies beyond."""
        own, mask = self._drawable(structure), self.mask(structure)
        given, axis, plane = strokes.slice_of(self.scan.grid, np.array([point]), axis)
        piece = attached(pasted(mask, plane), strokes.brushed(plane, axis, given, 0).array)
        if not piece.any():
            raise InputError("the structure is not at that point.")
        gone = pasted(Volume(piece, plane), mask.grid)
        if follow:
            parts = ndimage.label(attached(mask.array, gone) & ~gone)[0]
            is_small = np.bincount(parts.ravel()) < _SEVERED * np.count_nonzero(mask.array)
            gone |= is_small[parts] & (parts > 0)
        pins = Volume(piece * np.int8(OUTSIDE), plane)
        self._take("remove", own, axis, Volume(mask.array & ~gone, mask.grid), pins)

    @_locked
    def clear(self, structure: str | None = None) -> None:
        """Remove a whole structure, so as to draw it anew."""
        nothing = self.mask(structure)
        nothing.array[:] = False
        self._take("clear", self._drawable(structure), 0, nothing, self._on_scan(None))

    @_locked
    def replace(self, labels: Volume | None) -> None:
        """Take another label map on the scan's grid, as one step."""
        new = self._on_scan(labels)
        block = covering(self.scan.grid, new.grid, self._extent)
        self._add("replace", "", 0, False, Volume(pasted(new, block), block), self._on_scan(None))

    @_locked
    def undo(self) -> None:
        """Take back the latest step."""
        if not self.position:
            raise InputError("there is no step to undo.")
        self._move(self.steps, self.position - 1, self.steps[self.position - 1])

    @_locked
    def redo(self) -> None:
        """Take the step that was undone last."""
        if self.position == len(self.steps):
            raise InputError("there is no step to redo.")
        self._move(self.steps, self.position + 1, self.steps[self.position])

    def _named(self, name: str | None) -> Structure:
        named = {it.name: it for it in self.structures}
        if name is None and len(named) == 1:
            return self.structures[0]
        if str(name) not in named:
            raise InputError(f"name one of the structures. {suggestion(str(name or ''), named)}")
        return named[str(name)]

    def _drawable(self, name: str | None) -> Structure:
        if (own := self._named(name)) not in with_own_value(self.structures):
            raise InputError(f"{own.name} is made of other structures. Correct those.")
        return own

    def _on_scan(self, labels: Volume | None) -> Volume:
        if labels is None:
            return Volume(np.zeros((1, 1, 1), np.int8), self.scan.grid.crop((slice(1),) * 3))
        block = labels.trimmed()
        first = self.scan.grid.offset_of(block.grid)
        if first is None or not self.scan.grid.contains(block.grid.corners).all():
            raise InputError("its mask does not lie on the voxels of its scan.")
        voxels = block.array if self.structures[0].name else block.array != 0
        return Volume(voxels, self.scan.grid.crop(tuple(map(slice, first, first + voxels.shape))))

    def _own_steps(self, own: Structure) -> list[Step]:
        """Since it was last empty."""
        steps = [it for it in self.steps[: self.position] if it.structure == own.name]
        begun = [n for n, it in enumerate(steps) if it.was_empty or it.tool == "clear"]
        return steps[max(begun, default=0) :]

    def _sketch(self, own: Structure, mask: Volume) -> list[Step] | None:
        """The contours that the structure is made of, unless it is made of anything else."""
        steps = self._own_steps(own)
        if not mask.array.any():
            return []
        is_sketch = steps and steps[0].was_empty and all(it.tool == "contour" for it in steps)
        since = self.steps[self.steps.index(steps[0]) : self.position] if is_sketch else []
        return steps if since and all(it.tool != "replace" for it in since) else None

    def _pins(
        self,
        own: Structure,
        block: Grid,
        latest: Volume | None = None,
        reopened: tuple[int, int] | None = None,
    ) -> Array:
        """Above zero where a person put the structure, and below where they ruled it out.

        On the slice `reopened`, which is being drawn over, only clicks count.
        """
        pins, named = np.zeros(block.shape, np.int8), {it.name: it for it in self.structures}
        valid = {step for it in self.structures for step in self._own_steps(it)}
        for step in filter(valid.__contains__, self.steps[: self.position]):
            if step.slice == reopened and step.tool != "click":
                continue
            marks, other = pasted(step.pins, block), named[step.structure]
            if other == own:
                np.copyto(pins, marks, where=marks != 0)
            elif not {*other.values} & {*own.values}:
                pins[marks == ITS_ALONE] = OUTSIDE
        # What another tool has changed since is no longer held.
        pins[(pins > 0) != np.isin(self._voxels[box_of(block)], own.values)] = 0
        if latest is not None:
            marks = pasted(latest, block)
            np.copyto(pins, marks, where=marks != 0)
        return pins

    def _mark(
        self, tool: str, own: Structure, axis: int, stroke: Volume, is_inside: bool, follow: bool
    ) -> None:
        mask, plane = self.mask(own.name), stroke.grid
        pins = Volume(stroke.array * np.int8(ITS_ALONE if is_inside else OUTSIDE), plane)
        new = Volume(np.where(stroke.array, is_inside, pasted(mask, plane)), plane)
        if follow and mask.array.any():
            new = following.redrawn(
                mask, self.scan, new, axis, partial(self._pins, own, latest=pins)
            )
        self._take(tool, own, axis, new, pins)

    def _take(self, tool: str, own: Structure, axis: int, new: Volume, pins: Volume) -> None:
        """Make `new` the structure's mask on its block, but for what is pinned."""
        block = covering(self.scan.grid, new.grid)
        held, old = self._pins(own, block, pins), self._voxels[box_of(block)]
        wanted = np.where(held == 0, pasted(new, block), held > 0)
        is_drawn = pasted(pins, block) == ITS_ALONE
        labels = shared_out(Volume(old, block), own, wanted, is_drawn, tool)
        self._add(tool, own.name, axis, not self.mask(own.name).array.any(), labels, pins)

    def _add(
        self, tool: str, name: str, axis: int, was_empty: bool, labels: Volume, pins: Volume
    ) -> None:
        old = self._voxels[box_of(labels.grid)]
        new = labels.array.astype(old.dtype, copy=False)
        before, after = old[differs := old != new], new[differs]
        touched = tuple(
            it.name
            for it in self.structures
            if (np.isin(before, it.values) != np.isin(after, it.values)).any()
        )
        if touched or pins.array.any():
            change = Volume(old ^ new, labels.grid).trimmed()
            step = Step(tool, name, axis, was_empty, touched, change, pins.trimmed())
            self._move([*self.steps[: self.position], step], self.position + 1, step)

    def _move(self, steps: list[Step], position: int, step: Step) -> None:
        self.keep(steps, position, step)
        step.toggle(self._voxels)
        self._extent = covering(self.scan.grid, self._extent, step.change.grid)
        self.steps, self.position = steps, position
        self.revision += 1
