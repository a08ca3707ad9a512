"""Several structures as one shape."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.geometry.alignment import align
from asmfw.geometry.grid import transform
from asmfw.geometry.pose import similarity
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.io.sources import pass_over
from asmfw.model.contents import principal_components
from asmfw.model.model import Model
from asmfw.stats.training import training_cases


def joined(model: Model, structures: Sequence[str] = (), *, keep_pose: bool = True) -> Model:
    """A model of shapes alone, each made of a case's `structures`: by default, all of them.

    Without `keep_pose`, each structure is moved and turned to its mean place among the others.
    Their sizes relative to each other stay. Cases that lack a structure are left out.

    Examples
    --------
    >>> asmfw.stats.joined(model)
    Traceback (most recent call last):
    asmfw.errors.InputError: joining takes two or more structures, and the model has structure.
    """
    expect(model, Model)
    names = list(dict.fromkeys(structures or model.members))
    members = [{it.id: it for it in training_cases(model[name], "joining")} for name in names]
    if len(members) < 2:
        has = ", ".join(model.members) or "none"
        raise InputError(f"joining takes two or more structures, and the model has {has}.")
    whole = [id for id in members[0] if all(id in own for own in members)]
    if len(whole) < 2:
        raise InputError(f"fewer than two cases have all of {', '.join(names)}. Join fewer.")
    if lacking := sorted({id for own in members for id in own} - set(whole)):
        pass_over("the model", "a structure is missing", lacking)
    meshes = [[own[id].modelled.mesh for own in members] for id in whole]
    starts = np.cumsum([0, *(len(vertices) for vertices, _ in meshes[0])])
    surface = Surface(np.vstack([it[1] + n for it, n in zip(meshes[0], starts, strict=False)]))
    shapes = [Shape(np.vstack([vertices for vertices, _ in it]), surface) for it in meshes]
    if not keep_pose:
        shapes = _in_mean_places(shapes, starts[1:-1])
    cases = tuple(
        replace(case, shape=shape.mirrored() if case.mirror else shape)
        for case, shape in zip(map(members[0].__getitem__, whole), shapes, strict=True)
    )
    return Model(principal_components(cases), training=cases)


def _in_mean_places(shapes: list[Shape], starts: Array) -> list[Shape]:
    """The mean arrangement is scaled to each case, so that its gaps do not stand in for size."""
    mean = shapes[0].with_points(np.mean([it.points for it in align(shapes)[0]], axis=0))
    placed = []
    for shape in shapes:
        target = mean.points * shape.radius / mean.radius
        target = transform(similarity(target, shape.points, scale=False), target)
        pairs = zip(np.split(shape.points, starts), np.split(target, starts), strict=True)
        parts = [transform(similarity(own, place, scale=False), own) for own, place in pairs]
        placed.append(shape.with_points(np.vstack(parts)))
    return placed
