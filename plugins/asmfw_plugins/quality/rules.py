"""Whether a result can be trusted, and if not, why. docs/methods/quality.md gives the rules."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asmfw import Arrays, CalibrationFit, Fit, Grid, QualityEstimator, Verdict, Volume

_UNUSUAL, _OUTLYING = 2.5, 4.0  # Of the outlier distance, in standard deviations.
_IMPROVABLE, _POOR = 1.5, 1.6  # The predicted 1 - Dice, over the usual one.


class Rules(QualityEstimator):
    """A regression of the Dice on a fit's features, and rules on its greys and the scan's edge."""

    name = "rules"
    capabilities = frozenset({"tunable"})
    state_version = 2

    def migrate(self, state: Arrays, version: int) -> Arrays:
        return {key.replace("usual_signs", "usual_features"): it for key, it in state.items()}

    def features(self, fit: Fit) -> Arrays:
        from asmfw_plugins.quality._features import fit_features
        from asmfw_plugins.quality._surroundings import Surroundings

        radii = np.array([fit.shape.radius, fit.model.mean.radius])
        return {**fit_features(fit), **vars(Surroundings.of(fit)), "radii": radii}

    def fit(self, labels: Sequence[CalibrationFit], fits: Sequence[CalibrationFit]) -> Arrays:
        from asmfw_plugins.quality._features import with_likeness
        from asmfw_plugins.quality._prediction import learn_dice, learn_misses
        from asmfw_plugins.quality._surroundings import Surroundings, learn_look

        def surroundings(fit: CalibrationFit) -> Surroundings:
            return Surroundings(fit.features["near"], fit.features["far"])

        seen = [(label.fold, surroundings(label)) for label in labels]
        look = learn_look([it for _, it in seen])
        if not fits:
            return look
        folds = {fit.fold for fit in fits}
        looks = {fold: learn_look([it for own, it in seen if own != fold]) for fold in folds}
        fits = [
            replace(it, features=with_likeness(it.features, surroundings(it), looks[it.fold]))
            for it in fits
        ]
        return {**look, **learn_dice(fits), **learn_misses(fits)}

    def tune(self, state: Arrays, labels: Sequence[CalibrationFit]) -> Arrays:
        from asmfw_plugins.quality._extension import rescaled_likenesses, usual_radii
        from asmfw_plugins.quality._surroundings import Surroundings, extend_look

        cases = [Surroundings(it.features["near"], it.features["far"]) for it in labels]
        look = extend_look(state, cases)
        if "quality" not in state:
            return look
        own, of_mean = np.transpose([it.features["radii"] for it in labels])
        radii = usual_radii(state, own, of_mean[0])
        return {**state, **look, **rescaled_likenesses(state, look, cases), "radii": radii}

    def judge(self, state: Arrays, fit: Fit) -> Verdict:
        from asmfw_plugins.quality import _surroundings as greys
        from asmfw_plugins.quality._features import fit_features, with_likeness
        from asmfw_plugins.quality._prediction import predicted_dice, predicted_misses

        shape, found, reasons = fit.shape, greys.Surroundings.of(fit), []
        if shape.topology.closed and _area_on_edge(fit.mask, fit.grid) > 0.05 * shape.radius**2:
            reasons.append("the structure is cut by the edge of the scan")
        distance = greys.outlier_distance(state, found)
        if not fit.grey_invariant and greys.on_another_scale(state, found):
            reasons.append("its grey values are unlike the training scans'")
        elif distance > _OUTLYING or greys.boundary_likeness(state, found) < 0.4:
            reasons.append("the structure and its surroundings look unlike the training cases")
        if "quality" not in state:
            return Verdict(reasons)

        features = with_likeness(fit_features(fit, state.get("radii")), found, state)
        dice, usual = predicted_dice(state, features), float(state["usual_dice"])
        if dice < np.clip(1 - _POOR * (1 - usual), 0.8, 0.87):
            reasons.append(f"its predicted Dice is {dice:.2f}, where {usual:.2f} is usual")
        # Only a little: on another scanner the right structure is an outlier too.
        familiarity = float(np.interp(distance, [_UNUSUAL, 2 * _UNUSUAL], [1, 0.83]))
        return Verdict(
            reasons,
            dice,
            uncertainty=predicted_misses(state, features),
            score=familiarity * dice / max(usual, 0.1),
            improvable=1 - dice > _IMPROVABLE * (1 - usual) or distance > _OUTLYING,
        )


def _area_on_edge(mask: Volume, scan: Grid) -> float:
    """The mask's area in the scan's outermost voxels, in mm²."""
    first, area = np.rint(scan.to_index(mask.origin)), 0.0
    for axis, size in enumerate(mask.grid.shape):
        for side, at_edge in ((0, first[axis] <= 0), (-1, first[axis] + size >= scan.shape[axis])):
            if at_edge:
                area += mask.array.take(side, axis).sum() * scan.voxel_volume / scan.spacing[axis]
    return area
