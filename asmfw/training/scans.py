"""Training cases as a segmenter sees them: whole scans, with all their structures in one map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from asmfw.arrays import Array
from asmfw.cohort.case import Case
from asmfw.cohort.structures import Structure, read_masks, with_own_value
from asmfw.geometry.overlap import painted
from asmfw.geometry.volume import Volume
from asmfw.io.volumes import read_grid
from asmfw.plugin.segmenter import IGNORED

ABSENT, WHOLE, CUT, PARTLY_LABELLED = range(4)


@dataclass(frozen=True, eq=False)
class WholeScan:
    case: Case
    structures: Sequence[Structure]
    """Each has a value of its own."""
    masks: tuple[Sequence[Volume], Volume] | None = None
    """As `read_masks` gives them, if the label has been read already."""

    @classmethod
    def of_masks(cls, case: Case, masks: Mapping[Structure, Volume], unknown: Volume) -> Self:
        """From the masks of all the structures."""
        own = with_own_value(list(masks))
        return cls(case, own, ([masks[it] for it in own], unknown))

    @property
    def id(self) -> str:
        return self.case.id

    @property
    def labelled(self) -> Array:
        return np.array([it.is_labelled_in(self.case) for it in self.structures])

    def channels(self) -> list[Volume]:
        return [self._mirrored(it) for it in self.case.read_channels()]

    def classes(self) -> Volume:
        masks, unknown = self.masks or read_masks(self.case, self.structures)
        layers = {n + 1: mask for n, mask in enumerate(masks) if self.labelled[n]}
        classes = painted(layers | {IGNORED: unknown})
        drawn = {self.structures[n - 1].values[0] for n in layers}
        # Where a nested structure is not labelled, the one round it may be either.
        if unsure := [n for n in layers if not drawn.issuperset(self.structures[n - 1].values)]:
            classes.array[np.isin(classes.array, unsure)] = IGNORED
        return self._mirrored(
            classes if classes.array.max() == IGNORED else _without_skipped_slices(classes)
        )

    def presence(self) -> Array:
        """(structures,): absent, whole, cut by the scan's edge, or only partly labelled."""
        from scipy.ndimage import binary_dilation, find_objects

        classes, case = self._mirrored(self.classes()), self.case
        voxels, states = classes.array, np.full(1 + IGNORED, ABSENT)
        scan = None if case.image is None else read_grid(case.image, series=case.series)
        for number, box in enumerate(find_objects(voxels), 1):
            if box is not None:
                reach = classes.grid.crop(tuple(slice(it.start - 1, it.stop + 1) for it in box))
                states[number] = CUT if scan and not scan.contains(reach.corners).all() else WHOLE
        if states[IGNORED]:
            states[voxels[binary_dilation(voxels == IGNORED)]] = PARTLY_LABELLED
        return states[1 : 1 + len(self.structures)]

    def unknown(self) -> Volume:
        """The mask of what nobody labelled, in the patient's own coordinates."""
        classes = self._mirrored(self.classes())
        return Volume(classes.array == IGNORED, classes.grid)

    def _mirrored(self, volume: Volume) -> Volume:
        return volume.mirrored() if self.case.mirror else volume


def _without_skipped_slices(classes: Volume) -> Volume:
    """A label drawn on only some slices says nothing of those between, or just beyond."""
    for axis in range(3):
        drawn = np.flatnonzero(classes.array.any(axis=tuple({0, 1, 2} - {axis})))
        gaps, widths = np.diff(drawn), np.delete(classes.grid.shape * classes.spacing, axis)
        # One slice alone is taken for the middle of something about as long as it is wide.
        beyond = (
            int(np.median(gaps)) - 1 if len(gaps) else int(widths.min() / classes.spacing[axis] / 2)
        )
        if len(drawn) and beyond and (not len(gaps) or np.mean(gaps > 1) > 0.5):
            padded = classes.padded(max(beyond, max(classes.grid.shape) // 4))
            border = (padded.grid.shape[0] - classes.grid.shape[0]) // 2
            skipped = np.setdiff1d(np.arange(drawn[0] - beyond, drawn[-1] + beyond + 1), drawn)
            padded.array.swapaxes(0, axis)[skipped + border] = IGNORED
            return padded.trimmed()
    return classes
