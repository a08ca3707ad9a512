"""Whether a result can be trusted, and if not, why. docs/methods/quality.md gives the method.

The Dice is predicted from these signs:

- For any mask: how well its boundary follows edges in the scan, how thin it is, and how it departs
  from the training labels.
- For a shape model's fit: how sure the last stage is, how far the stages disagree, and how unusual
  the shape and its surroundings are.
- For a network's result: how sure it is, and how far its coarse and fine answers disagree.

log(1 − Dice) is fitted as a sum of the signs, with weights that cannot be negative. A sign that is
more than three standard deviations beyond the good fits' adds a penalty, even if no fit failed in
that way.

The bounds on a mask's measures are 99.2% prediction limits (96% for a mass), after the most extreme
8% of the training cases are set aside.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asmfw import Array, Arrays, CalibrationFit, Fit, QualityEstimator, Verdict

_UNUSUAL, _OUTLYING = 2.5, 4.0  # Of the outlier distance, in standard deviations.
_IMPROVABLE = 1.5  # The predicted 1 - Dice, over the usual one.


class Calibrated(QualityEstimator):
    """A regression of the Dice on out-of-fold fits, and bounds on a mask's size and surroundings
    that are fitted to the training labels."""

    name = "calibrated"
    capabilities = frozenset({"tunable", "masks"})
    state_version = 2

    def migrate(self, state: Arrays, version: int) -> Arrays:
        from asmfw_plugins.quality._migration import from_version_1

        return from_version_1(state)

    def features(self, fit: Fit) -> Arrays:
        from asmfw_plugins.quality._boundary import Boundary
        from asmfw_plugins.quality._cohort import described
        from asmfw_plugins.quality._features import fit_features
        from asmfw_plugins.quality._masses import round_masses
        from asmfw_plugins.quality._surroundings import Surroundings

        boundary = Boundary(fit)
        features = {**described(boundary, round_masses(boundary)), "overall": np.array(fit.doubts)}
        if not fit.states:
            return features
        return features | {
            **fit_features(fit),
            **vars(Surroundings.of(fit)),
            "radii": np.array([fit.shape.radius, fit.model and fit.model.mean.radius]),
            "closed": np.array(fit.shape.topology.closed),
        }

    def fit(self, labels: Sequence[CalibrationFit], fits: Sequence[CalibrationFit]) -> Arrays:
        from asmfw_plugins.quality import _cohort as cohort
        from asmfw_plugins.quality._features import with_likeness
        from asmfw_plugins.quality._prediction import learn_dice, learn_misses
        from asmfw_plugins.quality._surroundings import Surroundings, learn_look

        first = labels[0].features
        state = cohort.learn_cohort(labels, closed=bool(first.get("closed", 1)))
        measures = cohort.measures_out_of_subject(labels, fits)
        state = {**state, "bounds": cohort.allowing_good_fits(state["bounds"], fits, measures)}
        pairs = zip(fits, measures, strict=True)
        fits = [replace(it, features=_with_measures(it.features, own)) for it, own in pairs]
        if "near" not in first:
            has_guess = bool(fits and len(fits[0].features["overall"]))
            return {**state, **(learn_dice(fits, has_guess=has_guess) if fits else {})}

        seen = [(label.fold, Surroundings.among(label.features)) for label in labels]
        state = {**state, **learn_look([it for _, it in seen])}
        if not fits:
            return state
        folds = {fit.fold for fit in fits}
        looks = {fold: learn_look([it for own, it in seen if own != fold]) for fold in folds}
        found = [Surroundings.among(it.features) for it in fits]
        fits = [
            replace(it, features=with_likeness(it.features, own, looks[it.fold]))
            for it, own in zip(fits, found, strict=True)
        ]
        return {**state, **learn_dice(fits), **learn_misses(fits)}

    def audit(self, labels: Sequence[CalibrationFit]) -> Sequence[str]:
        from asmfw_plugins.quality._audit import suspicions

        return suspicions(labels)

    def tune(self, state: Arrays, labels: Sequence[CalibrationFit]) -> Arrays:
        from asmfw_plugins.quality._cohort import extend_cohort
        from asmfw_plugins.quality._extension import rescaled_likenesses, usual_radii
        from asmfw_plugins.quality._surroundings import Surroundings, extend_look

        tuned = {**state, **extend_cohort(state, labels)}
        if "neighbours" not in state:
            return tuned
        cases = [Surroundings.among(it.features) for it in labels]
        look = extend_look(state, cases)
        if "quality" not in state:
            return {**tuned, **look}
        own, of_mean = np.transpose([it.features["radii"] for it in labels])
        radii = usual_radii(state, own, of_mean[0])
        return {**tuned, **look, **rescaled_likenesses(state, look, cases), "radii": radii}

    def judge(self, state: Arrays, fit: Fit) -> Verdict:
        from asmfw_plugins.quality import _cohort as cohort
        from asmfw_plugins.quality._boundary import Boundary
        from asmfw_plugins.quality._masses import allowing_for, round_masses, unusual_shares
        from asmfw_plugins.quality._second_opinion import compared

        boundary = Boundary(fit)
        masses = round_masses(boundary)
        features = cohort.described(boundary, masses)
        shares = unusual_shares(features["masses"], state["masses"])
        mass = masses[shares.argmax()]
        novelty = cohort.novelties(features, state["patches"])
        measures = cohort.measures_of(features, novelty, shares)
        features = _with_measures(features, measures)
        if fit.second_opinion:
            verdict = compared(state, fit.mask, *fit.second_opinion)
        elif fit.states:
            verdict = _on_a_shape(state, fit, features)
        else:
            verdict = _predicted(state, {**features, "overall": np.array(fit.doubts, float)})
        if cohort.out_of_bounds(state, measures)[cohort.MASS]:
            verdict = allowing_for(verdict, 1 + 4 / 3 * np.pi * mass[3] ** 3 / boundary.volume)
        found = dict(cohort.departures(state, boundary, mass, measures, novelty))
        places = (*found.values(), verdict.place, boundary.weakest_place)
        return replace(
            verdict,
            reasons=list(dict.fromkeys([*found, *verdict.reasons])),
            place=next(it for it in places if it is not None),
        )


def _with_measures(features: Arrays, measures: Array) -> Arrays:
    from asmfw_plugins.quality._cohort import FILL

    return {**features, "outline": np.r_[features["outline"], measures[FILL:]]}


def _predicted(state: Arrays, features: Arrays) -> Verdict:
    from asmfw_plugins.quality._prediction import intervals, low_dice, predicted_dice

    if "quality" not in state or len(features["overall"]) != len(state["quality"]) - 1:
        return Verdict()
    dice = predicted_dice(state, features)
    interval, volumes = intervals(state, dice) if "widths" in state else (None, None)
    return Verdict(low_dice(state, dice), dice, interval, volume_ratios=volumes)


def _on_a_shape(state: Arrays, fit: Fit, features: Arrays) -> Verdict:
    """Landmarks also tell whether it is the right structure, and where it is least sure."""
    from asmfw_plugins.quality import _surroundings as greys
    from asmfw_plugins.quality._cohort import UNLIKE
    from asmfw_plugins.quality._features import fit_features, with_likeness
    from asmfw_plugins.quality._prediction import predicted_dice, predicted_misses

    found = greys.Surroundings.of(fit)
    distance = greys.outlier_distance(state, found)
    reasons = [UNLIKE] * (distance > _OUTLYING or greys.boundary_likeness(state, found) < 0.4)
    if "quality" not in state:
        return Verdict(reasons)
    features = {**features, **with_likeness(fit_features(fit, state.get("radii")), found, state)}
    misses, usual = predicted_misses(state, features), float(state["usual_dice"])
    # No other start can mend a cut or a lesion, so starts are ranked without the outline.
    dice = predicted_dice(state, {**features, "outline": state["usual_outline"]})
    # Only a little: on another scanner the right structure is an outlier too.
    familiarity = float(np.interp(distance, [_UNUSUAL, 2 * _UNUSUAL], [1, 0.83]))
    spread = fit.shape.topology.neighbour_mean
    return replace(
        _predicted(state, features).doubted(*reasons),
        uncertainty=misses,
        score=familiarity * dice / max(usual, 0.1),
        improvable=1 - dice > _IMPROVABLE * (1 - usual) or distance > _OUTLYING,
        place=fit.shape.points[(spread @ (spread @ misses)).argmax()],
    )
