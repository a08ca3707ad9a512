"""How landmarks are joined. A topology supplies all that differs between organs and tubes."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import Grid
from asmfw.geometry.pose import similarity
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.tubes.diameters import Diameters
from asmfw.geometry.volume import Volume

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Topology(ABC):
    """How the landmarks of a model's shapes are joined, posed, filled in, held and measured.

    Subclass it as a frozen dataclass, and offer it like any plugin. A correspondence method
    makes the instance. Methods take one shape's points (landmarks, 3), in LPS millimetres.
    By default, they treat `faces` as a closed mesh, whose pose is a 3D similarity.

    Examples
    --------
    >>> class Measured(asmfw.Surface):
    ...     kind = "measured"
    ...
    ...     def measures(self, points):
    ...         return {"height_mm": float(np.ptp(points[:, 2]))}
    >>> Measured(ball.topology.faces).measures(ball.points)["height_mm"] // 10
    3.0
    """

    kind: ClassVar[str]
    """What plugins and model files call it."""
    closed: ClassVar[bool] = True
    """Whether a shape stands for its whole label. An open one is a stretch of a longer
    structure: it may run out of the scan, and its label may be drawn on only some slices."""
    free_axes: ClassVar[int] = 3
    """How many leading axes of the model's frame a shape may deform along."""
    faces: Array
    """Outward triangles (faces, 3) over the landmarks."""

    # What the registry asks of any plugin.
    name: ClassVar[str]
    interface: ClassVar[str] = "topology"
    reference: ClassVar[str] = ""
    topologies: ClassVar[tuple[str, ...]] = ()
    capabilities: ClassVar[frozenset[str]] = frozenset()
    state_version: ClassVar[int] = 1

    def __init_subclass__(cls) -> None:
        cls.name = getattr(cls, "kind", "")

    def normals(self, points: Array) -> Array:
        """Unit outward search directions (landmarks, 3)."""
        from asmfw.geometry.triangles import vertex_normals

        return vertex_normals(points, self.faces)

    def pose(self, source: Array, target: Array, weights: Array | None = None) -> Array:
        """The 4 x 4 pose that best maps one shape's points onto another's."""
        return similarity(source, target, weights)

    def upright(self, points: Array) -> Array:
        """The points, centred, in the axes of a model's frame."""
        return points - points.mean(axis=0)

    def radius(self, points: Array) -> float:
        """The structure's size: the RMS distance of its landmarks from its centre or axis."""
        # Each part is measured from its own centre, so the gap between parts does not count.
        counts = np.bincount(self.parts)
        centres = np.stack([np.bincount(self.parts, x) / counts for x in points.T], axis=1)
        return float(np.linalg.norm(points - centres[self.parts]) / np.sqrt(len(points)))

    def prompt(self, points: Array) -> Prompt:
        """What a careful user would give for this shape. Training starts its fits from it."""
        return Prompt(seed=volume_and_centroid(*self.mesh(points))[1])

    def pins(self, points: Array, constraints: Constraints) -> tuple[Array, Array]:
        """The landmarks (n,) that the constraints hold, and where (n, 3)."""
        return constraints.nearest_landmarks(points)

    @abstractmethod
    def reflected(self) -> Self:
        """The topology of the mirror image, whose normals still point outward."""

    @abstractmethod
    def to_arrays(self) -> Arrays:
        """What :meth:`from_arrays` needs."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Arrays) -> Self: ...

    @classmethod
    def migrate(cls, state: Arrays, version: int) -> Arrays:
        """What :meth:`to_arrays` gave at an earlier `state_version`, as it is at this one."""
        raise NotImplementedError

    def joins(self, landmarks: int) -> bool:
        """Whether it can be the topology of so many landmarks."""
        return bool(self.faces.min() >= 0 and self.faces.max() < landmarks)

    @property
    def drawn(self) -> Array:
        """The landmarks (contours, n) on the contours of :meth:`prompt`."""
        return np.empty((0, 1), int)

    def split(self, constraints: Constraints) -> tuple[Constraints, Constraints]:
        """Those that define the shape, as its end contours do a tube; and those that correct it."""
        return Constraints(), constraints

    def hold(self, points: Array, landmarks: Array, targets: Array) -> Array:
        """The points, with the `landmarks` (n,) put on `targets` (n, 3)."""
        held = points.copy()
        held[landmarks] = targets
        return held

    def free_part(self, points: Array, move: Array) -> Array:
        """As much of a move (3,) as lies along the free axes."""
        return move

    def diameters(self, points: Array) -> Diameters | None:
        """The centre line, and the diameter perpendicular to it all along, if there is one."""
        return None

    def mesh(self, points: Array) -> tuple[Array, Array]:
        """Vertices and faces of a closed surface. The landmarks are the first vertices."""
        return points, self.faces

    def solid(self, points: Array, grid: Grid) -> tuple[Array, Array]:
        """The closed surface whose inside is the shape's mask on `grid`."""
        return self.mesh(points)

    def clip(self, mask: Volume, points: Array) -> Volume:
        """The part of a label that a shape like this one is meant to cover, on the same grid."""
        return mask

    def measures(self, points: Array) -> dict[str, float]:
        """What a study reports of such a shape, besides its volume."""
        return {}

    @cached_property
    def neighbour_mean(self) -> "csr_array":
        """The sparse matrix (landmarks, landmarks) that averages over adjoining landmarks."""
        from scipy.sparse import csr_array

        starts, ends = self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel()
        edges = (np.r_[starts, ends], np.r_[ends, starts])
        joined = csr_array((np.ones(2 * len(starts), np.float32), edges))
        degree = np.diff(joined.indptr)
        joined.data[:] = np.repeat(1 / np.maximum(degree, 1), degree)
        return joined

    @cached_property
    def parts(self) -> Array:
        """Which separate piece (landmarks,) each landmark belongs to."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self.neighbour_mean)[1]


def volume_and_centroid(vertices: Array, faces: Array) -> tuple[float, Array]:
    """The signed volume that a closed mesh encloses, and its centre of mass."""
    middle = vertices.mean(axis=0)
    a, b, c = (vertices[corner] - middle for corner in faces.T)
    volumes = np.einsum("fx,fx->f", a, np.cross(b, c)) / 6
    total = float(volumes.sum())
    return total, middle + (volumes @ (a + b + c) / (4 * total) if total else 0.0)
