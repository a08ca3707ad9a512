"""Mahalanobis distances of every window of every landmark's line."""

import numpy as np

from asmfw import Array, kernel


@kernel
def squared_distances(lines: Array, means: Array, whitening: Array) -> Array:
    """(landmarks, windows). `whitening` is lower triangular; one model may serve all landmarks."""
    length = means.shape[1]
    windows = lines.shape[1] - length + 1
    distances = np.empty((len(lines), windows), np.float32)
    g = np.empty(length, np.float32)
    for landmark in range(len(lines)):
        model = landmark if len(means) > 1 else 0
        for window in range(windows):
            norm = np.float32(1e-30)
            for i in range(length):
                norm += abs(lines[landmark, window + i])
            scale, total = np.float32(1) / norm, np.float32(0)
            for i in range(length):
                g[i] = lines[landmark, window + i] * scale - means[model, i]
                white = np.float32(0)
                for j in range(i + 1):
                    white += whitening[model, i, j] * g[j]
                total += white * white
            distances[landmark, window] = total
    return distances
