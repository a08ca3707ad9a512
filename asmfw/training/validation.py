"""Calibrating a segmenter's quality, on scans that it was trained without for a while."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.cohort.structures import Structure, with_own_value
from asmfw.errors import about
from asmfw.fingerprint import random_stream
from asmfw.geometry.volume import Volume
from asmfw.model.structures import predicted_fits
from asmfw.plugin import guard
from asmfw.plugin.recipe import Recipe
from asmfw.plugin.segmenter import IGNORED
from asmfw.plugin.values import CalibrationFit, Fit
from asmfw.training.alterations import altered
from asmfw.training.calibration import beside_truth
from asmfw.training.scans import WholeScan

_SHARE, _MOST_SUBJECTS = 0.25, 12


def held_out_rows(subjects: Array, presence: Array, random_state: int) -> list[int]:
    """A quarter of the subjects, but none without whom a structure would have no label.

    `presence` (cases, structures) is whether each label has each structure.
    """
    order = random_stream(random_state, "held out").permutation(subjects.max() + 1)
    is_held = np.zeros(len(subjects), bool)
    wanted = min(round(_SHARE * len(order)), _MOST_SUBJECTS)
    for subject in order:
        more = is_held | (subjects == subject)
        keeps_all = np.array_equal(presence[~more].any(axis=0), presence.any(axis=0))
        if keeps_all and len(np.unique(subjects[is_held])) < wanted:
            is_held = more
    return np.flatnonzero(is_held).tolist()


@dataclass(frozen=True, eq=False)
class Validator:
    """Gives, for each structure that a scan's label has whole: that label, and then its fits."""

    recipe: Recipe
    structures: Sequence[Structure]
    state: Arrays
    """The segmenter's. With none, it gives only the labels."""
    random_state: int

    def __call__(
        self, item: tuple[WholeScan, int, Sequence[str]]
    ) -> dict[str, list[CalibrationFit]]:
        scan, subject, kinds = item
        quality, found = self.recipe.quality, {}
        with about(f"case {scan.id}"):
            (image, *further), truths = scan.channels(), self._truths(scan)
            for name, truth in truths.items():
                features = quality.features(Fit(truth, image.grid, image))
                features = guard.checked_state(quality, features)
                found[name] = [CalibrationFit(features, 0, 1.0, np.empty(0), subject=subject)]
            for number, kind in enumerate(kinds if truths else ()):
                seen, masks, motion = image, list(truths.values()), np.eye(4)
                if kind:
                    rng = random_stream(self.random_state, "calibration fit", scan.id, number)
                    seen, masks, motion = altered(kind, image, masks, rng)
                channels = [it.transformed(motion) for it in (seen, *further)]
                fits = predicted_fits(self.recipe, self.structures, self.state, channels)[1]
                for (name, own), truth in zip(found.items(), masks, strict=True):
                    fit = fits[name][0]
                    if fit.mask.array.any() or not kind:
                        truth = truth.transformed(motion)
                        own.append(beside_truth(quality, fit, truth, own[0], kind))
        return {
            name: [replace(label, dice=fits[0].dice) if fits else label, *fits]
            for name, (label, *fits) in found.items()
        }

    def _truths(self, scan: WholeScan) -> dict[str, Volume]:
        from scipy.ndimage import binary_dilation

        classes, listed = scan.classes(), with_own_value(self.structures)
        unknown = classes.array == IGNORED
        bordering = np.unique(classes.array[binary_dilation(unknown) if unknown.any() else unknown])
        truths = {}
        for structure in self.structures:
            parts = [n for n, it in enumerate(listed) if it.values[0] in structure.values]
            numbers = np.add(parts, 1)
            mask = Volume(np.isin(classes.array, numbers), classes.grid).trimmed()
            is_whole = scan.labelled[parts].all() and not np.isin(numbers, bordering).any()
            if is_whole and mask.array.any():
                truths[structure.name] = mask
        return truths
