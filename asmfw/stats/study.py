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
from asmfw.stats.curves import compactness
from asmfw.stats.distances import distances_to
from asmfw.stats.effects import Effect
from asmfw.stats.inquiry import Answer
from asmfw.stats.per_case import case_table
from asmfw.stats.ranking import Outlier

Rows: TypeAlias = list[dict[str, Any]]

TEST_FILES = (
    *("tests.csv", "variance.csv", "measure_effects.csv", "named_measures.csv", "methods.txt"),
    *("effect.csv", "effect_landmarks.csv", "effect.ply", "effect.vtk"),
    *("prediction.csv", "prediction_cases.csv"),
)
_PRINTED = {
    "tests.csv": ("term", "p", "p_map", "p_relief", "explained", "compared", "subjects", "size"),
    "effect.csv": ("column", "effect", "significant_landmarks", "peak_mm", "significant_in_relief"),
}


@dataclass
class Study:
    tables: dict[str, Rows] = field(default_factory=dict)
    meshes: dict[str, tuple[Shape, dict[str, Array]]] = field(default_factory=dict)
    """Each with the values to paint on its landmarks."""
    texts: dict[str, str] = field(default_factory=dict)
    headlines: list[Rows] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_model(self, answer: Answer) -> None:
        """As much as the model's training cases allow."""
        model = answer.model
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
            measured["specificity"] = answer.specificity
            if len({case.subject for case in model.training}) < 3:
                self.notes.append("Generalisation and outliers need three or more subjects.")
            else:
                measured["generalisation"] = answer.generalisation
                self._add_outliers(answer.outliers)
        for name, curve in measured.items():
            for n, *values in zip(curve.modes, curve.mean, curve.low, curve.high, strict=True):
                names = (f"{name}_{it}" for it in ("mm", "low_95", "high_95"))
                curves.setdefault(n, {"modes": n}).update(zip(names, values, strict=True))
        self.tables["curves.csv"] = [curves[n] for n in sorted(curves)]
        self.meshes["mean.ply"] = model.shape_model.mean, {}

    def add_answer(self, answer: Answer) -> None:
        if answer.named and answer.named.values:
            self.tables["named_measures.csv"] = [
                {"id": case.id} | {name: it[n] for name, it in answer.named.values.items()}
                for n, case in enumerate(answer.model.training)
            ]
        if answer.found is None:
            return
        tests, effects = answer.found.table(), answer.found.effects
        self.tables |= {"tests.csv": tests, "variance.csv": answer.variance_rows()}
        self.tables["measure_effects.csv"] = answer.measure_rows()
        self.tables["effect.csv"] = [it.summary() | {"size": tests[0]["size"]} for it in effects]
        self._add_maps(effects)
        self.texts["methods.txt"] = answer.methods()
        for name, shown in _PRINTED.items():
            self.headlines.append([{key: it[key] for key in shown} for it in self.tables[name]])
        self.headlines.append(self.tables["measure_effects.csv"])
        if answer.predicted and answer.predicted.summary:
            self.tables["prediction.csv"] = answer.predicted.summary
            self.tables["prediction_cases.csv"] = answer.predicted.cases
        else:
            self.notes.append("Predicting a column from shape needs six or more subjects.")
        self.notes += answer.notes()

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
        names = (
            "".join(name.partition("/")[:2]) for name in (*self.tables, *self.meshes, *self.texts)
        )
        return ", ".join(dict.fromkeys(names))

    def save(self, folder: Path) -> None:
        for name, rows in self.tables.items():
            io.write_table(folder / name, rows)
        for name, text in self.texts.items():
            (folder / name).write_text(f"{text}\n", encoding="utf-8")
        for name, (shape, maps) in self.meshes.items():
            vertices, faces = shape.mesh
            # The centres of a tube's lids are no landmarks, and have no values.
            extra = np.full(len(vertices) - len(shape.points), np.nan)
            painted = {key: np.r_[values, extra] for key, values in maps.items()}
            io.write_mesh(folder / name, vertices, faces, painted)

    def _add_maps(self, effects: Sequence[Effect]) -> None:
        """On the mesh, the maps of the second row of effect.csv end in _2, and so on."""
        rows, painted, mean = [], dict[str, Array](), effects[0].mean
        for number, effect in enumerate(effects, 1):
            columns = dict(zip("xyz", mean.points.T, strict=True)) | effect.maps()
            rows += [
                {"landmark": n}
                | {name: values[n] for name, values in columns.items()}
                | {"column": effect.column, "effect": effect.name}
                for n in range(len(mean.points))
            ]
            painted |= {key + f"_{number}" * (number > 1): it for key, it in effect.maps().items()}
        self.tables["effect_landmarks.csv"] = rows
        # Slicer shows the point data of VTK files only.
        self.meshes["effect.vtk"] = self.meshes["effect.ply"] = mean, painted

    def _add_outliers(self, outliers: Sequence[Outlier]) -> None:
        ranked = self.tables["outliers.csv"] = list(map(asdict, outliers))
        shown = ("id", "score", "reason", "volume_ml")
        if flagged := [{key: row[key] for key in shown} for row in ranked if row["flagged"]]:
            self.headlines.append([{"outlier": row.pop("id"), **row} for row in flagged])
