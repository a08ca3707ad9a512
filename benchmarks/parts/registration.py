"""Registration of masks beside its peers."""

import numpy as np
import SimpleITK as sitk

import asmfw
from asmfw.model.cases import TrainingCase
from asmfw_plugins.correspondence._registration import register
from asmfw_plugins.correspondence.registration_cssd import RegistrationCSSD
from benchmarks.harness import Table, data, timed
from benchmarks.peers import REGISTRATIONS, to_sitk

SETS = {"kidney": "abdomen-ct/kidneys.csv", "hippocampus": "hippocampus-mr/train.csv"}
PAIRS = 6


def labels_of(manifest):
    return [TrainingCase(case) for case in asmfw.Cohort.open(data(manifest))]


def ours(reference, template, method):
    """The template, warped onto the reference's grid."""
    warp = register(
        reference, template, **method.model_dump(include={"alpha", "beta", "iterations"})
    )
    return warp.pull(template, reference.grid).array


def overlap(a, b):
    return 2 * np.count_nonzero(a & b) / (a.sum() + b.sum())


def framed(mask):
    """With room for a peer's field, on axes that are right-handed."""
    mask = mask.padded(6)
    if np.linalg.det(mask.grid.affine) > 0:
        return mask
    flip = np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = mask.grid.shape[0] - 1
    return asmfw.Volume(
        mask.array[::-1].copy(), asmfw.Grid(mask.grid.shape, mask.grid.affine @ flip)
    )


def peers():
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    rows = []
    for name, manifest in SETS.items():
        masks = [framed(label.mask()) for label in labels_of(manifest)[-4 * PAIRS :: 2]]
        pairs = list(zip(masks[::2], masks[1::2], strict=True))
        ours(*pairs[0], RegistrationCSSD())
        runs = {
            f"asmfw, {kind}": [timed(ours, *pair, RegistrationCSSD(**settings)) for pair in pairs]
            for kind, settings in (("CSSD", {}), ("SSD", {"beta": 0}))
        }
        for peer, function in REGISTRATIONS.items():
            runs[peer] = [function(*map(to_sitk, pair)) for pair in pairs]
        own = np.mean([seconds for _, seconds in runs["asmfw, CSSD"]])
        for method, results in runs.items():
            warped, seconds = zip(*results, strict=True)
            dice = [overlap(it, pair[0].array) for it, pair in zip(warped, pairs, strict=True)]
            row = {"Pairs": name, "Method": method, "Dice": np.mean(dice)}
            rows.append(
                row | {"Seconds": np.mean(seconds), "Time over ours": np.mean(seconds) / own}
            )
    return Table(
        "Beside the peers",
        f"{PAIRS} pairs of cleaned masks from different patients, on one thread. Every method "
        "gets the same masks, in a border of 6 voxels; asmfw then solves on a grid of its own. "
        "Times include that resampling, the start and the warping of the whole mask. "
        "Dice is of the warped mask, on the reference's own "
        "voxels. Targets: 5 times as fast as demons and 50 times as fast as SyN and elastix, at "
        "equal or better Dice. benchmarks/peers.py has the peers' settings.",
        rows,
    )


def training_sets():
    rows = []
    for name, manifest in SETS.items():
        labels, method = labels_of(manifest), RegistrationCSSD()
        found = method.fit(labels, asmfw.serial_map, np.random.default_rng(0))
        state = found.state
        reference = asmfw.Volume(state["mask"], asmfw.Grid(state["mask"].shape, state["affine"]))
        masks = [label.mask() for label in labels]
        warped = [overlap(ours(reference, mask, method), reference.array) for mask in masks]
        meshes = [
            asmfw.dice(it.mask(mask.grid), mask)
            for it, mask in zip(found.shapes, masks, strict=True)
        ]
        rows.append(
            {
                "Set": f"{len(labels)} {name} labels",
                "Warped mask, mean Dice": np.mean(warped),
                "Worst": min(warped),
                "Landmark mesh, mean Dice": np.mean(meshes),
                "Folded triangles": sum(
                    int(it.topology.folded(it.points).sum()) for it in found.shapes
                ),
            }
        )
    return Table(
        "Over a training set",
        "Every label against the automatic reference. Targets: a mean Dice of 0.97 for warped "
        "masks, and no folded triangle.",
        rows,
    )


def run():
    yield training_sets()
    yield peers()
