"""Seeded tube phantoms: an aortic aneurysm in CT angiography, and a plain analytic tube.

Each case has an image, a label, its two end contours and the centre of its middle slice.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from asmfw import Array, Case, Volume

_SPACING = (0.5, 0.5, 2.0)
_PIXELS = 256
_BEYOND = 4  # Slices of the scan past each end contour.


def aneurysm(seed: int, *, growth: float = 0.0, noise: float = 15.0) -> Case:
    """An abdominal aneurysm in Hounsfield units, at 0.5 x 0.5 x 2 mm. The label is its outer wall.

    A bright, off-centre lumen runs through dull thrombus in a lobed sac on a curved axis. There
    are calcifications, a spine, and muscle, vein and bowel of about the thrombus's grey.

    `growth` widens only the sac of the same patient: 0.1 adds 10% to its widest slice.
    """
    rng = np.random.default_rng([seed, 2003])
    length = int(rng.integers(45, 61))
    t = (np.arange(length + 2 * _BEYOND) - _BEYOND) / (length - 1)
    aorta = _Aorta.draw(rng, t, growth)
    # Points of a slice are complex numbers: the real part to the left, the imaginary to the back.
    side = ((np.arange(_PIXELS) - _PIXELS / 2) * _SPACING[0]).astype(np.float32)
    plane = side[:, None] + 1j * side
    image = _fat(rng, len(t))
    _paint_neighbours(image, side, rng, aorta, t)

    thrombus, blood = rng.uniform(30, 55), rng.uniform(200, 380)
    lumen = aorta.neck * (0.9 + rng.uniform(0, 0.35) * aorta.sac)
    room = np.maximum(aorta.radius.min(axis=1) / (1 + growth * aorta.sac) - lumen - 1, 0)
    turn = np.exp(1j * (rng.uniform(0, 2 * np.pi) + rng.normal(0, 1.5) * t))
    label = np.zeros(image.shape, np.uint8)
    for k, centre in enumerate(aorta.axis):
        spokes = plane - np.complex64(centre)
        degrees = (np.angle(spokes) * np.float32(180 / np.pi) + 360.5).astype(np.int32) % 360
        label[k] = np.abs(spokes) <= aorta.radius[k, degrees]
        image[k][label[k] > 0] = thrombus
    _paint(image, side, aorta.axis + rng.uniform(0.4, 0.95) * room * turn, lumen, blood)
    for _ in range(rng.integers(8, 25)):
        extent = _bump(t, rng.uniform(0, 1), rng.uniform(0.01, 0.04)) > 0.4
        first, grey = rng.integers(360), rng.uniform(250, 900)
        for degree in range(first, first + rng.integers(4, 30), 3):
            _paint(image, side, aorta.beside(degree, -1.2), 1.1 * extent, grey)

    image = ndimage.gaussian_filter(image, (0.4, 1.2, 1.2), truncate=2.5)
    # Reconstruction correlates the noise of neighbouring pixels.
    grain = rng.standard_normal((len(t), _PIXELS + 1, _PIXELS + 1), dtype=np.float32)
    grain = grain[:, 1:] + grain[:, :-1]
    image += np.float32(noise / 2) * (grain[..., 1:] + grain[..., :-1])
    label[:_BEYOND] = label[-_BEYOND:] = 0
    origin = np.array([side[0], side[0], 0]) + rng.uniform(-40, 40, 3).round()
    scan = Volume.from_array(
        np.rint(image).astype(np.int16).transpose(1, 2, 0), spacing=_SPACING, origin=origin
    )
    return _case(f"aneurysm_{seed:03d}", scan, label.transpose(1, 2, 0))


def straight_tube(
    seed: int = 0,
    *,
    radius: float = 8.0,
    bulge: float = 0.0,
    length: float = 40.0,
    tilt: float = 0.0,
    azimuth: float = 0.0,
    spacing: tuple[float, float, float] = (1.0, 1.0, 2.0),
    noise: float = 5.0,
) -> Case:
    """A round tube of grey 100 on grey 0, through the origin. `seed` only draws the noise.

    Its axis leans `tilt` degrees from z, towards `azimuth` degrees from x, and its end slices
    are `length` mm apart. At s mm along the axis its radius is
    ``radius + bulge * exp(-(4 s / length)² / 2)``, so its diameter is ``2 (radius + bulge)``.
    """
    lean, heading = np.radians([tilt, azimuth])
    axis = np.array([np.sin(lean) * np.cos(heading), np.sin(lean) * np.sin(heading), np.cos(lean)])
    reach = np.abs(axis) / axis[2] * length / 2
    reach += [*[(radius + max(bulge, 0)) / axis[2] + 10] * 2, 2 * spacing[2]]
    half = np.rint(reach / spacing).astype(int)
    grid = Volume.from_array(np.empty(2 * half + 1), spacing=spacing, origin=-half * spacing).grid
    points = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    s = points @ axis
    depth = radius + bulge * _bump(s, 0, length / 4)
    depth -= np.linalg.norm(points - s[..., None] * axis, axis=-1)
    image = 100 * np.clip(0.5 + depth / (2 * min(spacing)), 0, 1)
    image += np.random.default_rng(seed).normal(0, noise, grid.shape)
    label = depth > 0
    label[..., :2] = label[..., -2:] = False
    return _case(f"tube_{seed:03d}", Volume(image.astype(np.float32), grid), label.astype(np.uint8))


def _case(name: str, scan: Volume, label: Array) -> Case:
    drawn = np.flatnonzero(label.any(axis=(0, 1)))
    ends, middle = np.zeros_like(label), drawn[len(drawn) // 2]
    ends[..., drawn[[0, -1]]] = label[..., drawn[[0, -1]]]
    grid = scan.grid
    x, y, z = grid.to_world([*np.argwhere(label[..., middle]).mean(axis=0), middle])
    return Case(
        id=name, image=scan, label=Volume(label, grid), contours=Volume(ends, grid), seed=(x, y, z)
    )


@dataclass(frozen=True)
class _Aorta:
    axis: Array
    """(slices,): complex centres."""
    radius: Array
    """(slices, 360): the wall's distance at each degree from the patient's left."""
    sac: Array
    """(slices,): from 0 in the necks to 1 where the sac is widest."""
    neck: float
    back: float
    """How far back the wall reaches, before any growth."""

    @classmethod
    def draw(cls, rng: np.random.Generator, t: Array, growth: float) -> "_Aorta":
        neck, widest = rng.uniform(9, 13), rng.uniform(20, 32)
        sac = _bump(t, rng.uniform(0.38, 0.6), rng.uniform(0.13, 0.2))
        sac /= sac.max()
        theta = np.radians(np.arange(360))
        lobes = np.ones((len(t), 360))
        for count in (2, 3, 4, 5):
            phase = rng.uniform(0, 2 * np.pi) + rng.normal(0, 2) * t[:, None]
            depth = rng.uniform(0, 0.2 / count) * (0.3 + 0.7 * sac[:, None])
            lobes += depth * np.cos(count * theta + phase)
        radius = (neck + (widest - neck) * sac[:, None]) * lobes
        bends = (rng.normal(0, 5, 4) + 1j * rng.normal(0, 3, 4)) / np.arange(1, 5)
        axis = np.cos(np.pi * np.outer(t, np.arange(1, 5))) @ bends
        axis -= 0.6j * (widest - neck) * sac  # The spine makes a sac bulge forwards.
        back = float((axis.imag + radius[:, 90]).max())
        return cls(axis, radius * (1 + growth * sac[:, None]), sac, neck, back)

    def beside(self, degrees: Array | float, distance: Array | float) -> Array:
        """In each slice, the point `distance` mm outside the wall in a direction."""
        wall = self.radius[np.arange(len(self.axis)), np.rint(degrees).astype(int) % 360]
        return self.axis + (wall + distance) * np.exp(1j * np.radians(degrees))


def _fat(rng: np.random.Generator, slices: int) -> Array:
    """Fat (slices, x, y), with slowly varying grey."""
    blend = np.maximum(1 - np.abs(np.linspace(0, 15, _PIXELS)[:, None] - np.arange(16)), 0)
    coarse = ndimage.gaussian_filter1d(rng.normal(0, 45, (slices, 16, 16)), 3, axis=0)
    return (blend @ (coarse + rng.uniform(-105, -60)) @ blend.T).astype(np.float32)


def _paint_neighbours(
    image: Array, side: Array, rng: np.random.Generator, aorta: _Aorta, t: Array
) -> None:
    """The sac pushes soft neighbours aside, so they lie against its wall whatever its size."""
    every = np.ones(len(t))
    body = rng.uniform(17, 21)
    spine = every * (rng.normal(-5, 3) + 1j * (aorta.back + body + rng.uniform(0, 3)))
    for direction in (-1, 1):
        psoas = rng.uniform(11, 18) * (1.15 - 0.4 * t)
        centres = spine + direction * (body + 0.85 * psoas) + 1j * rng.uniform(-8, 2)
        _paint(image, side, centres, psoas, rng.uniform(40, 65))
    disc = (np.arange(len(t)) + rng.integers(17)) % 17 < 4
    _paint(image, side, spine, body * every, rng.uniform(60, 100))
    _paint(image, side, spine, body * ~disc, rng.uniform(400, 700))
    _paint(image, side, spine, (body - 1.5) * ~disc, rng.uniform(120, 220))

    vein = rng.uniform(8, 12)
    course = rng.normal(175, 12) + rng.normal(0, 20) * t
    centres = aorta.beside(course, vein * rng.uniform(0.6, 1.05))
    _paint(image, side, centres, vein * every, rng.uniform(40, 120))
    for _ in range(rng.integers(4, 9)):
        middle, half = rng.uniform(0, 1), rng.uniform(0.1, 0.3)
        bowel = rng.uniform(7, 14) * np.sqrt(np.maximum(1 - ((t - middle) / half) ** 2, 0))
        course = rng.uniform(205, 375) + rng.normal(0, 80) * (t - middle)
        centres = aorta.beside(course, 0.8 * bowel.max() + rng.uniform(-1, 5))
        _paint(image, side, centres, bowel, rng.uniform(20, 70))
        if rng.random() < 0.3:
            _paint(image, side, centres - 0.3j * bowel, 0.45 * bowel, -900)


def _paint(image: Array, side: Array, centres: Array, radii: Array, grey: float) -> None:
    """Fill a circle on each slice whose radius is not zero."""
    for k in np.flatnonzero(radii):
        x, y = side - centres[k].real, side - centres[k].imag
        rows, columns = (slice(*np.searchsorted(d, [-radii[k], radii[k]])) for d in (x, y))
        image[k, rows, columns][x[rows, None] ** 2 + y[columns] ** 2 <= radii[k] ** 2] = grey


def _bump(t: Array, middle: float, width: float) -> Array:
    return np.exp(-0.5 * ((t - middle) / width) ** 2)
