"""Checks on what a plugin returns, so that a fault is laid at its own door."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from asmfw.arrays import Array, Arrays, frozen
from asmfw.errors import PluginError
from asmfw.geometry.grid import Grid
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.plugin.base import Plugin
from asmfw.plugin.segmenter import Prediction
from asmfw.plugin.values import Correspondence, FitState, LabelledScan, Verdict

_ROUNDING = 1e-4


def fault(plugin: Plugin, what: str) -> PluginError:
    return PluginError(
        f"the {plugin.interface} plugin '{plugin.name}' returned {what}. "
        f"`asmfw check {plugin.name}` may tell its author more."
    )


def checked_array(plugin: Plugin, what: str, values: Any, shape: tuple[int, ...]) -> Array:
    array = _as_array(plugin, what, values)
    if array.shape != shape:
        raise fault(plugin, f"{what} of shape {array.shape} instead of {shape}")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise fault(plugin, f"{what} with NaN, infinite or non-numeric values")
    return array


def checked_shape(plugin: Plugin, shape: Any, landmarks: int) -> Shape:
    if not isinstance(shape, Shape):
        raise fault(plugin, f"a {type(shape).__name__} instead of a Shape")
    checked_array(plugin, "landmarks", shape.points, (landmarks, 3))
    return shape


def checked_shapes(plugin: Plugin, shapes: Sequence[Any], count: int) -> tuple[Shape, ...]:
    """A correspondence method's shapes, all with one topology object."""
    if len(shapes) != count:
        raise fault(plugin, f"{len(shapes)} shapes for {count} labels")
    landmarks = len(getattr(shapes[0], "points", ()))
    first, *others = (checked_shape(plugin, shape, landmarks) for shape in shapes)
    if first.topology.kind != plugin.topologies[0]:
        raise fault(plugin, f"{first.topology.kind} shapes, but declares {plugin.topologies[0]}")
    if not all(np.array_equal(first.topology.faces, it.topology.faces) for it in others):
        raise fault(plugin, "shapes whose landmarks are joined in different ways")
    # Shapes that came back from other processes each bring a copy of the topology.
    return (first, *(first.with_points(shape.points) for shape in others))


def checked_correspondence(plugin: Plugin, found: Any, count: int) -> Correspondence:
    if not isinstance(found, Correspondence):
        raise fault(plugin, f"a {type(found).__name__} instead of a Correspondence")
    shapes = checked_shapes(plugin, found.shapes, count)
    return Correspondence(shapes, checked_state(plugin, found.state))


def checked_model(plugin: Plugin, model: Any, landmarks: int) -> LinearModel:
    if not isinstance(model, LinearModel):
        raise fault(plugin, f"a {type(model).__name__} instead of a LinearModel")
    checked_shape(plugin, model.mean, landmarks)
    checked_array(plugin, "variances", model.variances, (model.variances.size,))
    checked_array(plugin, "a basis", model.basis, (3 * landmarks, model.variances.size))
    if (model.variances <= 0).any():
        raise fault(plugin, "variances that are not above zero")
    return model


def checked_fit(plugin: Plugin, state: Any, landmarks: int) -> FitState:
    """An initializer's start, or the state of an optimizer or a stage."""
    if not isinstance(state, FitState):
        raise fault(plugin, f"a {type(state).__name__} instead of a FitState")
    checked_shape(plugin, state.shape, landmarks)
    if state.confidence is not None:
        _check_shares(plugin, "confidences", state.confidence, (landmarks,))
    if state.frame is not None:
        checked_array(plugin, "a frame", state.frame, (4, 4))
    return state


def checked_case(plugin: Plugin, case: Any, landmarks: int) -> LabelledScan:
    """A transform's."""
    if not isinstance(case, LabelledScan):
        raise fault(plugin, f"a {type(case).__name__} instead of a LabelledScan")
    checked_shape(plugin, case.shape, landmarks)
    checked_array(plugin, "an image", case.image.array, case.image.grid.shape)
    return case


def checked_verdict(plugin: Plugin, verdict: Any, landmarks: int) -> Verdict:
    if not isinstance(verdict, Verdict):
        raise fault(plugin, f"a {type(verdict).__name__} instead of a Verdict")
    if isinstance(verdict.reasons, str):
        raise fault(plugin, "one text instead of a list of reasons")
    checked_array(plugin, "a score", verdict.score, ())
    for dice in (verdict.dice, *(verdict.interval or ())):
        if dice is not None:
            _check_shares(plugin, "a Dice", dice, ())
    for what, values, size in (
        ("uncertainties", verdict.uncertainty, landmarks),
        ("volume ratios", verdict.volume_ratios, 2),
        ("a place", verdict.place, 3),
    ):
        if values is not None:
            checked_array(plugin, what, values, (size,))
    return verdict


def checked_prediction(plugin: Plugin, found: Any, scan: Grid, structures: int) -> Prediction:
    if not (isinstance(found, Prediction) and isinstance(found.classes, Volume)):
        raise fault(plugin, f"a {type(found).__name__} instead of a Prediction with a Volume")
    voxels = found.classes.array
    if voxels.dtype != np.uint8 or voxels.max() > structures:
        raise fault(plugin, f"classes that are not uint8 from 0 to {structures}")
    if scan.offset_of(found.classes.grid) is None:
        raise fault(plugin, "classes that do not lie on the scan's voxels")
    if len(found.reasons) != structures or any(isinstance(it, str) for it in found.reasons):
        raise fault(plugin, "reasons that are not one list for each structure")
    if found.doubts is not None:
        checked_array(plugin, "doubts", found.doubts, (structures, np.shape(found.doubts)[-1]))
    return found


def checked_probability(plugin: Plugin, probability: Any) -> Volume:
    if not isinstance(probability, Volume):
        raise fault(plugin, f"a {type(probability).__name__} instead of a Volume")
    _check_shares(plugin, "probabilities", probability.array, probability.grid.shape)
    return probability


def checked_state(plugin: Plugin, state: Any) -> Arrays:
    """Learned state as read-only arrays that a model file can hold."""
    if not isinstance(state, Mapping):
        raise fault(plugin, f"a {type(state).__name__} instead of named arrays")
    for name, values in state.items():
        if not (isinstance(name, str) and name.isidentifier() and not name.startswith("__")):
            raise fault(plugin, f"an array called {name!r}, which is not a plain name")
        array = _as_array(plugin, f"the array '{name}'", values)
        if array.dtype.kind not in "biuf" or array.itemsize > 8 or np.isnan(array).any():
            raise fault(plugin, f"the array '{name}' with NaN or non-numeric values")
    return {name: frozen(values, None) for name, values in state.items()}


def _as_array(plugin: Plugin, what: str, values: Any) -> Array:
    try:
        return np.asarray(values)
    except ValueError:
        raise fault(plugin, f"{what} with rows of different lengths") from None


def _check_shares(plugin: Plugin, what: str, values: Any, shape: tuple[int, ...]) -> None:
    array = checked_array(plugin, what, values, shape)
    if array.min() < -_ROUNDING or array.max() > 1 + _ROUNDING:
        raise fault(plugin, f"{what} from {array.min():.3g} to {array.max():.3g}, not 0 to 1")
