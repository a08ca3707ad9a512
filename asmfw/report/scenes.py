"""A shape model and its maps, packed for the page's 3D views."""

import base64
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.model.model import Model
from asmfw.stats.effects import SIGNIFICANCE, Effect

MOST_VALUES = 6_000_000
"""Later modes are left out of a page that would hold more coordinates than this: 16 MB."""


def scene_data(model: Model, effect: Effect | None = None, *, modes: int | None = None) -> Any:
    linear, turn = model.shape_model, _to_patient(model)
    mean, variances = linear.mean, linear.variances
    shown = linear.truncated(modes or max(MOST_VALUES // mean.points.size, 1))
    centre = (mean.points.min(axis=0) + mean.points.max(axis=0)) / 2
    variation = (np.square(linear.basis) @ variances).reshape(-1, 3).sum(axis=1)
    data = {
        "axes": "LPS" if model.training else "xyz",
        "mean": _packed((mean.points - centre) @ turn.T),
        "faces": _text(mean.topology.faces.astype("<u4")),
        "modes": [_packed(mode.reshape(-1, 3) @ turn.T) for mode in shown.modes.T],
        "shares": (shown.variances / variances.sum()).tolist(),
        "variation": _packed(np.sqrt(variation)),
    }
    if effect is not None:
        data["effect"] = {
            "label": effect_label(effect),
            "points": _packed((effect.mean.points - centre) @ turn.T),
            "outward": _packed(effect.outward_mm),
            # Positive where significant, and smooth enough to draw the outline between landmarks.
            "significance": _packed(np.log(1.0001 * SIGNIFICANCE / effect.p_corrected)),
        }
    return data


def effect_label(effect: Effect) -> str:
    if effect.groups:
        return f"{effect.groups[1]} − {effect.groups[0]}, outward (mm)"
    return f"Outward slope (mm for each unit of {effect.column})"


def _to_patient(model: Model) -> Array:
    """The rotation that stands the model as its cases lay in the scanner, on average."""
    if not model.training:
        return np.eye(3)
    left, _, right = np.linalg.svd(model.alignment[1][:, :3, :3].mean(axis=0))
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def _packed(values: Array) -> dict[str, Any]:
    """As 16-bit multiples of a step."""
    step = float(np.abs(values).max()) / 32767 or 1.0
    return {"step": step, "data": _text(np.rint(values / step).astype("<i2"))}


def _text(values: Array) -> str:
    return base64.b64encode(values.tobytes()).decode()
