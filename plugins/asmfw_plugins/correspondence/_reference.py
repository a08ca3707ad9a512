"""The case that all others are registered to, and its landmarks."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

import asmfw
from asmfw import Array, Grid, Label, Map, Shape, Volume, about
from asmfw_plugins.correspondence._moments import Moments
from asmfw_plugins.correspondence._surface_match import landed
from asmfw_plugins.correspondence._turns import angle, turn_to

_ASKED = 7  # How many cases speak for the cohort.
_SLENDER = 1.75  # Area over a ball's of equal volume: 1.3 for a kidney, and 2 for a femur.


def most_typical(labels: Sequence[Label], map: Map) -> Label:
    """The label nearest to the mean, of those with the usual pieces and holes."""
    descriptions = np.array(map(_describe, labels))
    distances = np.linalg.norm(descriptions - descriptions.mean(axis=0), axis=1)
    nearest = [labels[n] for n in np.argsort(distances.round(6), kind="stable")[:_ASKED]]
    forms = list(map(_form, nearest))
    counts = Counter(forms)
    return nearest[forms.index(min(counts, key=lambda form: (-counts[form], sum(form))))]


def lie_alike(reference: Shape, labels: Sequence[Label], map: Map) -> bool:
    """Whether the cohort has one pose, as patients in a scanner do and loose bones do not."""
    asked = labels[:: -(-len(labels) // _ASKED) or 1]
    return 3 * sum(map(partial(_lies_alike, reference), asked)) >= 2 * len(asked)


def is_slender(shape: Shape) -> bool:
    """Whether it is long, thin or hollow."""
    pieces = shape.topology.parts.max() + 1
    return asmfw.area_of(shape) > _SLENDER * np.cbrt(36 * np.pi * pieces * shape.volume**2)


def meshed(label: Label, landmarks: int) -> tuple[Volume, Shape]:
    """Its mask, and landmarks: even ones, unless those would wear its rims and tips away."""
    with about(f"case {label.id}"):
        mask, surface = label.mask(), label.surface()
        field = asmfw.smooth_field(mask)
        shows_steps = asmfw.area_of(surface) < landmarks * mask.spacing.max() ** 2
        if shows_steps or not is_slender(surface):
            even = asmfw.even_surface(field, landmarks)
            if asmfw.misfit(even, surface, mask.grid).bare < 0.005:
                return mask, even
        return mask, landed(
            asmfw.decimated(_sound(surface, field), landmarks), surface, exactly=True
        )


def _sound(surface: Shape, field: Volume) -> Shape:
    """The surface, unless it is a given mesh with flaws that cleaning took from its voxels."""
    cleaned, faces = asmfw.isosurface(field), surface.topology.faces
    edges = np.c_[faces.ravel(), np.roll(faces, 1, axis=1).ravel()]
    is_manifold = len(np.unique(edges, axis=0)) == len(edges)
    return surface if is_manifold and _form_of(surface)[1] <= _form_of(cleaned)[1] else cleaned


def _lies_alike(reference: Shape, label: Label) -> bool:
    rotation = turn_to(reference, label.surface(), alike=True).rotation
    # A rod in any pose is soon laid along another, so its turn has to be smaller.
    return angle(rotation, np.eye(3)) < np.radians(45 if is_slender(reference) else 75)


def _form(label: Label) -> tuple[int, int]:
    return _form_of(label.surface())


def _form_of(surface: Shape) -> tuple[int, int]:
    """Its numbers of pieces and of holes."""
    pieces, euler = asmfw.pieces_of(surface)
    return int(pieces.max()) + 1, int(pieces.max()) + 1 - euler


def _describe(label: Label) -> Array:
    """The mask, coarsely, at one place and size: near shapes have near descriptions."""
    mask = label.mask()
    moments = Moments.of(mask)
    step = moments.radius / 4
    grid = Grid.around(moments.centre[None], step, margin=8 * step)
    return mask.smoothed(step / 3, spacing=step / 3).padded(1).resampled(grid).array.ravel()
