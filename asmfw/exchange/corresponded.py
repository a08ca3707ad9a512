"""A model from meshes whose vertices already correspond, as those of ``segment --mesh`` do."""

from typing import Any

from asmfw import io
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import InputError, about
from asmfw.exchange.meshes import same_faces, shape_of
from asmfw.geometry.shape import Shape
from asmfw.io.sources import MESH_SUFFIXES, is_path, suffix_of
from asmfw.limits import MAX_LANDMARKS, check_limit
from asmfw.model.contents import TrainingShape, principal_components
from asmfw.model.model import Model

_TRAIN_INSTEAD = "`asmfw train` places new landmarks on any closed meshes or label maps."


def read_corresponded(cohort: Any) -> Model:
    """The principal components of a cohort's `label` meshes, whose vertices become landmarks.

    Examples
    --------
    >>> for it in model.training:
    ...     asmfw.io.write_mesh(f"meshes/{it.id}.ply", *it.shape.mesh)
    >>> len(asmfw.exchange.read_corresponded("meshes").training)
    4
    """
    cases = Cohort.open(cohort, needs=("label",), check_files=False)
    if len(cases) < 2:
        raise InputError(f"case {cases[0].id} is the only one. A model needs two or more.")
    first = _read(cases[0])
    training = []
    for case in cases:
        shape = _read(case)
        with about(f"case {case.id}"):
            _check_alike(shape, first, cases[0].id)
        shape = first.with_points(shape.points)
        shape = shape.mirrored() if case.mirror else shape
        training.append(TrainingShape(case.id, case.subject, shape, case.mirror, case.covariates))
    return Model(principal_components(training), training=tuple(training))


def _read(case: Case) -> Shape:
    with about(f"case {case.id}"):
        suffix = suffix_of(case.label) if is_path(case.label) else ""
        if suffix == ".stl":
            raise InputError(f"STL does not number its vertices. Use PLY or VTK. {_TRAIN_INSTEAD}")
        if suffix not in MESH_SUFFIXES:
            raise InputError(f"its label is not a mesh file. {_TRAIN_INSTEAD}")
        vertices, faces = io.read_mesh(case.label)
        check_limit("landmarks", len(vertices), MAX_LANDMARKS, _TRAIN_INSTEAD)
    shape = shape_of(vertices, faces)
    return shape.mirrored() if case.mirror else shape


def _check_alike(shape: Shape, first: Shape, first_id: str) -> None:
    faces = first.topology.faces
    if same_faces(shape.topology.reflected().faces, faces):
        raise InputError(
            f"its mesh is a mirror image of case {first_id}'s. Set `mirror` to true for the "
            "cases that were segmented with it, and only for those."
        )
    if not same_faces(shape.topology.faces, faces):
        raise InputError(
            f"its mesh of {len(shape.points)} vertices does not have the triangles of case "
            f"{first_id}'s, of {len(first.points)}, so they do not correspond. {_TRAIN_INSTEAD}"
        )
