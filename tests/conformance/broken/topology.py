import numpy as np

from asmfw import Centreline, Constraints, Prompt, Rings, Surface, Topology, unit
from tests.conformance.broken.common import breaks, common_faults


class Nudged(Surface):
    def measures(self, points):
        return {"nudge": self.nudge()}

    def nudge(self):
        return 0


common_faults("TO", Nudged)


@breaks("TO4")
class CentresInPlace(Surface):
    def upright(self, points):
        points -= points.mean(axis=0)
        return points


@breaks("TO5", "TO21")
class ForgetsItsWinding(Surface):
    def to_arrays(self):
        return {"faces": np.sort(self.faces, axis=1)}


@breaks("TO7", "TO9")
class SearchesWithinAxialSlices(Surface):
    def normals(self, points):
        return unit(super().normals(points) * (1, 1, 0) + 1e-9)


@breaks("TO8")
class HasNoCaps(Rings):
    def mesh(self, points):
        return points, self.faces


@breaks("TO10")
class OnlyTranslates(Surface):
    def pose(self, source, target, weights=None):
        pose = np.eye(4)
        pose[:3, 3] = np.average(target - source, axis=0, weights=weights)
        return pose


@breaks("TO11")
class IgnoresWeights(Surface):
    def pose(self, source, target, weights=None):
        return super().pose(source, target)


@breaks("TO12")
class NormalisesItsSize(Surface):
    def upright(self, points):
        return super().upright(points) / self.radius(points)


@breaks("TO13")
class MeasuresATubeFromItsCentre(Rings):
    radius = Topology.radius


@breaks("TO14", "surface-1")
class Shrunken(Surface):
    def mesh(self, points):
        return points - self.normals(points), self.faces


@breaks("TO15")
class ClipsNothing(Rings):
    clip = Topology.clip


@breaks("TO16", "TO17")
class HoldsHalfway(Surface):
    def hold(self, points, landmarks, targets):
        return (points + super().hold(points, landmarks, targets)) / 2


@breaks("TO18")
class DropsTheMiddleContours(Rings):
    def split(self, constraints):
        return super().split(constraints)[0], Constraints(points=constraints.points)


@breaks("TO19")
class SeedsOnTheSurface(Surface):
    def prompt(self, points):
        return Prompt(seed=points[0])


@breaks("TO20")
class SlidesAlongTheTube(Rings):
    free_part = Topology.free_part


@breaks("TO22")
class CallsAnAreaALength(Surface):
    def measures(self, points):
        return {"section_mm": np.pi * self.radius(points) ** 2}


@breaks("TO23", "rings-2")
class GivesRadii(Rings):
    def diameters(self, points):
        curve = super().diameters(points)
        return curve._replace(diameters=curve.diameters / 2)


@breaks("surface-2")
class MovesOneLandmark(Surface):
    hold = Topology.hold


@breaks("rings-1")
class HasPointedEnds(Rings):
    def mesh(self, points):
        vertices, faces = super().mesh(points)
        vertices[-1] += vertices[-1] - vertices[-2]
        return vertices, faces


@breaks("centreline-1")
class GivesTheRadius(Centreline):
    def measures(self, points):
        return {"max_diameter_mm": self.radius(points)}
