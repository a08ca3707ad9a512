"""What is usual in the training cohort, and how a mask departs from it. No failure need be seen.

Tissue is compared as in PatchCore (Roth et al., CVPR 2022): by each patch's distance to the
nearest that the training cases had.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from asmfw import Array, Arrays, CalibrationFit
from asmfw_plugins.quality._boundary import Boundary
from asmfw_plugins.quality._masses import unusual_shares
from asmfw_plugins.quality._prediction import POOR_DICE

LENGTHS = slice(1, 4)
VOLUME, HEIGHT, EDGE, FILL, MASS, STRANGEST, STRANGENESS = 0, *range(4, 10)
"""Where each lies among a mask's measures. They are logarithms, and the shares square roots."""
UNBOUNDED = 1e30
UNLIKE = "the structure and its surroundings look unlike the training cases"
# Added to each one's spread: a few like cases understate how new ones will differ.
_LEAST_SPREAD = np.array([0.12, 0.09, 0.08, 0.08, 0.04, 0.04, 0.04, 0.02, 0.13, 0.07])
# Of each bound. A mass is worth more of them, as no other sign shows it.
_FALSE_ALARMS = np.where(np.arange(len(_LEAST_SPREAD)) == MASS, 0.04, 0.008)
_SET_ASIDE = 0.08  # Of the cases at each extreme, lest one atrophic organ excuse all.
_MOST_PATCHES, _MOST_CASES = 3000, 60


def described(boundary: Boundary, masses: Array) -> Arrays:
    """All but the measures that depend on the cohort."""
    scale = boundary.fit.magnification
    sizes = np.log([boundary.volume * scale**3 / 1000, *(scale * boundary.lengths)])
    # Beside its volume, a height varies little, unless the header's slice spacing is wrong.
    sizes[HEIGHT] -= sizes[VOLUME] / 3
    shares = np.sqrt([boundary.edge_share, boundary.on_fill.mean()])
    return {
        "measures": np.r_[sizes, shares],
        "tissue": boundary.tissue,
        "masses": np.c_[boundary.relative(masses[:, :3]), masses[:, 4]],
        "grey_levels": boundary.grey_levels,
        "outline": np.array([boundary.weakness, boundary.faint_share, -np.log(boundary.thickness)]),
    }


def novelties(features: Arrays, patches: Array) -> Array:
    """Each patch's distance from the nearest few of the cohort's `patches`."""
    if len(patches) < 3:
        return np.ones(len(features["tissue"]))
    nearest = np.partition(cdist(features["tissue"], patches), 2, axis=1)[:, :3]
    return nearest.mean(axis=1) + 0.02


def measures_of(features: Arrays, novelty: Array, shares: Array) -> Array:
    strangest, roundest = np.sort(novelty)[-3:].mean(), np.sqrt(shares.max().clip(0))
    return np.r_[features["measures"], roundest, np.log([strangest, novelty.mean()])]


def measures_out_of_subject(
    labels: Sequence[CalibrationFit], fits: Sequence[CalibrationFit]
) -> Array:
    """(fits, measures), each compared only with other subjects' labels, as a new case will be."""
    patches = _thinned([it.features["tissue"] for it in labels])
    subjects = _thinned([np.full(len(it.features["tissue"]), it.subject) for it in labels])
    masses, owners = _masses(labels), _thinned([[it.subject for it in labels]], _MOST_CASES)

    def measures(fit: CalibrationFit) -> Array:
        novelty = novelties(fit.features, patches[subjects != fit.subject])
        shares = unusual_shares(fit.features["masses"], masses[owners != fit.subject])
        return measures_of(fit.features, novelty, shares)

    return np.array([measures(it) for it in fits])


def learn_cohort(labels: Sequence[CalibrationFit], *, closed: bool) -> Arrays:
    from scipy.special import stdtrit

    measures, subjects = measures_out_of_subject(labels, labels), {it.subject for it in labels}
    kept = winsorised(measures)
    spread = np.hypot(kept.std(axis=0) / (1 - 2 * _SET_ASIDE), _LEAST_SPREAD)
    # Student's prediction interval. The least spread is worth a few subjects.
    reach = stdtrit(len(subjects) + 4, 1 - _FALSE_ALARMS) * np.sqrt(1 + 1 / len(subjects))
    bounds = kept.mean(axis=0) + np.outer([-1, 1], reach * spread)
    bounds[0, EDGE:] = -UNBOUNDED
    if not closed:  # Where a tube ends is the user's choice.
        bounds[:, :FILL] = [[-UNBOUNDED], [UNBOUNDED]]
    if len(subjects) < 3:
        bounds[1, MASS:] = UNBOUNDED
    return {
        "patches": _thinned([it.features["tissue"] for it in labels]),
        "masses": _masses(labels),
        "greys": np.array([it.features["grey_levels"] for it in labels]),
        "usual_measures": np.array([kept.min(axis=0), kept.max(axis=0)]),
        "bounds": bounds,
    }


def allowing_good_fits(bounds: Array, fits: Sequence[CalibrationFit], measures: Array) -> Array:
    """A good fit is a little off, so its tissue looks stranger than an exact label's does."""
    is_good = [not it.provoked and it.dice >= POOR_DICE for it in fits]
    bounds, own = bounds.copy(), np.s_[STRANGEST:]
    if any(is_good):
        seen = np.percentile(measures[is_good], 95, axis=0) + 2.5 * _LEAST_SPREAD
        bounds[1, own] = np.maximum(bounds[1, own], seen[own])
    return bounds


def extend_cohort(state: Arrays, labels: Sequence[CalibrationFit]) -> Arrays:
    """The further cases become usual too, however unlike the first they are."""
    new = np.array([it.features["measures"] for it in labels])
    bounds, usual, own = state["bounds"].copy(), state["usual_measures"].copy(), np.s_[:MASS]
    for known, margin in ((bounds, 2 * _LEAST_SPREAD[own]), (usual, 0)):
        known[0, own] = np.minimum(known[0, own], new.min(axis=0) - margin)
        known[1, own] = np.maximum(known[1, own], new.max(axis=0) + margin)
    return {
        "patches": _thinned([state["patches"], *(it.features["tissue"] for it in labels)]),
        "masses": _masses(labels, state["masses"]),
        "greys": np.vstack([state["greys"], *(it.features["grey_levels"] for it in labels)]),
        "usual_measures": usual,
        "bounds": bounds,
    }


def out_of_bounds(state: Arrays, measures: Array) -> Array:
    return (measures < state["bounds"][0]) | (measures > state["bounds"][1])


def departures(
    state: Arrays, boundary: Boundary, mass: Array, measures: Array, novelty: Array
) -> Iterator[tuple[str, Array | None]]:
    """Each reason to look at it, with the place if it has one. `mass` is the least usual sphere."""
    is_out = out_of_bounds(state, measures)
    is_out[EDGE] &= not boundary.fit.states or boundary.fit.shape.topology.closed
    if is_out[EDGE]:
        yield "it is cut by the edge of the scan", boundary.middle_of(boundary.on_edge)
    if is_out[FILL]:
        reason = "it is cut by padding or by the edge of the field of view"
        yield reason, boundary.middle_of(boundary.on_fill)
    if is_out[MASS]:
        across = 2 * mass[3] * boundary.fit.magnification
        yield f"a round mass of {across:.0f} mm lies against it, and is left out", mass[:3]
    sizes, usual = np.exp(measures), np.exp(state["usual_measures"])
    if is_out[VOLUME]:
        yield f"it has {_beside(sizes[VOLUME], usual[:, VOLUME], 'ml')}", None
    elif is_out[LENGTHS].any():
        axis = int(is_out[LENGTHS].argmax())
        size = _beside(sizes[LENGTHS][axis], usual[:, LENGTHS][:, axis], "mm")
        yield f"its {('length', 'width', 'thickness')[axis]} is {size}", None
    if is_out[HEIGHT]:
        height = np.cbrt(sizes[VOLUME]) * np.r_[sizes[HEIGHT], usual[:, HEIGHT]]
        size = _beside(height[0], height[1:], "mm")
        yield f"its height is {size} at its volume, so check the slice spacing", None
    # Another gain harms only a method that reads raw greys. Another modality also looks stranger.
    halfway = (state["usual_measures"].mean(axis=0) + state["bounds"][1])[STRANGENESS] / 2
    may_harm = measures[STRANGENESS] > halfway or not boundary.fit.grey_invariant
    if may_harm and _on_another_scale(state["greys"], boundary.grey_levels):
        yield "the scan's grey values are unlike the training scans'", None
    elif is_out[STRANGENESS]:
        yield UNLIKE, None
    elif is_out[STRANGEST] and not is_out[[EDGE, FILL, MASS]].any():
        reason = "there is tissue at its boundary that no training case had there, perhaps a lesion"
        yield reason, boundary.places[novelty.argmax()]


def winsorised(rows: Array) -> Array:
    ordered, aside = np.sort(rows, axis=0), round(_SET_ASIDE * len(rows))
    return rows.clip(ordered[aside], ordered[-1 - aside])


def _on_another_scale(training: Array, levels: Array) -> bool:
    (grey, spread), low, high = levels, training.min(axis=0), training.max(axis=0)
    slack = np.median(training[:, 1])
    return not (low[0] - slack <= grey <= high[0] + slack and low[1] / 2 <= spread <= 2 * high[1])


def rounded(value: float) -> str:
    """To three digits, with no exponent."""
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def _beside(value: float, usual: Array, unit: str) -> str:
    low, high = map(rounded, usual)
    return f"{rounded(value)} {unit}, where {low} to {high} is usual"


def _masses(labels: Sequence[CalibrationFit], *earlier: Array) -> Array:
    return _thinned([*earlier, *(it.features["masses"][None] for it in labels)], _MOST_CASES)


def _thinned(parts: Sequence[ArrayLike], most: int = _MOST_PATCHES) -> Array:
    rows = np.concatenate(parts)
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]
