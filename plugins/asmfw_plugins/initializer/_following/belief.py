"""Where in a whole scan the first network believes the vessel is, and the best path through it."""

import itertools

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import cKDTree

from asmfw import Array, Arrays, Grid, Volume
from asmfw_plugins._network import predict, sigmoid
from asmfw_plugins.initializer._following.view import View

_STRIDE, _MOST_PLACES = 0.45, 4e6
_GLANCE = 3  # At first only one place in so many along each axis is asked.
_POSSIBLE, _NEVER = -2.5, -8.0  # Log-odds.
_STEPS = np.array([it for it in itertools.product((-1, 0, 1), repeat=3) if any(it)])
_BLOCK = 4096


class Belief:
    """The network is asked at a few places, and then round any where the vessel is possible."""

    def __init__(self, network: Arrays, view: View, hints: Array) -> None:
        volume = np.prod(view.grid.shape) * view.grid.voxel_volume
        self.stride = max(_STRIDE * view.radius, float(np.cbrt(volume / _MOST_PLACES)))
        # With a border that is never asked, so that every other place has all its neighbours.
        grid = Grid.around(view.grid.corners, self.stride, margin=self.stride)
        odds, asked = np.full(grid.shape, _NEVER, np.float32), np.ones(grid.shape, bool)
        asked[1:-1, 1:-1, 1:-1] = False
        self._steps = _STEPS @ np.array(asked.strides)
        glance = np.zeros(grid.shape, bool)
        glance[1::_GLANCE, 1::_GLANCE, 1::_GLANCE] = True
        for hint in hints:
            glance[grid.box(hint, margin=view.radius)] = True
        self.odds, front = Volume(odds, grid), np.flatnonzero(glance)
        while len(front := np.unique(front[~asked.take(front)])):
            asked.put(front, True)
            for block in np.array_split(front, len(front) // _BLOCK + 1):
                points = self._points(block)
                own = predict(network, view.places(points))[:, 0].clip(_NEVER + 1, None)
                near = (view.grid.to_index(points) + 1) / np.add(view.grid.shape, 1)
                odds.put(block, np.where(((near > 0) & (near < 1)).all(axis=1), own, _NEVER))
            front = (front[odds.take(front) > _POSSIBLE, None] + self._steps).ravel()
        self._nodes = np.flatnonzero(odds > _POSSIBLE)

    def path(self, seed: Array | None) -> tuple[Array, Array] | None:
        """The centres and rough radii of the largest vessel, or of that round `seed`."""
        nodes = self._nodes
        points, chances = self._points(nodes), sigmoid(self.odds.array.take(nodes))
        if not (inside := chances >= 0.5).any():
            return None
        rim = self._points(np.setdiff1d(nodes[inside, None] + self._steps, nodes[inside]))
        depths = np.zeros(len(nodes))
        depths[inside] = cKDTree(rim).query(points[inside])[0] - 0.3 * self.stride
        others = np.searchsorted(nodes, nodes[:, None] + self._steps[:13]).clip(0, len(nodes) - 1)
        a, step = np.nonzero(nodes[others] == nodes[:, None] + self._steps[:13])
        b, costs = others[a, step], 1 / (chances + 1e-3) / (depths / self.stride + 0.5) ** 3
        lengths = np.linalg.norm(_STEPS[step], axis=1)
        graph = csr_array((lengths * (costs[a] + costs[b]), (a, b)), shape=(len(nodes),) * 2)
        gains = (2 * chances - 1) * np.maximum(depths / self.stride, 1)
        if seed is None:
            pieces = connected_components(graph[inside][:, inside], directed=False)[1]
            largest = pieces == np.bincount(pieces, chances[inside]).argmax()
            root = np.flatnonzero(inside)[(depths[inside] * largest).argmax()]
        else:
            reach = depths + self.stride - np.linalg.norm(points - seed, axis=1)
            if reach[inside].max() <= 0:
                return None
            root = (reach - 1e9 * ~inside).argmax()
        path, gains = [int(root)], gains + 1e6 * (np.arange(len(nodes)) == root)
        for _ in range(2):
            path = _most_gainful(graph, points, gains, path[0])
        # Near its ends it turns aside, towards a corner.
        own, radii = points[path], np.maximum(depths[path], np.median(depths[path]))
        from_ends = np.linalg.norm(own[:, None] - own[[0, -1]], axis=2).min(axis=1)
        kept = np.flatnonzero(from_ends > 1.5 * maximum_filter1d(radii, 9))
        inner = slice(kept[0], kept[-1] + 1) if len(kept) > 2 else slice(None)
        return own[inner], np.maximum(radii[inner], self.stride / 2)

    def _points(self, places: Array) -> Array:
        return self.odds.grid.to_world(np.transpose(np.unravel_index(places, self.odds.grid.shape)))


def _most_gainful(graph: csr_array, points: Array, gains: Array, start: int) -> list[int]:
    """Of the cheapest paths from `start`, the one that gathers most. It is listed from its end."""
    costs, parents = dijkstra(graph, False, start, return_predecessors=True)
    parents[parents < 0] = start
    totals, ancestors = np.linalg.norm(points - points[parents], axis=1) * gains, parents
    for _ in range(len(parents).bit_length()):  # Sums along all paths, by doubling.
        totals, ancestors = totals + totals[ancestors], ancestors[ancestors]
    path = [int(np.where(np.isfinite(costs), totals, -np.inf).argmax())]
    while path[-1] != start:
        path.append(parents[path[-1]])
    return path
