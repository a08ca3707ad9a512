import numpy as np

from asmfw import Correspondence, Grid, Rings, Volume, isosurface, smooth_field
from asmfw_plugins.correspondence.group_template import GroupTemplate
from asmfw_plugins.correspondence.mdl_thodberg import MDLThodberg
from asmfw_plugins.correspondence.registration_cssd import RegistrationCSSD
from asmfw_plugins.correspondence.slice_landmarks import SliceLandmarks
from tests.conformance.broken.common import breaks, common_faults


class Altered(SliceLandmarks):
    rings: int = 12
    points: int = 24

    def extend(self, state, labels, map):
        shapes = super().extend(state, labels, map)
        return [self.alter(shape, label) for shape, label in zip(shapes, labels, strict=True)]

    def alter(self, shape, label):
        return shape.with_points(shape.points + self.nudge())

    def nudge(self):
        return 0


common_faults("C", Altered)


def turned(shape, landmarks):
    rings = shape.topology.rings(shape.points)
    return shape.with_points(np.roll(rings, landmarks, axis=1).reshape(-1, 3))


@breaks("C4")
class MarksTheLabel(Altered):
    def alter(self, shape, label):
        label.mask().array[0, 0, 0] = True
        return shape


@breaks("C7")
class LeansLeft(Altered):
    def nudge(self):
        return np.array([3.0, 0, 0])


@breaks("C8")
class LosesPrecisionFarAway(Altered):
    def alter(self, shape, label):
        return shape.with_points(shape.points * 1.001)


@breaks("C9", "slice-landmarks-3")
class AssumesARightHandedGrid(Altered):
    def alter(self, shape, label):
        grid = label.mask().grid
        return turned(shape, 2 * grid.slice_axis * int(np.sign(np.linalg.det(grid.affine))))


@breaks("C10")
class CountsInTheMappedFunction(Altered):
    def fit(self, labels, map, rng):
        seen = []
        map(lambda label: seen.append(label.id), labels)
        shapes = super().fit(labels, map, rng).shapes
        return Correspondence(tuple(it.with_points(it.points + 0.01 * len(seen)) for it in shapes))


@breaks("C11", "slice-landmarks-2", "centreline-landmarks-1")
class Swollen(Altered):
    def alter(self, shape, label):
        return shape.displaced(np.full(len(shape.points), 0.8))


@breaks("C12")
class HalfTheTube(Altered):
    def alter(self, shape, label):
        return type(shape)(shape.points[: 6 * self.points], Rings(6, self.points))


@breaks("C13")
class InsideOut(Altered):
    def alter(self, shape, label):
        return type(shape)(shape.points, shape.topology.reflected())


@breaks("C14", "slice-landmarks-1")
class StartsAnywhere(Altered):
    def alter(self, shape, label):
        return turned(shape, 2 * int(label.id[-1]))


@breaks("C15", error="IndexError")
class NeedsThreeCases(Altered):
    def fit(self, labels, map, rng):
        labels[2].mask()
        return super().fit(labels, map, rng)


@breaks("C16")
class ExtendsDifferently(Altered):
    def extend(self, state, labels, map):
        return [turned(it, 3 * (len(labels) == 1)) for it in super().extend(state, labels, map)]


@breaks("C19")
class TakesGapsForThinSlices(Altered):
    def alter(self, shape, label):
        drawn = label.drawn().trimmed()
        filled = np.moveaxis(drawn.array, drawn.grid.slice_axis, 0).any(axis=(1, 2)).mean()
        centre = shape.centroid
        return shape.with_points(centre + (shape.points - centre) * (1, 1, filled))


@breaks("C17", "C18")
class Convex(SliceLandmarks):
    """Claims parts and holes, but wraps each label in its convex hull."""

    topologies = ("surface",)
    capabilities = frozenset({"parts", "holes"})

    def fit(self, labels, map, rng):
        from scipy.spatial import Delaunay

        class Hull:
            def __init__(self, label):
                self.id, solid = label.id, label.mask()
                inside = solid.grid.to_world(np.argwhere(solid.array))
                grid = Grid.around(inside, 2.0, margin=4.0)
                centres = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
                hull = Volume(Delaunay(inside[::7]).find_simplex(centres) >= 0, grid)
                self.mask = lambda: hull
                self.surface = lambda: isosurface(smooth_field(hull))

        return RegistrationCSSD(landmarks=200, iterations=1).fit(map(Hull, labels), map, rng)


class Jittered:
    def fit(self, labels, map, rng):
        found = super().fit(labels, map, rng)
        noisy = [it.with_points(rng.normal(it.points, 1.2)) for it in found.shapes]
        return Correspondence(tuple(noisy), found.state)


@breaks("registration-cssd-1", "registration-cssd-2", "registration-cssd-3")
class JitteredRegistration(Jittered, RegistrationCSSD):
    pass


@breaks("group-template-1", "group-template-2", "group-template-3")
class JitteredTemplate(Jittered, GroupTemplate):
    pass


@breaks("mdl-thodberg-1", "mdl-thodberg-2", "mdl-thodberg-3", "mdl-thodberg-4")
class JitteredMDL(MDLThodberg):
    """Never optimises. A registration stands in for its start, which takes longer."""

    def fit(self, labels, map, rng):
        return JitteredRegistration(landmarks=200, iterations=2).fit(labels, map, rng)
