"""How a mask follows a correction: which voxels round it were wrong as well.

The voxels that a person has shown to be wrong are the seeds. Each voxel near them gets odds of
being wrong too, from where it lies and from its grey value, and the region that best trades
those odds against a surface off the scan's edges changes sides.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from asmfw.arrays import Array, unit
from asmfw.geometry.grid import Grid
from asmfw.geometry.volume import Volume
from asmfw.review.blocks import (
    attached,
    box_of,
    covering,
    distance_to,
    likelihood_ratio,
    on_block,
    pasted,
    thinned,
)

Pins = Callable[[Grid], Array]
"""On a block: above zero where the mask must be, and below where it must not."""

_VOXELS, _ROUNDS = 60_000, 60
LOG = None
P = dict(lam=0.3, beta=2.0, eps=0.2, bias=0.0, tz=0.3, bl=.7, bh=.5, ln=1.0)
W = None


def clicked(
    mask: Volume, scan: Volume, point: Array, axis: int, start: Array | None, pins: Pins
) -> Volume:
    """The mask on a block round a point, through which its boundary now passes."""
    start = _likely_start(mask, scan, point, axis) if start is None else start
    miss, way = float(np.linalg.norm(point - start)), unit(point - start)
    block = scan.grid.crop(scan.grid.box([point, start], margin=_reach(mask, miss)))
    old, fine = pasted(mask, block), scan.spacing.min()
    if miss < 0.5 * fine:
        return Volume(old, block)
    steps = np.linspace(0, 1, 4 + int(4 * miss / fine))[1:-1, None]
    line = _voxels_at(block, start + steps * (point - start))
    is_inside = bool(old[line].mean() > 0.5)
    seeds, beyond = np.zeros_like(old), np.zeros_like(old)
    seeds[line] = True
    beyond[_voxels_at(block, point + fine * np.array([[0.75], [1.5]]) * way)] = True
    held = pins(block) != 0
    seeds &= (old == is_inside) & ~beyond
    flipped = _spread(Volume(old, block), scan, seeds, held & ~seeds | beyond, axis, _radius(mask), (point, way, miss))
    return Volume(old ^ flipped, block)


def redrawn(mask: Volume, scan: Volume, section: Volume, axis: int, pins: Pins) -> Volume:
    """The mask on a block round the changes that make `section` one of its slices."""
    changed = Volume(section.array != pasted(mask, section.grid), section.grid).trimmed()
    if not changed.array.any():
        return section
    thickness = 2 * distance_to(~np.pad(changed.array.squeeze(axis), 1), np.delete(scan.spacing, axis)).max()
    block = scan.grid.crop(scan.grid.box(changed.grid.corners, margin=_reach(mask, thickness)))
    old, seeds = pasted(mask, block), pasted(changed, block)
    held = ((pins(block) != 0) | pasted(Volume(np.ones(section.grid.shape, bool), section.grid), block)) & ~seeds
    new = old.copy()
    for side in (seeds & old, seeds & ~old):
        new ^= _spread(Volume(old, block), scan, side, held, axis, _radius(mask), None)
    return Volume(new, block)


def _likely_start(mask: Volume, scan: Volume, point: Array, axis: int) -> Array:
    """The other end of the error: the nearest outline, unless the greys speak for another way."""
    nearest = _nearest_boundary(mask, point, axis)
    miss, at = float(np.linalg.norm(nearest - point)), round(scan.grid.to_index(point)[axis])
    box = list(scan.grid.box([point], margin=3 * miss + 0.5 * _radius(mask)))
    box[axis] = slice(at, at + 1)
    plane = scan.crop(tuple(box))
    old = pasted(mask, plane.grid)
    if not old.any() or miss < 2 * scan.spacing.min():
        return nearest
    same = old == old[_voxels_at(plane.grid, (point + nearest)[None] / 2)][0]
    grey = plane.array.astype(np.float32)
    wrong = np.clip(likelihood_ratio(grey, grey[~same], grey[same]), -2, 2)
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    ways = np.c_[np.cos(turns), np.sin(turns)] @ np.delete(scan.direction, axis, axis=1).T
    lengths = np.linspace(0, 3 * miss, 37)[1:]
    rays = _voxels_at(plane.grid, (point + lengths[:, None, None] * ways).reshape(-1, 3))
    is_open = np.cumprod(same[rays].reshape(len(lengths), -1) | (lengths < miss / 2)[:, None], axis=0)
    odds = wrong[rays].reshape(is_open.shape)
    ends = np.maximum(is_open.sum(axis=0), 1)
    behind = np.roll(odds[lengths <= P['bl'] * miss].mean(axis=0), len(turns) // 2)
    gains = (odds * is_open).sum(axis=0) / ends - P['bh'] * behind - P['ln'] * np.log(lengths[ends - 1] / miss)
    best = int(gains.argmax())
    if ways[best] @ unit(nearest - point) > 0.7:
        return nearest
    return point + ways[best] * (lengths[ends[best] - 1] if ends[best] < len(lengths) else miss)


def _radius(mask: Volume) -> float:
    """Of a ball of its volume."""
    return float(np.cbrt(mask.millilitres * 750 / np.pi))


def _reach(mask: Volume, miss: float) -> float:
    return min(2.5 * miss + 0.7 * _radius(mask), 2 * _radius(mask) + miss / 2)


def _voxels_at(grid: Grid, points: Array) -> tuple[Array, ...]:
    return tuple(np.clip(np.rint(grid.to_index(points)), 0, np.array(grid.shape) - 1).astype(int).T)


def _nearest_boundary(mask: Volume, point: Array, axis: int | None) -> Array:
    """The nearest face between a voxel of the mask and one outside; on the point's slice if any."""
    index, padded = mask.grid.to_index(point), np.pad(mask.array, 1)
    for reach in (8.0, 32.0, np.inf):
        first = np.clip(index - reach / mask.spacing, 0, padded.shape).astype(int)
        stop = np.clip(index + reach / mask.spacing + 3, 0, padded.shape).astype(int)
        if axis is not None:
            first[axis] = max(round(index[axis]) + 1, 0)
            stop[axis] = round(index[axis]) + 2 if round(index[axis]) >= 0 else 0
        near = padded[tuple(map(slice, first, stop))]
        faces = [np.argwhere(np.diff(near, axis=n)) + np.eye(3)[n] / 2 for n in range(3)]
        places = mask.grid.to_world(np.concatenate(faces) + first - 1)
        misses = np.linalg.norm(places - point, axis=1)
        if len(misses) and misses.min() <= reach:
            return places[misses.argmin()]
    return _nearest_boundary(mask, point, None)


def _spread(old, scan, seeds, held, axis, radius, click):
    if not seeds.any():
        return seeds
    block, is_inside = old.grid, bool(old.array[seeds][0])
    at = int(np.median(np.nonzero(seeds)[axis]))
    few = list(thinned(block, _VOXELS))
    few[axis] = slice(at % few[axis].step, None, few[axis].step)
    few = tuple(few)
    grid = block.crop(few); sp = grid.spacing; k = at // few[axis].step
    same = old.array[few] == is_inside
    grey = np.asarray(scan.array[box_of(block)][few], np.float32)
    grey = ndimage.gaussian_filter(grey, 0.7 * sp.min() / sp)
    cs = np.zeros(grid.shape, bool)
    cs[_voxels_at(grid, block.to_world(np.argwhere(seeds)))] = True
    flat = np.delete(sp, axis)
    ex = lambda a: np.expand_dims(a, axis)
    depth3 = distance_to(~same, sp)
    wide = sp.copy(); wide[axis] = 1e3
    depth2 = np.minimum(distance_to(~same, wide), 3 * radius)
    shadow = cs.any(axis)
    lat = ex(distance_to(shadow, flat))
    sh = [1, 1, 1]; sh[axis] = -1
    dz = (np.abs(np.arange(grid.shape[axis]) - k) * sp[axis]).reshape(sh).astype('f4')
    off = (dz > 0).astype('f4')
    d3 = max(depth3[cs].max(), sp.min())
    own = np.take(depth2, [k], axis)
    if click is None:
        near_i = ndimage.distance_transform_edt(~shadow, flat, return_distances=False, return_indices=True)
        t = ndimage.maximum_filter(np.where(shadow, np.minimum(own.squeeze(axis), 2*distance_to(~shadow, flat)+flat.min()), 0), np.maximum((0.3*radius/flat).astype(int),1))
        d2 = ex(np.maximum(t[tuple(near_i)], flat.min())); miss = float(d2.max())
    else:
        point, way, miss = click
        d2 = max(min(depth2[cs].max(), 3*radius), sp.min())
    w = miss + 0.25 * radius
    dist = np.hypot(lat, dz)
    near = (dist < miss + 0.4 * radius)
    wrong = grey[cs]
    these, those = grey[~same & near], grey[same & near & ~cs]
    llr = np.clip(likelihood_ratio(grey, these, those), -2, 2)
    sd = grey[near].std() + 1e-6
    g = grey / sd
    m = np.moveaxis(~same, axis, 0).astype('f4'); nb = np.zeros_like(m)
    nb[1:] += m[:-1]; nb[:-1] += m[1:]
    if is_inside: nb[0] += 1; nb[-1] += 1
    nb = np.moveaxis(nb, 0, axis) / 2
    smooth = ndimage.gaussian_filter((~same).astype('f4'), 0.5*w/sp)
    dg = np.minimum(abs(g - np.median(g[cs])), 2)
    trust = float(llr[cs].mean())
    F = dict(one=1., inside=float(is_inside), rel=np.log(w/radius), u2=np.minimum(depth2/d2, 3), over2=np.clip(depth2/d2-1,0,1), u3=np.minimum(depth3/d3,3), over3=np.clip(depth3/d3-1,0,1),
        lat=np.sqrt(lat/w), lat2=lat/radius, off=off, dz=np.sqrt(dz/radius), dzt=off*min(sp[axis]/10,1), llr=llr, llrt=llr*np.clip(trust,-1,1), dg=dg, nb=nb, smooth=smooth, empty=(depth2>=3*radius).astype('f4'),
        was=np.take(~same,[k],axis).astype('f4'))
    from asmfw.review.geodesic import geodesic
    geo = geodesic(g, cs, same, (0.1*sp/w).astype('f4'))
    geo0 = geodesic(g*0, cs, same, (sp/w).astype('f4'))
    nbs = np.take(nb,[k],axis)
    F |= dict(geo=np.minimum(geo,3), geo0=np.minimum(geo0,6), smooth2=ndimage.gaussian_filter((~same).astype('f4'), 0.15*radius/sp), nbt=nb*float(nb[cs].mean()), depthr=np.minimum(depth3/radius,1), rim=(depth3<=sp.min()*1.01)*1., offrel=off*np.log(w/sp[axis]), llrs=ndimage.gaussian_filter(llr,2*sp.min()/sp), trust=trust)
    if click is not None:
        rel = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1)) - point
        along = rel @ way
        gb = Volume(g, grid).sample(point + way*sp.min()*np.array([[1.5],[2.5]])).mean(); gs = np.median(g[cs])
        F |= dict(b=np.clip(along/w,0,2), b0=np.clip(along/sp.min()/2,-1,1), side=np.clip((abs(g-gb)-abs(g-gs)),-1,1))
    F = {n: np.broadcast_to(np.asarray(v, 'f4'), grid.shape) for n, v in F.items()}
    dif = np.array([np.diff(g, axis=n, append=np.take(g, [-1], n)) for n in range(3)], 'f4') ** 2
    prob = (F, dif, sp, w, cs, held[few] & same & ~cs, same, axis)
    if LOG is not None: LOG.append((prob, grid, is_inside))
    share = solve(prob, W[click is None], P)
    flip = (on_block(Volume(share, grid), block) > 0.5) & (old.array == is_inside) & ~held | seeds
    return attached(flip, seeds)


def solve(prob, W, P, gain=None):
    from asmfw.review.minimal_cut import minimal_cut
    F, dif, sp, w, hard, keep, same, axis = prob
    gain = (sum(np.float32(W.get(k, 0)) * v for k, v in F.items()) if gain is None else gain) + np.float32(P['bias'])
    gain[keep] = -30; gain[hard | ~same] = 30
    faces = (np.float32(P['eps']) + np.exp(dif * np.float32(-P['beta']))) * (P['lam'] * w / sp * np.where(sp > 2.5 * sp.min(), P['tz'], 1)).astype('f4')[:, None, None, None]
    faces[0, -1] = faces[1, :, -1] = faces[2, :, :, -1] = 0
    return minimal_cut(gain, faces, (gain > 0).astype('f4'), _ROUNDS)
