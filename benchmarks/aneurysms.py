"""Real abdominal scans, made to hold an aorta that is crooked or has a sac."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

import asmfw
from asmfw_datasets.pipes import pipe_on

_THROMBUS = 105  # 40 HU, in these scans' 8 bits.


def bent(case, millimetres, halves):
    """Each slice moved sideways, by so many half waves over the length of the aorta."""
    scan, label = case.read_image(), case.read_label()
    axis, levels = scan.grid.slice_axis, label.grid.corners[:, 2]
    across = int(np.abs(scan.direction[0]).argmax())
    heights = scan.grid.to_world(np.outer(range(scan.grid.shape[axis]), np.eye(3)[axis]))[:, 2]
    moves = millimetres * np.sin(halves * np.pi * (heights - levels.min()) / np.ptp(levels))
    steps = np.rint(moves / scan.spacing[across]).astype(int)

    def moved(volume):
        planes = np.moveaxis(volume.array, axis, 0)
        rolled = [
            np.roll(it, n, across - (across > axis)) for it, n in zip(planes, steps, strict=True)
        ]
        return asmfw.Volume(np.stack(rolled, axis), scan.grid)

    return replace(case, image=moved(scan), label=moved(label.mask_on(scan.grid)), value=None)


def with_sac(case, rng, *, thrombus):
    """A sac 40 to 70 mm wide, painted over the lower aorta. Lumen is 1 and thrombus 2."""
    scan, label = case.read_image(), case.read_label()
    vessel, radius = asmfw.trace_vessel(label), rng.uniform(20, 35)
    half = rng.uniform(1.5, 2) * radius
    middle = vessel.length - half - rng.uniform(5, 25)
    along = np.arange(-half, half, 0.5)
    own = np.interp(middle + along, vessel.along, vessel.area_radii) - 1
    bulge = (radius - own) * np.cos(np.pi / 2 * along / half) ** 2
    line = vessel.centres_at(middle + along)
    # The spine makes a sac bulge forwards.
    aside = np.outer(bulge, [rng.uniform(-0.4, 0.4), -0.7, 0])
    box = scan.grid.box(line, margin=2 * radius)
    grid, aorta = scan.grid.crop(box), label.mask_on(scan.grid).array
    outer = pipe_on(grid, line + aside, own + bulge).array
    share = rng.uniform(0.1, 0.4) if thrombus else 1
    lumen = pipe_on(grid, line + share * aside, own + share * bulge).array

    blood = scan.array[box][ndimage.binary_erosion(aorta[box])]
    noise = 1.48 * np.median(np.abs(np.diff(blood.astype(float)))) / np.sqrt(2)
    greys = scan.array[box].astype(float)
    for mask, grey in ((outer, _THROMBUS), (lumen, np.median(blood)))[0 if thrombus else 1 :]:
        weights = ndimage.gaussian_filter(mask.astype(float), 0.7 / grid.spacing)
        greys += weights * (rng.normal(grey, noise, grid.shape) - greys)
    image, labels = scan.array.copy(), np.uint8(aorta)
    image[box] = greys.clip(0, 255).round()
    labels[box] = np.where(lumen | (aorta[box] & ~outer), 1, 2 * outer)
    image, labels = (asmfw.Volume(it, scan.grid) for it in (image, labels))
    return replace(case, image=image, label=labels, value="1+2" if thrombus else "1")
