import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from asmfw import Volume, random_appearance
from tests.solids import ellipsoid

SHAPE = ellipsoid((10, 8, 12), landmarks=100)


@given(size=st.tuples(*[st.integers(1, 12)] * 3), origin=st.floats(-25, 10), seed=st.integers(0))
def test_any_block_of_a_scan_gets_a_finite_copy_and_is_itself_left_alone(size, origin, seed):
    rng = np.random.default_rng(seed)
    voxels = rng.random(size, np.float32)
    image = Volume.from_array(voxels.copy(), spacing=2, origin=(origin,) * 3)
    copy = random_appearance(image, SHAPE.mask(image.grid), SHAPE, rng, neighbours=5)
    assert copy.grid.shape == size
    assert np.isfinite(copy.array).all()
    assert np.array_equal(image.array, voxels)
