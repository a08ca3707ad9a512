"""Starts for a structure that is far larger than in training, or whose patient lies otherwise."""

import numpy as np

from asmfw import Array, FitState, LinearModel
from asmfw_plugins._prone import HALF_TURN


def enlarged(model: LinearModel, centre: Array, magnification: float) -> FitState:
    return _seen_through(np.diag([*[1 / magnification] * 3, 1]), model, centre)


def half_turned(model: LinearModel, centre: Array) -> FitState:
    return _seen_through(HALF_TURN, model, centre)


def _seen_through(frame: Array, model: LinearModel, centre: Array) -> FitState:
    shape = model.mean_at(frame[:3, :3] @ centre).transformed(np.linalg.inv(frame))
    return FitState(shape, frame=frame)
