"""A quality estimator that gives an interval."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from asmfw import Arrays, CalibrationFit, Fit, QualityEstimator, Verdict


class Residual(QualityEstimator):
    """Predicts the Dice from how far the last stage's scores would still move the landmarks."""

    name = "residual"

    reach: int = Field(4, ge=1)
    """How many steps it looks to either side."""
    tolerance: float = Field(0.1, gt=0, lt=1)
    """A fit is flagged if its predicted Dice is this far below the usual one."""

    def features(self, fit: Fit) -> Arrays:
        scores = fit.score(fit.shape, self.reach)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        steps = weights @ np.abs(np.arange(-self.reach, self.reach + 1)) / weights.sum(axis=1)
        return {"residual": steps.mean()}

    def fit(self, labels: Sequence[CalibrationFit], fits: Sequence[CalibrationFit]) -> Arrays:
        if len(fits) < 10:  # Too few to place nine in ten.
            return {}
        residuals, dice = np.array([(it.features["residual"], it.dice) for it in fits]).T
        curve = np.polyfit(residuals, dice, 2)
        return {
            "curve": curve,
            "range": np.array([residuals.min(), residuals.max()]),
            "margin": np.quantile(np.abs(dice - np.polyval(curve, residuals)), 0.9),
            "usual": np.median([it.dice for it in fits if not it.provoked]),
        }

    def judge(self, state: Arrays, fit: Fit) -> Verdict:
        if not state:
            return Verdict()
        residual = np.clip(self.features(fit)["residual"], *state["range"])
        around = np.polyval(state["curve"], residual) + state["margin"] * np.array([-1, 0, 1])
        low, dice, high = np.clip(around, 0, 1).tolist()
        usual = float(state["usual"])
        poor = dice < usual - self.tolerance
        reasons = [f"its predicted Dice is {dice:.2f}, where {usual:.2f} is usual"] if poor else []
        return Verdict(reasons, dice, (low, high), score=dice / usual, improvable=poor)
