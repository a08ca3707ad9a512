"""Whether training names a wrong label, in cohorts of ten drawn from the training cases."""

import numpy as np

import asmfw
from asmfw import CalibrationFit, Fit, Volume
from asmfw.cohort.structures import read_masks
from asmfw.io.volumes import read_grid
from asmfw_plugins.quality.calibrated import Calibrated

KINDS = ("flipped", "another patient's", "another structure")
_COHORT, _DRAWS = 10, 30


def _wrong(kind, case, scan, mask, other, rng):
    """`other` is the same structure's mask, and the scan's grid, in another patient."""
    if kind == "flipped":
        return Volume(mask.mask_on(scan.grid).array[::-1], scan.grid).trimmed()
    if kind == "another patient's":
        shift = np.eye(4)
        shift[:3, 3] = scan.grid.centre - other[1].centre
        return other[0].transformed(shift).mask_on(scan.grid).trimmed()
    every = asmfw.read_volume(case.label)
    own = every.array[mask.mask_on(every.grid).array]
    others = np.setdiff1d(np.flatnonzero(np.bincount(every.array.ravel("K")))[1:], own)
    return Volume(np.isin(every.array, rng.permutation(others)[:1]), every.grid).trimmed()


def _described(scan, mask, case, dice, subject):
    image, mask = (it.mirrored() if case.mirror else it for it in (scan, mask))
    features = Calibrated().features(Fit(mask, image.grid, image))
    return CalibrationFit(features, 0, dice, np.empty(0), subject=subject)


def audited(model, cases):
    """For a wrong label, the right one stands in for the model's own result."""
    rng, subjects = np.random.default_rng(0), [it.subject for it in cases]
    masks = [read_masks(it, model.structures)[0] for it in cases]
    grids = [read_grid(it.image) for it in cases]
    right, wrong = {}, []
    for row, case in enumerate(cases):
        scan, subject = case.read_image(), subjects.index(case.subject)
        present = [n for n, it in enumerate(masks[row]) if it.array.any()]
        for n in present:
            dice = np.take(model.out_of_fold_dice[model.structures[n].name], row, mode="wrap")
            right[row, n] = _described(scan, masks[row][n], case, dice, subject)
        kind, changed = KINDS[row % len(KINDS)], {}
        peer = rng.choice([r for r, it in enumerate(cases) if it.subject != case.subject])
        # A file is flipped or mixed up as a whole.
        for n in [rng.choice(present)] if kind == "another structure" else present:
            mask = _wrong(kind, case, scan, masks[row][n], (masks[peer][n], grids[peer]), rng)
            if mask.array.any() and (overlap := asmfw.dice(mask, masks[row][n])) < 0.8:
                changed[n] = _described(scan, mask, case, overlap, subject)
        wrong += [(kind, row, changed)] * bool(changed)

    def named(rows, n, *further):
        rows = [it for it in rows if (it, n) in right]
        return list(map(bool, Calibrated().audit([*(right[it, n] for it in rows), *further])))

    caught = {kind: [] for kind in KINDS}
    for kind, row, changed in wrong:
        others = rng.permutation(np.delete(np.arange(len(cases)), row))[: _COHORT - 1]
        caught[kind].append(any(named(others, *it)[-1] for it in changed.items()))
    draws = [rng.permutation(len(cases))[:_COHORT] for _ in range(_DRAWS)]
    false = [sum(sum(named(it, n)) for n in range(len(model.structures))) for it in draws]
    found = {kind.capitalize(): f"{sum(it)} of {len(it)}" for kind, it in caught.items()}
    return found | {"Names in a clean cohort": float(np.mean(false))}
