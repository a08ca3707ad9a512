"""The files of ``asmfw stats``. All are computed before any is written."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from asmfw import io
from asmfw.arrays import Array
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model
from asmfw.stats.curves import compactness, generalisation, specificity
from asmfw.stats.distances import distances_to
from asmfw.stats.effects import Effect
from asmfw.stats.per_case import case_table
from asmfw.stats.ranking import outliers

Rows: TypeAlias = list[dict[str, Any]]


@dataclass
class Study:
    tables: dict[str, Rows] = field(default_factory=dict)
    meshes: dict[str, tuple[Shape, dict[str, Array]]] = field(default_factory=dict)
    """Each with the values to paint on its landmarks."""
    headlines: list[Rows] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_model(self, model: Model, random_state: int) -> None:
        """As much as the model's training cases allow."""
        shares = zip(compactness(model).mean, model.shape_model.variances, strict=True)
        curves = {
            n: {"modes": n, "variance_mm2": variance, "compactness": share}
            for n, (share, variance) in enumerate(shares, 1)
        }
        measured = {}
        if not model.training:
            self.notes.append("An imported model has no training shapes to score or to leave out.")
        else:
            self.tables["scores.csv"] = case_table(model)
            measured["specificity"] = specificity(model, random_state=random_state)
            if len({case.subject for case in model.training}) < 3:
                self.notes.append("Generalisation and outliers need three or more subjects.")
            else:
                measured["generalisation"] = generalisation(model, random_state=random_state)
                self._add_outliers(model)
        for name, curve in measured.items():
            for n, *values in zip(curve.modes, curve.mean, curve.low, curve.high, strict=True):
                names = (f"{name}_{it}" for it in ("mm", "low_95", "high_95"))
                curves.setdefault(n, {"modes": n}).update(zip(names, values, strict=True))
        self.tables["curves.csv"] = [curves[n] for n in sorted(curves)]
        self.meshes["mean.ply"] = model.shape_model.mean, {}

    def add_effect(self, effect: Effect) -> None:
        maps = {"outward_mm": effect.outward_mm, "t": effect.t, "p_corrected": effect.p_corrected}
        columns = dict(zip("xyz", effect.mean.points.T, strict=True)) | maps
        self.tables["effect.csv"] = [effect.summary()]
        self.tables["effect_landmarks.csv"] = [
            {"landmark": n} | {name: values[n] for name, values in columns.items()}
            for n in range(len(effect.t))
        ]
        # Slicer shows the point data of VTK files only.
        self.meshes["effect.vtk"] = self.meshes["effect.ply"] = effect.mean, maps
        self.headlines.append([{"test": key, "": it} for key, it in effect.summary().items()])
        if effect.left_out:
            self.notes.append(f"Left out, having no {effect.column}: {', '.join(effect.left_out)}.")

    def add_completion(self, posterior: LinearModel, points: Array) -> None:
        shape = posterior.mean
        modes = posterior.modes.reshape(len(shape.points), 3, -1)
        spread = np.linalg.norm(np.einsum("lxm,lx->lm", modes, shape.normals), axis=1)
        self.meshes["completed.vtk"] = self.meshes["completed.ply"] = shape, {"sd_mm": spread}
        misses = distances_to(shape, points)
        row = {"volume_ml": shape.volume / 1000, "largest_sd_mm": float(spread.max())}
        self.headlines.append([row | {"points_rms_mm": float(np.sqrt(np.mean(misses**2)))}])

    def add_samples(self, shapes: Sequence[Shape]) -> None:
        self.meshes |= {f"samples/{n:04d}.ply": (shape, {}) for n, shape in enumerate(shapes, 1)}

    def contents(self) -> str:
        names = ("".join(name.partition("/")[:2]) for name in (*self.tables, *self.meshes))
        return ", ".join(dict.fromkeys(names))

    def save(self, folder: Path) -> None:
        for name, rows in self.tables.items():
            io.write_table(folder / name, rows)
        for name, (shape, maps) in self.meshes.items():
            vertices, faces = shape.mesh
            # The centres of a tube's lids are no landmarks, and have no values.
            extra = np.full(len(vertices) - len(shape.points), np.nan)
            painted = {key: np.r_[values, extra] for key, values in maps.items()}
            io.write_mesh(folder / name, vertices, faces, painted)

    def _add_outliers(self, model: Model) -> None:
        ranked = self.tables["outliers.csv"] = list(map(asdict, outliers(model)))
        shown = ("id", "score", "reason", "volume_ml")
        if flagged := [{key: row[key] for key in shown} for row in ranked if row["flagged"]]:
            self.headlines.append([{"outlier": row.pop("id"), **row} for row in flagged])
