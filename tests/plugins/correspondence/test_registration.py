import numpy as np
import pytest
from scipy.fft import dctn, idctn
from scipy.spatial.transform import Rotation

import asmfw
from asmfw import Case, Volume
from asmfw_plugins.correspondence._moments import Moments
from asmfw_plugins.correspondence._registration import register
from asmfw_plugins.correspondence._registration_levels import level_grids
from asmfw_plugins.correspondence._registration_operators import analyse, synthesise
from asmfw_plugins.correspondence.registration_cssd import RegistrationCSSD
from tests.solids import solid

DEFAULTS = RegistrationCSSD().model_dump(include={"alpha", "beta", "iterations"})


def bulged(offset):
    """Spiegel's figure 2: a block with one bulge, whose tip is at (offset, 0, 17)."""

    def inside(x, y, z):
        top = 10 + 7 * np.exp(-((x - offset) ** 2 + y**2) / 32)
        return (np.abs(x) < 24) & (np.abs(y) < 14) & (z > -10) & (z < top)

    return solid(inside, 28)


def test_cssd_sends_tip_to_tip_where_ssd_does_not():
    def miss(beta):
        warp = register(bulged(-3), bulged(3), **DEFAULTS | {"beta": beta, "iterations": 40})
        return np.linalg.norm(warp(np.array([[-3, 0, 16.5]]))[0] - (3, 0, 16.5))

    assert miss(DEFAULTS["beta"]) < 0.6 < 1.5 < miss(0)


def test_the_transforms_are_scipys_with_high_frequencies_cut():
    field = np.random.default_rng(0).normal(size=(3, 10, 20, 10)).astype(np.float32)
    kept = dctn(field, axes=(1, 2, 3))[:, :7, :14, :7]
    smooth = synthesise(analyse(field), (10, 20, 10))
    assert smooth == pytest.approx(idctn(kept, s=(10, 20, 10), axes=(1, 2, 3)), abs=1e-4)


def test_moments_of_an_ellipsoid():
    moments = Moments.of(
        solid(lambda x, y, z: ((x - 2) / 8) ** 2 + (y / 12) ** 2 + (z / 16) ** 2 < 1, spacing=0.5)
    )
    assert moments.centre == pytest.approx([2, 0, 0], abs=1e-6)
    assert moments.covariance == pytest.approx(np.diag([64, 144, 256]) / 5, abs=0.2)


def test_a_known_similarity_is_recovered(kidneys):
    mask, pose = kidneys[0].read_label(), np.eye(4)
    pose[:3] = np.c_[1.2 * Rotation.from_rotvec([0.4, -0.2, 0.2]).as_matrix(), (30, -200, 5)]
    points = asmfw.isosurface(asmfw.smooth_field(mask)).points
    misses = register(mask, mask.transformed(pose), **DEFAULTS)(points) - asmfw.transform(
        pose, points
    )
    assert np.linalg.norm(misses, axis=1).mean() < 1


def test_a_border_round_the_masks_changes_nothing():
    reference, template = bulged(-3), bulged(3)
    tight = register(reference.trimmed(), template.trimmed(), **DEFAULTS)
    loose = register(reference.padded(9), template.padded(2), **DEFAULTS)
    points = reference.trimmed().grid.corners
    assert tight(points) == pytest.approx(loose(points), abs=1e-3)


def test_an_oblique_rod_is_solved_on_a_grid_along_it():
    def rod(bend):
        return solid(
            lambda x, y, z: (x - y - bend * z**2) ** 2 + (x + y - 2 * z) ** 2 / 3 < 60 - z**2 / 3
        )

    reference, template = rod(0), rod(0.04)
    grid = level_grids(reference, Moments.of(reference))[-1]
    assert np.abs(grid.direction.T @ np.ones(3)).max() == pytest.approx(np.sqrt(3), abs=0.01)
    assert grid.contains(reference.grid.to_world(np.argwhere(reference.array))).all()
    warped = register(reference, template, **DEFAULTS).pull(template, reference.grid)
    assert asmfw.dice(template, reference) < 0.85 < 0.96 < asmfw.dice(warped, reference)


def test_warped_masks_overlap_and_no_triangle_folds(kidneys, classic_model):
    reference, template = (case.read_label() for case in kidneys[:2])
    warped = register(reference, template, **DEFAULTS).pull(template, reference.grid)
    assert asmfw.dice(warped, reference) > 0.97
    assert not any(it.shape.topology.folded(it.shape.points).any() for it in classic_model.training)


def shapes_of(masks, **settings):
    cases = [
        Case(f"c{n}", label=Volume(it.array.astype(np.uint8), it.grid))
        for n, it in enumerate(masks)
    ]
    model = asmfw.train(
        cases, "spiegel-cssd", settings={"correspondence.landmarks": 600, **settings}
    )
    return model, [case.shape for case in model.training]


def test_a_ring_keeps_its_hole():
    masks = [solid(lambda x, y, z, r=r: (np.hypot(x, y) - r) ** 2 + z**2 < 20) for r in (11, 14)]
    for shape, mask in zip(shapes_of(masks)[1], masks, strict=True):
        assert asmfw.pieces_of(shape)[1] == 0
        assert asmfw.dice(shape.mask(mask.grid), mask) > 0.92


def test_two_parts_are_one_shape_and_every_case_needs_both():
    masks = [
        solid(lambda x, y, z, d=d: (np.abs(x) - d) ** 2 + y**2 + z**2 < 45 + x) for d in (9, 12)
    ]
    for shape, mask in zip(shapes_of(masks, parts=2)[1], masks, strict=True):
        assert asmfw.dice(shape.mask(mask.grid), mask) > 0.93
    with pytest.raises(asmfw.InputError, match=r"case c2: .* fewer than 2 separate parts"):
        shapes_of([*masks, bulged(0)], parts=2)


def test_the_reference_is_the_middling_shape():
    masks = [solid(lambda x, y, z, c=c: x**2 + y**2 + (z / c) ** 2 < 80) for c in (1, 2, 1.4)]
    assert shapes_of(masks)[0].correspondence["mask"].sum() == masks[2].array.sum()
