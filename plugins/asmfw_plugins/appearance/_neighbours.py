"""An exact count of the marked points among a query's k nearest.

The index is a k-d tree flattened to two wide levels: groups of leaves, and leaves of points.
Every distance, to a box or to a point, is then taken in a vectorised loop. No neighbour is ever
ranked: the search finds a radius that holds k points, and counts the marked ones inside it.
"""

from typing import Any, TypeAlias

import numpy as np

from asmfw import Array, Arrays, compiled, kernel

Scalar: TypeAlias = Any  # A NumPy number whose width matters to the vectoriser.

_LEAF = 64  # Points in a leaf.
_GROUP = 32  # Leaves in a group.
_FAR = 1e18  # Fills the last leaves: squared, it is still a float32.


def build(points: Array, marked: Array) -> Arrays:
    """The index of points (n, d), of which `marked` (n,) are counted."""
    count, d = points.shape
    order, pending = np.arange(count), [(0, count)]
    columns = points.T.copy()
    while pending:
        first, stop = pending.pop()
        if stop - first > _LEAF:
            block = _LEAF * _GROUP if stop - first > _LEAF * _GROUP else _LEAF
            half = block * (-(-(stop - first) // block) // 2)
            part = columns[:, first:stop]
            split = part[part.var(axis=1, dtype=float).argmax()].argpartition(half)
            part[:], order[first:stop] = part[:, split], order[first:stop][split]
            pending += [(first, first + half), (first + half, stop)]
    spare = -count % (_LEAF * _GROUP)
    # The boxes of part-filled leaves and groups end at their real points.
    real = np.pad(columns, ((0, 0), (0, spare)), mode="edge").reshape(d, -1, _GROUP, _LEAF)
    low, high = real.min(axis=3), real.max(axis=3)
    filled = np.pad(columns, ((0, 0), (0, spare)), constant_values=_FAR)
    return {
        "group_boxes": np.stack([low.min(axis=2), high.max(axis=2)]),
        "leaf_boxes": np.stack([low, high]).transpose(2, 0, 1, 3).copy(),
        "points": filled.reshape(d, -1, _LEAF).swapaxes(0, 1).copy(),
        "marked": np.pad(marked[order], (0, spare)).reshape(-1, _LEAF).astype(np.uint8),
    }


def marked_among_nearest(index: Arrays, queries: Array, k: int) -> Array:
    """(queries,) counts. Points that tie for the last places share them equally."""
    d, groups = queries.shape[1], index["group_boxes"].shape[-1]
    return _search(
        index["group_boxes"].reshape(2, d, groups),
        index["leaf_boxes"].reshape(groups, 2 * d * _GROUP),
        index["points"].reshape(groups * _GROUP, d * _LEAF),
        index["marked"].reshape(groups * _GROUP, _LEAF),
        queries,
        k,
        (0,) * d,  # A tuple's length is known when compiling, which unrolls the loops over d.
    )


@kernel
def _search(
    group_boxes: Array,
    leaf_boxes: Array,
    points: Array,
    marked: Array,
    queries: Array,
    k: int,
    axes: tuple[int, ...],
) -> Array:
    counts = np.zeros(len(queries), np.float32)
    to_group = np.empty(len(leaf_boxes), np.float32)
    to_leaf = np.empty((len(leaf_boxes), _GROUP), np.float32)
    squares, leaves = np.empty(marked.size, np.float32), np.empty(len(points) + 1, np.uint32)
    # Floats that are not negative sort as their bits do, and bits can be bisected exactly.
    bits = squares.view(np.int32)
    usual = np.float32(1)
    for n in range(len(queries)):
        query = queries[n]
        _to_groups(group_boxes, query, to_group)
        # All radii are squared. Every point within `done` is among the `seen` leaves.
        radius, done, seen, inside = max(usual, to_group.min()), np.float32(-1), 0, 0
        while inside < k and radius < _FAR * _FAR:
            reach, first = radius * np.float32(1.0001), seen
            for group in range(len(to_group)):
                if to_group[group] <= reach:
                    after = done
                    if to_group[group] > done:
                        _to_leaves(leaf_boxes, group, query, to_leaf, axes)
                        after = np.float32(-1)
                    for leaf in range(_GROUP):
                        leaves[seen] = group * _GROUP + leaf
                        seen += (to_leaf[group, leaf] > after) & (to_leaf[group, leaf] <= reach)
            for slot in range(first, seen):
                _to_points(points, leaves[slot], query, squares, slot, axes)
            inside = _within(bits, seen, np.float32(radius).view(np.int32))
            if inside < k:
                done = reach
                radius *= np.float32(min((1.5 * k / (inside + 1)) ** 0.4, 2.5))
        if inside >= k:
            counts[n], edge = _vote(bits, leaves, seen, marked, k, np.float32(radius), inside)
            usual = max(edge, np.float32(1e-3) * usual, np.float32(1e-30))
    return counts


@compiled
def _vote(
    bits: Array, leaves: Array, seen: int, marked: Array, k: int, radius: Scalar, inside: int
) -> tuple[float, Scalar]:
    """The marked among the k nearest, and about where those end. `radius` holds k or more."""
    high, n_high = np.int64(np.float32(radius).view(np.int32)), inside
    low, n_low = np.int64(-1), 0
    m_high = _marked_within(bits, leaves, seen, marked, high)
    edge = np.float32(radius * (k / inside) ** 0.4)
    if m_high == 0:
        return 0.0, edge
    stride = 2**21  # A quarter of a doubling.
    while n_high > k and high - low > 1:
        middle = max(high - stride, (low + high) // 2)
        count = _within(bits, seen, middle)
        if count >= k:
            high, n_high, stride = middle, count, 2 * stride
        else:
            low, n_low = middle, count
    m_high = _marked_within(bits, leaves, seen, marked, high)
    if n_high == k:
        return m_high, edge
    m_low = _marked_within(bits, leaves, seen, marked, low)
    return m_low + (k - n_low) * (m_high - m_low) / (n_high - n_low), edge


@compiled
def _to_groups(boxes: Array, query: Array, out: Array) -> None:
    out[:] = 0
    for x in range(len(query)):
        for group in range(len(out)):
            out[group] += _outside(query[x], boxes[0, x, group], boxes[1, x, group])


@compiled
def _to_leaves(boxes: Array, group: int, query: Array, out: Array, axes: tuple[int, ...]) -> None:
    for leaf in range(_GROUP):
        total = np.float32(0)
        for x in range(len(axes)):
            low = x * _GROUP + leaf
            total += _outside(query[x], boxes[group, low], boxes[group, len(axes) * _GROUP + low])
        out[group, leaf] = total


@compiled
def _outside(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    gap = max(max(low - x, x - high), np.float32(0))
    return gap * gap


@compiled
def _to_points(
    points: Array, leaf: int, query: Array, out: Array, slot: int, axes: tuple[int, ...]
) -> None:
    for j in range(_LEAF):
        total = np.float32(0)
        for x in range(len(axes)):
            gap = points[leaf, x * _LEAF + j] - query[x]
            total += gap * gap
        out[np.uint64(slot * _LEAF + j)] = total


@compiled
def _within(bits: Array, seen: int, radius: Scalar) -> Scalar:
    count, limit = np.int32(0), np.int32(radius)
    for j in range(seen * _LEAF):
        count = np.int32(count + np.int32(bits[j] <= limit))
    return count


@compiled
def _marked_within(bits: Array, leaves: Array, seen: int, marked: Array, radius: Scalar) -> Scalar:
    count, limit = np.int32(0), np.int32(radius)
    for slot in range(seen):
        leaf = leaves[slot]
        for j in range(_LEAF):
            count = np.int32(
                count + (marked[leaf, j] & (bits[np.uint64(slot * _LEAF + j)] <= limit))
            )
    return count
