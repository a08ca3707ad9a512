"""The cheapest closed path round each ring, by dynamic programming."""

import numpy as np

from asmfw import Array, kernel


@kernel
def cheapest_closed_paths(costs: Array, penalty: float) -> Array:
    """A candidate (rings, points) for each landmark, given `costs` (rings, points, candidates).

    A path pays its candidates' costs, and `penalty` for each step between neighbours, the last
    and the first included. That closes the path, so every first candidate is tried.
    """
    rings, points, candidates = costs.shape
    paths = np.empty((rings, points), np.int64)
    # total[i, c, first]: the cheapest way from `first` at landmark 0 to c at landmark i.
    total = np.empty((points + 1, candidates, candidates))
    for ring in range(rings):
        total[0] = np.inf
        for first in range(candidates):
            total[0, first, first] = 0
        for i in range(points):
            here, ahead = total[i], total[i + 1]
            for c in range(candidates):
                for first in range(candidates):
                    here[c, first] += costs[ring, i, c]
                    ahead[c, first] = here[c, first]
            # The penalty is linear, so a sweep each way finds the best predecessor.
            for c in range(1, candidates):
                for first in range(candidates):
                    ahead[c, first] = min(ahead[c, first], ahead[c - 1, first] + penalty)
            for c in range(candidates - 2, -1, -1):
                for first in range(candidates):
                    ahead[c, first] = min(ahead[c, first], ahead[c + 1, first] + penalty)
        first = 0
        for c in range(candidates):
            if total[points, c, c] < total[points, first, first]:
                first = c
        after = first
        for i in range(points - 1, -1, -1):
            best, least = 0, np.inf
            for c in range(candidates):
                cost = total[i, c, first] + penalty * abs(c - after)
                if cost < least:
                    best, least = c, cost
            paths[ring, i], after = best, best
    return paths
