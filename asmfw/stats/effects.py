"""What a linear model of shape finds: each term's test, and each comparison's size and maps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.geometry.shape import Shape
from asmfw.stats.permutation import SIGNIFICANCE


@dataclass(frozen=True, eq=False)
class Estimate:
    """An effect on one measure, or on each landmark: then its fields are arrays (landmarks,).

    Examples
    --------
    >>> ages = {it.id: {"age": age} for it, age in zip(cases, (40, 50, 60, 70))}
    >>> effect = asmfw.stats.effect_of(asmfw.stats.with_covariates(model, ages), "age")
    >>> bool(effect.measures["volume_ml"].low_95 < effect.volume_ml)
    True
    """

    value: Any
    low_95: Any
    high_95: Any
    t: Any
    p: Any
    """Corrected for all landmarks of a map, and for all of the term's pairs of groups."""
    joint_margin: Any
    """Half the width of the interval that holds, with 95% confidence, for all of those at once."""


@dataclass(frozen=True, eq=False)
class Effect:
    """A difference, the second group less the first, or a slope for each unit of a number.

    Examples
    --------
    >>> sexes = {it.id: {"sex": sex} for it, sex in zip(cases, "ffmm")}
    >>> asmfw.stats.effect_of(asmfw.stats.with_covariates(model, sexes), "sex").groups
    ('f', 'm')
    """

    column: str
    groups: tuple[str, ...]
    """The two groups' names. Empty for a number."""
    cases: int
    subjects: int
    left_out: tuple[str, ...]
    """The ids of cases that lack a value."""
    size_kept: bool
    permutations: int
    explained: float
    """The share of the landmarks' variance that the covariate explains, and no other term does."""
    p: float
    """For the shape as a whole, and all of the covariate's groups."""
    mean: Shape
    """The mean of the tested shapes, in the model's frame. The maps lie on it."""
    displacement: Array
    """(landmarks, 3), in mm."""
    outward: Estimate
    """The displacement along the normal."""
    relief: Estimate
    """The part of that which the surface around each landmark does not share."""
    measures: Mapping[str, Estimate] = field(default_factory=dict)
    """`volume_ml`, and any others."""

    @property
    def outward_mm(self) -> Array:
        return self.outward.value

    @property
    def t(self) -> Array:
        return self.outward.t

    @property
    def p_corrected(self) -> Array:
        return self.outward.p

    @property
    def volume_ml(self) -> float:
        return self.measures["volume_ml"].value

    @property
    def volume_p(self) -> float:
        return self.measures["volume_ml"].p

    @property
    def significant_landmarks(self) -> int:
        return int((self.p_corrected <= SIGNIFICANCE).sum())

    @property
    def name(self) -> str:
        return " minus ".join(reversed(self.groups)) or "slope"

    @property
    def peak(self) -> int:
        """The landmark that moves furthest along its normal, of the significant ones if any are."""
        return int(np.lexsort((np.abs(self.outward_mm), self.p_corrected <= SIGNIFICANCE))[-1])

    def summary(self) -> dict[str, Any]:
        """All but the maps, as one row of a table."""
        peak, margin = self.outward_mm[self.peak], self.outward.joint_margin[self.peak]
        return {
            "column": self.column,
            "effect": self.name,
            "size": "kept" if self.size_kept else "removed",
            "cases": self.cases,
            "subjects": self.subjects,
            "left_out": len(self.left_out),
            "permutations": self.permutations,
            "explained": self.explained,
            "p": self.p,
            "significant_landmarks": self.significant_landmarks,
            "volume_ml": self.volume_ml,
            "volume_p": self.volume_p,
            "rms_mm": float(np.sqrt(np.square(self.displacement).sum(axis=1).mean())),
            "peak_mm": float(peak),
            "peak_low_95": float(peak - margin),
            "peak_high_95": float(peak + margin),
            "significant_in_relief": int((self.relief.p <= SIGNIFICANCE).sum()),
        }

    def maps(self) -> dict[str, Array]:
        """The values (landmarks,) that are written and painted, by name."""
        return {
            "outward_mm": self.outward_mm,
            "t": self.t,
            "p_corrected": self.p_corrected,
            "low_95": self.outward.low_95,
            "high_95": self.outward.high_95,
            "relief_mm": self.relief.value,
            "relief_low_95": self.relief.low_95,
            "relief_high_95": self.relief.high_95,
            "relief_t": self.relief.t,
            "relief_p_corrected": self.relief.p,
        }
