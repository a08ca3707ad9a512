"""A start without a click."""

import itertools
from collections.abc import Sequence

import numpy as np
from pydantic import Field

import asmfw
from asmfw import Array, Arrays, FitState, Grid, Initializer, LinearModel, Prompt, Shape, Volume

# Lengths are in radii of the mean shape.
_VOXEL = 0.2
_STRIDE = 0.5  # Between the places that are tried.
_NEAR = 0.55  # Places this close to the centre count as the structure.
_CUBE = np.array(list(itertools.product(range(-2, 3), repeat=3)), dtype=float)
_BALL = _CUBE[np.linalg.norm(_CUBE, axis=1) < 2.5]
_BLOCK = 4096
_COPIES = 6


class Auto(Initializer):
    """A small neural network looks over a coarse copy of the whole scan for the centre.

    It sees far enough round each place to tell left from right.
    """

    name = "auto"
    topologies = ("surface",)
    capabilities = frozenset({"trained"})
    needs = "nothing"

    threshold: float = Field(0.05, gt=0, lt=1)
    """Below this probability at the best place, the structure is absent."""
    batches: int = Field(5000, ge=1)
    """How long it trains, however many cases there are."""

    def accepts(self, prompt: Prompt) -> bool:
        return True

    def sample(self, scan: Volume, shape: Shape, radius: float, rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import packed

        coarse, centre = _coarse(scan, radius), shape.centroid
        features, offsets = [], []
        for copy in range(_COPIES):
            # Every other copy is cut short, as scans of a smaller region are.
            seen = _cut(coarse, rng) if copy % 2 else coarse
            view = _View(seen, radius)
            tissue = view.places()
            near = centre + radius * rng.normal(0, 1, (500, 3)) * rng.choice(
                [0.25, 0.5, 1.2], (500, 1)
            )
            # The same organ on the other side is the likeliest mistake, so it is shown often.
            across = near[:250] + np.outer(rng.uniform(-6, 6, 250), (radius, 0, 0))
            points = np.vstack([near, across, rng.choice(tissue, 750)])
            points = points[seen.grid.contains(points)]
            axes = np.eye(3) * rng.lognormal(0, 0.15, (len(points), 1, 1))
            axes += rng.normal(0, 0.08, axes.shape)
            gain, level = (
                rng.lognormal(0, 0.2, (len(points), 1)),
                rng.normal(0, 0.15, (len(points), 1)),
            )
            greys = gain * view.features(points, axes) + level
            features.append(
                packed(greys + rng.uniform(0, 0.3, gain.shape) * rng.normal(size=greys.shape))
            )
            offsets.append(
                np.linalg.solve(axes.transpose(0, 2, 1), (centre - points)[..., None])[..., 0]
            )
        return {
            "features": np.concatenate(features),
            "offsets": (np.concatenate(offsets) / radius).astype(np.float32),
            "radius": np.array(radius),
        }

    def fit(self, samples: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
        from asmfw_plugins._network import sigmoid, train

        def gradient(outputs: Array, offsets: Array) -> Array:
            distance = np.linalg.norm(offsets, axis=1, keepdims=True)
            aim = np.clip(4 * (outputs[:, 1:] - offsets), -1, 1) * (distance < 2 * _NEAR)
            # Places at the edge of "near" may go either way.
            clear = (distance < _NEAR) | (distance > 1.5 * _NEAR)
            return np.hstack([(sigmoid(outputs[:, :1]) - (distance < _NEAR)) * clear, aim])

        features, offsets = (
            np.concatenate([it[key] for it in samples]) for key in ("features", "offsets")
        )
        epochs = 256 * self.batches / len(features)
        network = train(features, offsets, gradient, widths=(96, 48, 4), epochs=epochs, rng=rng)
        return {**network, "radius": samples[0]["radius"]}

    def start(
        self, state: Arrays, scan: Volume, model: LinearModel, prompt: Prompt
    ) -> FitState | None:
        from asmfw_plugins._network import predict, sigmoid

        radius = float(state["radius"])
        view = _View(_coarse(scan, radius), radius)

        def look(points: Array) -> tuple[Array, Array]:
            blocks = [points[at : at + _BLOCK] for at in range(0, len(points), _BLOCK)]
            outputs = np.concatenate([predict(state, view.features(block)) for block in blocks])
            return sigmoid(outputs[:, 0]), points + radius * outputs[:, 1:]

        places = view.places()
        probability, centres = look(places)
        best = np.argsort(-probability, kind="stable")[:40]
        probability, centres = probability[best], centres[best]
        # A true centre gets the votes of the places round it, and is itself convincing.
        votes = np.linalg.norm(centres[:, None] - centres, axis=2) < _NEAR * radius
        votes = votes * (probability + 1e-9)
        centres = votes @ centres / votes.sum(axis=1, keepdims=True)
        belief, refined = look(centres)
        chosen = np.argmax(belief * votes.sum(axis=1))
        if belief[chosen] < self.threshold:
            return None
        mean, centre = model.mean, (centres[chosen] + refined[chosen]) / 2
        confidence = np.full(len(mean.points), float(belief[chosen]))
        return FitState(
            mean.with_points(mean.points - mean.centroid + centre), confidence=confidence
        )


class _View:
    """A coarse scan in its own greys: 0 is its typical tissue, whatever the units."""

    def __init__(self, coarse: Volume, radius: float) -> None:
        tissue = coarse.array[
            coarse.array >= coarse.array.mean(dtype=np.float64) - 1e-6 * np.ptp(coarse.array)
        ]
        low, typical, high = np.percentile(tissue if tissue.size else coarse.array, [10, 50, 90])
        greys = (coarse.array - np.float32(typical)) / np.float32(high - low + 1e-30)
        # Beyond the scan is a constant grey: an edge that continued would look like anatomy.
        self.image = Volume(2 * greys / (1 + np.abs(greys) / 1.5), coarse.grid).padded(2)
        self.grid = coarse.grid
        self.blurred = self.image.smoothed(1.5 * _VOXEL * radius, spacing=2 * _VOXEL * radius)
        self.radius = radius

    def places(self) -> Array:
        """Points all over the scan, but not in the featureless air round the patient."""
        grid = Grid.around(self.grid.corners, _STRIDE * self.radius)
        greys = self.blurred.resampled(grid).array
        points = grid.to_world(np.argwhere(greys >= greys.min() + 0.02 * np.ptp(greys)))
        within = points[self.grid.contains(points)]
        return within if len(within) else self.grid.centre[None]

    def features(self, points: Array, axes: Array | None = None) -> Array:
        axes = self.radius * np.broadcast_to(
            np.eye(3) if axes is None else axes, (len(points), 3, 3)
        )
        own = asmfw.sample_frames(self.image, points, axes, 0.42 * _BALL)
        return np.hstack([own, asmfw.sample_frames(self.blurred, points, axes, 1.1 * _BALL)])


def _coarse(scan: Volume, radius: float) -> Volume:
    """Read with strides that fall alike whichever way an axis runs, then blurred."""
    voxel, box = _VOXEL * radius, []
    for size, spacing, direction in zip(
        scan.grid.shape, scan.spacing, scan.direction.T, strict=True
    ):
        stride = max(int(0.5 * voxel / spacing), 1)
        backwards = direction[np.abs(direction).argmax()] < 0
        box.append(slice((size - 1) % stride if backwards else 0, size, stride))
    thinned = scan.crop(tuple(box))
    return Volume(asmfw.finite(thinned.array), thinned.grid).smoothed(0.6 * voxel, spacing=voxel)


def _cut(volume: Volume, rng: np.random.Generator) -> Volume:
    axis, box = volume.grid.slice_axis, [slice(None)] * 3
    size = volume.grid.shape[axis]
    length = int(np.ceil(rng.uniform(0.3, 0.9) * size))
    first = int(rng.integers(size - length + 1))
    box[axis] = slice(first, first + length)
    return volume.crop(tuple(box))
