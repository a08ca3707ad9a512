"""The hot loops round the networks: sampling patches, the loss, and back to the scan's voxels."""

from typing import Any

import numpy as np

from asmfw import Array, compiled, kernel

_IGNORED = 255


@compiled
def _place(matrix: Array, x: Any, y: Any, z: Any, axis: int, size: int) -> tuple:
    """Along one array axis: the voxels on either side, the weight of the second, and if inside."""
    at = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]
    within: Any = min(max(at, np.float32(0)), np.float32(size - 1))
    below = np.uint32(within)
    above = np.uint32(min(int(below) + 1, size - 1))
    return below, above, within - np.float32(below), abs(at - within) <= 0.501


@kernel
def greys_at(voxels: Array, matrix: Array, points: Array) -> Array:
    """Trilinear values at points (3, n), which `matrix` takes to indices. NaN outside."""
    values = np.empty(points.shape[1], np.float32)
    for n in range(len(values)):
        x, y, z = points[0, n], points[1, n], points[2, n]
        i, i1, u, in_i = _place(matrix, x, y, z, 0, voxels.shape[0])
        j, j1, v, in_j = _place(matrix, x, y, z, 1, voxels.shape[1])
        k, k1, w, in_k = _place(matrix, x, y, z, 2, voxels.shape[2])
        w0 = np.float32(1) - w
        a = w0 * np.float32(voxels[i, j, k]) + w * np.float32(voxels[i, j, k1])
        b = w0 * np.float32(voxels[i, j1, k]) + w * np.float32(voxels[i, j1, k1])
        c = w0 * np.float32(voxels[i1, j, k]) + w * np.float32(voxels[i1, j, k1])
        d = w0 * np.float32(voxels[i1, j1, k]) + w * np.float32(voxels[i1, j1, k1])
        near, far = a + v * (b - a), c + v * (d - c)
        values[n] = near + u * (far - near) if in_i and in_j and in_k else np.float32(np.nan)
    return values


@compiled
def _corners(i: tuple, j: tuple, k: tuple, shape: tuple, places: Array, weights: Array) -> None:
    for corner in range(8):
        a, b, c = corner >> 2, corner >> 1 & 1, corner & 1
        row = (i[1] if a else i[0]) * shape[1] + (j[1] if b else j[0])
        places[corner] = row * shape[2] + (k[1] if c else k[0])
        weights[corner] = (i[2] if a else 1 - i[2]) * (j[2] if b else 1 - j[2])
        weights[corner] *= k[2] if c else 1 - k[2]


@compiled
def _is_flat(voxels: Array, i: tuple, j: tuple, k: tuple) -> bool:
    first, same = voxels[i[0], j[0], k[0]], True
    for a in (i[0], i[1]):
        for b in (j[0], j[1]):
            same &= (voxels[a, b, k[0]] == first) & (voxels[a, b, k[1]] == first)
    return same


@kernel
def classes_at(voxels: Array, matrix: Array, points: Array) -> Array:
    """The class with the largest trilinear weight. Beyond the edge, the edge continues."""
    classes, flat = np.empty(points.shape[1], np.uint8), voxels.ravel()
    places, weights = np.empty(8, np.int64), np.empty(8, np.float32)
    votes = np.zeros(256, np.float32)
    for n in range(len(classes)):
        x, y, z = points[0, n], points[1, n], points[2, n]
        i = _place(matrix, x, y, z, 0, voxels.shape[0])
        j = _place(matrix, x, y, z, 1, voxels.shape[1])
        k = _place(matrix, x, y, z, 2, voxels.shape[2])
        best = voxels[i[0], j[0], k[0]]
        if not _is_flat(voxels, i, j, k):
            _corners(i, j, k, voxels.shape, places, weights)
            for corner in range(8):
                own = flat[places[corner]]
                votes[own] += weights[corner]
                best = own if votes[own] > votes[best] else best
            for corner in range(8):
                votes[flat[places[corner]]] = 0
        classes[n] = best
    return classes


@kernel
def likeliest_on(chances: Array, classes: Array, matrix: Array, shape: tuple) -> Array:
    """On another lattice, whose indices `matrix` takes to ours: the class whose interpolated
    chance (..., classes) is highest, among the `classes` of the voxels round it."""
    result, flat = np.zeros(shape, np.uint8), classes.ravel()
    rows = chances.reshape(-1, chances.shape[3])
    places, weights = np.empty(8, np.int64), np.empty(8, np.float32)
    for a in range(shape[0]):
        for b in range(shape[1]):
            for c in range(shape[2]):
                x, y, z = np.float32(a), np.float32(b), np.float32(c)
                i = _place(matrix, x, y, z, 0, classes.shape[0])
                j = _place(matrix, x, y, z, 1, classes.shape[1])
                k = _place(matrix, x, y, z, 2, classes.shape[2])
                if not (i[3] and j[3] and k[3]):
                    continue
                best, most = classes[i[0], j[0], k[0]], np.float32(-1)
                if not _is_flat(classes, i, j, k):
                    _corners(i, j, k, classes.shape, places, weights)
                    for corner in range(8):
                        own, chance = flat[places[corner]], np.float32(0)
                        if own != best or most < 0:
                            for other in range(8):
                                chance += weights[other] * rows[places[other], own]
                            if chance > most:
                                best, most = own, chance
                result[a, b, c] = best
    return result


@compiled
def loss_gradient(chances: Array, truth: Array, labelled: Array) -> None:
    """Replace softmax outputs (patches, voxels, classes) by the gradient, with respect to their
    logits, of cross-entropy plus one minus the batch's mean soft Dice.

    `truth` is (patches, voxels). Where `labelled` (patches, classes) is 0, that class counts as
    background: the marginal loss of Shi et al. 2021.
    """
    patches, voxels, count = chances.shape
    overlap, sizes, true = np.zeros(count), np.zeros(count), np.zeros(count)
    for patch in range(patches):
        predicted = np.zeros(count, np.float32)
        for voxel in range(voxels):
            own = truth[patch, voxel]
            if own != _IGNORED:
                for n in range(count):
                    predicted[n] += chances[patch, voxel, n]
                overlap[own] += chances[patch, voxel, own]
                true[own] += 1
        sizes += predicted * labelled[patch]
    known = max(true.sum(), 1.0)
    sizes += true + 1e-4 * known
    weight = (true > 0) / max((true[1:] > 0).sum(), 1)
    weight[0] = 0
    hit = (2 * weight / sizes).astype(np.float32)
    share = np.float32(1 / known)
    for patch in range(patches):
        miss = (2 * weight * overlap / sizes**2 * labelled[patch]).astype(np.float32)
        background = (1 - labelled[patch]).astype(np.float32)
        background[0] = 1
        for voxel in range(voxels):
            own = truth[patch, voxel]
            if own == _IGNORED:
                chances[patch, voxel] = 0
                continue
            mine, mean, outside = chances[patch, voxel, own], np.float32(0), np.float32(1e-20)
            for n in range(count):
                mean += chances[patch, voxel, n] * miss[n]
                outside += chances[patch, voxel, n] * background[n]
            base = share - mean + mine * hit[own]
            pull = share / outside if own == 0 else np.float32(0)
            for n in range(count):
                chances[patch, voxel, n] *= miss[n] + base - pull * background[n]
            if own:
                chances[patch, voxel, own] -= share + mine * hit[own]
