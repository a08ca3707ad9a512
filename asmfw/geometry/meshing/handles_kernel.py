"""Digital topology: a front that spreads through a region without ever closing a loop.

A 3 x 3 x 3 neighbourhood is held as 27 bits, so a flood fill within it is a few shifts.
"""

import numpy as np

from asmfw.arrays import Array
from asmfw.compiling import compiled, kernel

_OFFSETS = np.indices((3, 3, 3)).reshape(3, -1).T - 1
_BITS = 1 << np.arange(27)
_STEPS = np.abs(_OFFSETS).sum(axis=1)
_N6, _N18, _N26 = (int(_BITS[(_STEPS > 0) & (most >= _STEPS)].sum()) for most in (1, 2, 3))
_J_LOW, _K_LOW = (int(_BITS[_OFFSETS[:, axis] < 1].sum()) for axis in (1, 2))


@kernel
def depth_of(region: Array, steps: Array) -> Array:
    """Each voxel's chamfer distance from the outside of `region`, which the array's edge is not.

    `steps` (3, 3, 3) holds the whole-number length of the step to each neighbour.
    """
    around, lengths = _flat_offsets(region), steps.ravel()
    depth = np.where(region, np.int32(1 << 24), np.int32(0))
    flat = depth.ravel()
    ni, nj, nk = region.shape
    for sign in (1, -1):
        for i in range(1, ni - 1):
            for j in range(1, nj - 1):
                for k in range(1, nk - 1):
                    at = (i * nj + j) * nk + k
                    at = at if sign > 0 else len(flat) - 1 - at
                    best = flat[at]
                    if best:
                        for n in range(13):
                            best = min(best, flat[at + sign * around[n]] + lengths[n])
                        flat[at] = best
    return depth


@kernel
def spread(start: Array, depth: Array, diagonal: bool) -> Array:
    """`start`, grown through the voxels of positive `depth`, deepest first, in its own topology.

    Where two arms of the front meet, at the narrowest place of a loop, a sheet stays unreached.
    `diagonal` says whether the front's voxels are joined by edges and corners too. The array's
    outermost voxels must have no depth.
    """
    reached = start.copy()
    done, level_of, around = reached.ravel(), depth.ravel(), _flat_offsets(start)
    # One first-in, first-out list for each depth, threaded through `after`.
    after = np.zeros(len(done), np.int32)
    first, last = np.zeros((2, level_of.max() + 1), np.int32)
    level = 0
    for at in range(len(done)):
        if level_of[at] and not done[at]:
            for n in (4, 10, 12, 14, 16, 22):
                if done[at + around[n]] and not after[at]:
                    level = max(level, _enqueue(at, level_of[at], first, last, after))
    while level > 0:
        at = first[level]
        if not at:
            level -= 1
            continue
        first[level], after[at] = max(after[at], 0), 0
        own = 0
        for n in range(27):
            own |= int(done[at + around[n]]) << n
        if _is_simple(own if diagonal else ~own):
            done[at] = True
            for n in range(27):
                near = at + around[n]
                if not (own >> n) & 1 and n != 13 and level_of[near] and not after[near]:
                    level = max(level, _enqueue(near, level_of[near], first, last, after))
    return reached


@compiled
def _enqueue(at: int, level: int, first: Array, last: Array, after: Array) -> int:
    if first[level]:
        after[last[level]] = at
    else:
        first[level] = at
    last[level], after[at] = at, -1
    return level


@compiled
def _flat_offsets(voxels: Array) -> Array:
    _, nj, nk = voxels.shape
    return np.array([((n // 9 - 1) * nj + n // 3 % 3 - 1) * nk + n % 3 - 1 for n in range(27)])


@compiled
def _is_simple(solid: int) -> bool:
    """Whether the centre touches one 26-connected piece of `solid` and one 6-connected gap."""
    gaps, solid = ~solid & _N18, solid & _N26
    faces = gaps & _N6
    if not (solid and faces):
        return False
    piece, before = solid & -solid, 0
    while piece != before:
        before = piece
        piece |= (piece & _K_LOW) << 1 | (piece >> 1) & _K_LOW
        piece |= (piece & _J_LOW) << 3 | (piece >> 3) & _J_LOW
        piece = (piece | piece << 9 | piece >> 9) & solid
    gap, before = faces & -faces, 0
    while gap != before:
        before = gap
        gap |= (before & _K_LOW) << 1 | (before >> 1) & _K_LOW
        gap |= (before & _J_LOW) << 3 | (before >> 3) & _J_LOW
        gap = (gap | before << 9 | before >> 9) & gaps
    return piece == solid and gap & faces == faces
