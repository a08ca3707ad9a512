"""Heart-like phantoms in thick slices: a cavity in its wall, and a crescent beside them."""

import numpy as np
from scipy import ndimage

from asmfw import Case, Volume

STRUCTURES = {"rv": 1, "myocardium": 2, "lv": 3}


def heart(seed: int, *, pixel: float = 2.0, has_rv: bool = True) -> Case:
    """One patient, any way round in the slice, with the label values of `STRUCTURES`."""
    rng, size, spacing = np.random.default_rng([seed, 3]), round(160 / pixel), (pixel, pixel, 8.0)
    x, y, z = (np.indices((size, size, 11)).T * spacing).T
    place = (x + 1j * y - 80 * (1 + 1j) - complex(*rng.uniform(-12, 12, 2))) * np.exp(
        1j * rng.uniform(0, 2 * np.pi)
    )
    height = z - 8  # From the base, which is open.
    radius, length, wall = rng.uniform((17, 48, 7), (24, 58, 11))

    def cup(centre: float, across: float, along: float, deep: float) -> np.ndarray:
        level = ((place.real - centre) / across) ** 2 + (place.imag / along) ** 2
        return (level + (height / deep) ** 2 < 1) & (height >= 0)

    label = np.zeros(x.shape, np.uint8)
    label[cup(0.9 * radius, 1.35 * radius + wall, 0.9 * radius + wall, length)] = has_rv
    label[cup(0, radius + wall, radius + wall, length + wall)] = 2
    label[cup(0, radius, radius, length)] = 3

    image = 110 + 300 * ndimage.gaussian_filter(rng.normal(size=x.shape), (8 / pixel,) * 2 + (1,))
    image[np.abs(place + 52 - 20j) < 11] = 210  # A vessel as bright as the cavities.
    image = np.where(label > 0, np.array([0, 200, 55, 220])[label], image)
    image = ndimage.gaussian_filter(image, (0.7, 0.7, 0)) + rng.normal(0, 12, x.shape)
    grid = Volume.from_array(label, spacing=spacing, origin=rng.uniform(-200, 0, 3)).grid
    scan = Volume((rng.uniform(0.5, 4) * image).astype(np.int16), grid)
    return Case(f"heart_{seed:03d}", scan, Volume(label, grid))
