import numpy as np
import pytest

import asmfw
from tests.solids import reordered, solid, voxel_centres


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.8, 0.8, 3)])
def test_a_tilted_spheroid_has_its_known_size(spacing):
    grid = asmfw.Grid((80, 80, 80), np.diag([*spacing, 1]))
    axes = asmfw.plane_frame(asmfw.unit(np.array([1.0, 2, 3])))
    inside = (((voxel_centres(grid) - grid.centre) @ axes.T / (15, 15, 30)) ** 2).sum(-1) < 1
    e = np.sqrt(0.75)
    known = {
        "volume_ml": 4 / 3 * np.pi * 15 * 15 * 30 / 1000,
        "surface_area_mm2": 2 * np.pi * 15**2 * (1 + 2 * np.arcsin(e) / e),
        **{f"principal_length_{n}_mm": it for n, it in enumerate((60, 30, 30), 1)},
    }
    assert asmfw.measure_mask(asmfw.Volume(inside, grid)) == pytest.approx(known, rel=0.035)


def test_grey_values_are_those_inside_on_any_grid():
    mask = solid(lambda x, y, z: (x - 0.5) ** 2 + y * y + z * z < 100)
    greys = np.where(mask.array, np.where(voxel_centres(mask.grid)[..., 0] > 0, 90, 110), -1000)
    for scan in (asmfw.Volume(greys, mask.grid), reordered(asmfw.Volume(greys, mask.grid))):
        measures = asmfw.measure_mask(mask, scan)
        assert (measures["grey_mean"], measures["grey_sd"]) == pytest.approx((100, 10), abs=0.2)
    with pytest.raises(asmfw.InputError, match="outside its image"):
        asmfw.measure_mask(mask, asmfw.Volume.from_array(greys, spacing=1, origin=(500, 0, 0)))


def test_an_empty_mask_and_one_voxel():
    assert asmfw.measure_mask(solid(lambda x, y, z: x > 99)) == {"volume_ml": 0}
    one = asmfw.measure_mask(solid(lambda x, y, z: x * x + y * y + z * z < 0.5))
    assert one["volume_ml"] == 0.001
    assert one["principal_length_1_mm"] == pytest.approx(1, abs=0.5)
