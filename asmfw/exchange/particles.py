"""A folder of ShapeWorks particles, with meshes and scores."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from asmfw import io
from asmfw.cohort.case import Case
from asmfw.cohort.cohort import Cohort
from asmfw.errors import expect
from asmfw.geometry.shape import Shape
from asmfw.io.ownership import writing
from asmfw.io.sources import PathLike, as_path
from asmfw.model.model import Model
from asmfw.stats.per_case import case_table


def write_particles(
    model: Model,
    folder: PathLike,
    *,
    mesh: str = "ply",
    keep: Iterable[PathLike] = (),
    overwrite: bool = False,
) -> list[Path]:
    """Write the mean and every training case, and return the paths. None may be one of `keep`.

    ``_local`` files lie on the case's own label. ``_world`` files are aligned, and reflected
    where the case is mirrored. `mesh` is "ply", "vtk" or "stl". A file that was edited, or is not
    from an export, is replaced only with `overwrite`.

    Notes
    -----
    Each case has ``<id>_local.particles``, with ``x y z`` on each line; the same as a closed mesh,
    ``<id>_local.ply``; and ``<id>_world.particles``, aligned to the mean at the mean size.
    ``mean.particles`` and ``mean.ply`` are in the frame of the ``_world`` files. ``scores.csv`` has
    the volumes, covariates and mode scores, and ``meshes.csv`` is a manifest for
    :func:`read_corresponded`. A tube's mesh has two vertices after its landmarks, the centres of
    its lids.

    Examples
    --------
    >>> _ = asmfw.exchange.write_particles(model, "particles", mesh="vtk")
    >>> np.loadtxt("particles/mean.particles").shape
    (300, 3)
    """
    expect(model, Model)
    folder = as_path(folder)
    Cohort(Case(case.id) for case in model.training)  # A model file could hold any id at all.
    suffix = mesh.lower().lstrip(".")
    shapes = dict.fromkeys(["mean.particles", f"mean.{suffix}"], model.shape_model.mean)
    manifest = []
    for case, aligned in zip(model.training, model.alignment[0], strict=True):
        label = f"{case.id}_local.{suffix}"
        local = case.shape
        shapes |= {f"{case.id}_local.particles": local, label: local}
        shapes[f"{case.id}_world.particles"] = aligned
        row = {"id": case.id, "label": label, "subject": case.subject, "mirror": case.mirror}
        manifest.append(row | {key: it for key, it in case.covariates.items() if key not in row})
    tables = {"scores.csv": case_table(model), "meshes.csv": manifest} if manifest else {}

    io.check_mesh_path(Path(folder, f"mean.{suffix}"))
    with writing(folder, "export", inputs=list(keep), overwrite=overwrite) as scratch:
        for name, shape in shapes.items():
            _write(scratch / name, shape)
        for name, rows in tables.items():
            io.write_table(scratch / name, rows)
    return [Path(folder, name) for name in (*shapes, *tables)]


def _write(path: Path, shape: Shape) -> None:
    if path.suffix == ".particles":
        with io.atomic_path(path) as temporary:
            np.savetxt(temporary, shape.points, fmt="%.6f")
    else:
        io.write_mesh(path, *shape.mesh)
