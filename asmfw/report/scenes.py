"""A shape model and its maps, packed for the page's 3D views."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.anchors import space_weights
from asmfw.geometry.shape import Shape
from asmfw.geometry.surface import Surface
from asmfw.model.model import Model
from asmfw.stats.effects import Effect
from asmfw.stats.inquiry import Answer
from asmfw.stats.permutation import SIGNIFICANCE
from asmfw.stats.ranking import Outlier
from asmfw.stats.regression import Regression, TermTest

MOST_VALUES = 6_000_000
"""Later modes are left out of a page that would hold more coordinates than this: 16 MB."""


def scene_data(model: Model, *, modes: int | None = None) -> Any:
    linear, turn = model.shape_model, _to_patient(model)
    mean, variances = linear.mean, linear.variances
    shown = linear.truncated(modes or _most_modes(model))
    variation = (np.square(linear.basis) @ variances).reshape(-1, 3).sum(axis=1)
    return {
        "axes": "LPS" if model.training else "xyz",
        "mean": _packed((mean.points - _centre(model)) @ turn.T),
        "faces": _text(mean.topology.faces.astype("<u4")),
        "modes": [_packed(mode.reshape(-1, 3) @ turn.T) for mode in shown.modes.T],
        "shares": (shown.variances / variances.sum()).tolist(),
        "variation": _packed(np.sqrt(variation)),
    }


def study_data(answer: Answer, unusual: Sequence[Outlier]) -> dict[str, Any]:
    """The cases, the named landmarks and the terms. The `unusual` case is shown first."""
    model, found = answer.model, answer.found
    data: dict[str, Any] = {"cases": [], "named": [], "terms": []}
    linear = model.shape_model.truncated(_most_modes(model))
    for case, shape in zip(model.training, model.alignment[0], strict=True):
        scores = _packed(linear.project(shape.points) / np.sqrt(linear.variances))
        data["cases"].append({"id": case.id, "mirror": case.mirror, "scores": scores})
    data["first"] = unusual[0].id if unusual else None
    bare = Shape(linear.mean.points, Surface(linear.mean.topology.faces))
    for name, weights in answer.named.weights.items() if answer.named else ():
        # The centres of a tube's lids are not drawn, so their share goes to the rims.
        if weights[len(bare.points) :].any():
            weights = space_weights(bare, weights @ linear.mean.mesh[0])
        data["named"].append({"name": name, "weights": _text(weights.astype("<f4"))})
    if found:
        turn = _to_patient(model)
        data["tested"] = _packed((found.effects[0].mean.points - _centre(model)) @ turn.T)
        data["terms"] = [_term(found, it, turn) for it in found.tests.values()]
    return data


def _term(found: Regression, test: TermTest, turn: Array) -> dict[str, Any]:
    """A group's move is from the mean of all. A number's is for each unit from its own mean."""
    term, mean = test.term, test.effects[0].mean.points
    moves = [found.adjusted_mean(term.name, it).points - mean for it in term.groups]
    values = term.values.min(), found.design.weights @ term.values, term.values.max()
    return {
        "name": term.name,
        "groups": term.groups,
        "moves": [_packed(it @ turn.T) for it in moves or test.coefficients],
        "range": list(map(float, values)),
        "effects": list(map(_maps, test.effects)),
    }


def _maps(effect: Effect) -> dict[str, Any]:
    def label(what: str) -> str:
        if effect.groups:
            return f"{effect.groups[1]} − {effect.groups[0]}, {what} (mm)"
        return f"Slope, {what} (mm for each unit of {effect.column})"

    return {
        name: {
            "label": label(what),
            "values": _packed(it.value),
            "margins": _packed(it.high_95 - it.value),
            # Positive where significant, and smooth enough to draw the outline between landmarks.
            "level": _packed(np.log(1.0002 * SIGNIFICANCE / it.p)),
        }
        for name, what, it in (
            ("outward", "outward", effect.outward),
            ("relief", "local relief", effect.relief),
        )
    }


def _most_modes(model: Model) -> int:
    return max(MOST_VALUES // model.shape_model.mean.points.size, 1)


def _centre(model: Model) -> Array:
    points = model.shape_model.mean.points
    return (points.min(axis=0) + points.max(axis=0)) / 2


def _to_patient(model: Model) -> Array:
    """The rotation that stands the model as its cases lay in the scanner, on average."""
    if not model.training:
        return np.eye(3)
    left, _, right = np.linalg.svd(model.alignment[1][:, :3, :3].mean(axis=0))
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def _packed(values: Array) -> dict[str, Any]:
    """As 16-bit multiples of a step."""
    step = float(np.abs(values).max(initial=0)) / 32767 or 1.0
    return {"step": step, "data": _text(np.rint(values / step).astype("<i2"))}


def _text(values: Array) -> str:
    return base64.b64encode(values.tobytes()).decode()
