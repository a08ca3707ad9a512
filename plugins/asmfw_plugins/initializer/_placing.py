"""The mean shape as a start."""

from asmfw import Array, LinearModel, Shape


def mean_at(model: LinearModel, centre: Array, size: float = 1.0) -> Shape:
    """In its mean orientation and at `size` times its mean size, with its centroid on `centre`."""
    mean = model.mean
    return mean.with_points(size * (mean.points - mean.centroid) + centre)
