"""A question put to a model, and the whole answer: tests, predictions, tables and methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

from asmfw.errors import InputError
from asmfw.model.model import Model
from asmfw.stats.curves import Curve, generalisation, specificity
from asmfw.stats.named import NamedMeasures
from asmfw.stats.prediction import FOLDS, MOST_MODES, Predictability, predictability
from asmfw.stats.ranking import Outlier, outliers
from asmfw.stats.regression import MOST_PAIRED_GROUPS, Regression, regress
from asmfw.stats.relief import relief_width

_MOST_LISTED, _HIGH_INFLATION = 12, 10
_SIZE = {
    "remove": "Position, rotation and size were removed by generalised Procrustes analysis.",
    "keep": "Position and rotation were removed by generalised Procrustes analysis; size was kept.",
    "adjust": (
        "Position, rotation and size were removed by generalised Procrustes analysis, and the "
        "logarithm of centroid size (log_size) was a term, to allow for allometry."
    ),
}
_STRATA = {
    "between": "compared between subjects, on each subject's mean, and subjects were permuted",
    "within": "compared within subjects, and each subject's residuals changed sign together",
}


@dataclass(frozen=True)
class Question:
    """The options of ``asmfw stats`` and ``asmfw report`` that describe a study."""

    by: str | Sequence[str] | None = None
    adjust: str | Sequence[str] = ()
    categorical: str | Sequence[str] = ()
    size: str = "remove"
    landmarks: Any = None
    distances: Any = ()
    angles: Any = ()
    permutations: int = 9999
    random_state: int = 0
    joining: str = ""
    """A sentence on how several structures were made one shape."""

    def __post_init__(self) -> None:
        if not self.by and (self.adjust or self.categorical or self.size != "remove"):
            raise InputError("adjusting, and keeping size, apply to a test. Add --by COLUMN.")
        if not self.landmarks and (self.distances or self.angles):
            raise InputError("a distance or an angle needs named points. Add --landmarks FILE.")

    def put_to(self, model: Model, marked: Model | None = None) -> "Answer":
        """`marked` has the same cases as they lay in the scanner, if `model` has moved them."""
        named = None
        if self.landmarks:
            named = NamedMeasures.of(marked or model, self.landmarks, self.distances, self.angles)
        if not self.by:
            return Answer(self, model, named)
        found = regress(
            model,
            self.by,
            adjust=self.adjust,
            categorical=self.categorical,
            size=self.size,
            measures=named.values if named else None,
            permutations=self.permutations,
            random_state=self.random_state,
        )
        predicted = predictability(model, found, random_state=self.random_state)
        return Answer(self, model, named, found, predicted)


@dataclass(frozen=True, eq=False)
class Answer:
    question: Question
    model: Model
    named: NamedMeasures | None = None
    found: Regression | None = None
    predicted: Predictability | None = None

    @cached_property
    def generalisation(self) -> Curve:
        """Like the next two, it is needed by both the tables and the page."""
        return generalisation(self.model, random_state=self.question.random_state)

    @cached_property
    def specificity(self) -> Curve:
        return specificity(self.model, random_state=self.question.random_state)

    @cached_property
    def outliers(self) -> list[Outlier]:
        return outliers(self.model)

    def measure_rows(self) -> list[dict[str, Any]]:
        units = {"volume_ml": "ml", **(self.named.units if self.named else {})}
        return [
            {"term": effect.column, "effect": effect.name, "measure": name, "unit": units[name]}
            | {"estimate": it.value, "low_95": it.low_95, "high_95": it.high_95, "p": it.p}
            for effect in (self.found.effects if self.found else ())
            for name, it in effect.measures.items()
        ]

    def variance_rows(self) -> list[dict[str, Any]]:
        shares = dict(self.found.explained if self.found else {"": 0.0})
        whole = shares.pop("")
        rows = [{"source": name, "share": share} for name, share in shares.items()]
        shared = [{"source": "shared by terms", "share": whole - sum(shares.values())}]
        return [*rows, *shared * (len(rows) > 1), {"source": "unexplained", "share": 1 - whole}]

    def notes(self) -> list[str]:
        """What a reader must know before trusting the tests."""
        if self.found is None:
            return []
        design, notes = self.found.design, []
        for name, ids in design.missing.items():
            listed = ", ".join(ids[:_MOST_LISTED]) + ", ..." * (len(ids) > _MOST_LISTED)
            notes.append(f"Left out, having no {name} ({len(ids)}): {listed}.")
        for term in design.tested:
            if (factor := design.inflation(term)) > _HIGH_INFLATION:
                notes.append(
                    f"{term.name} nearly follows from the other terms, which makes its intervals "
                    f"{factor**0.5:.0f} times as wide."
                )
            paired = len(set(design.repeated))
            if design.compared(term) == "within subjects" and paired < design.subject_count:
                notes.append(
                    f"{term.name} is compared within subjects, so it rests on the {paired} of "
                    f"{design.subject_count} subjects that have several rows."
                )
            if len(term.groups) > MOST_PAIRED_GROUPS:
                notes.append(f"Each group of {term.name} is compared with {term.groups[0]} only.")
        return notes

    def methods(self) -> str:
        """A paragraph for a paper."""
        if self.found is None:
            return ""
        model, design, first = self.model, self.found.design, self.found.effects[0]
        method = f" by the method {model.recipe.correspondence.name}" if model.recipe else ""
        mirrored = sum(model.training[row].mirror for row in design.rows)
        terms = [
            f"{it.name} ({f'{len(it.groups)} groups' if it.groups else 'numeric'})"
            for it in design.terms
        ]
        strata = {
            text: [it.name for it in design.tested if name in design.compared(it)]
            for name, text in _STRATA.items()
        }
        sentences = [
            f"We analysed {first.cases} shapes of {first.subjects} subjects with asmfw "
            f"{version('asmfw')}"
            + f", after leaving out {len(first.left_out)} with missing values"
            * bool(first.left_out)
            + ".",
            f"Each was given {len(first.mean.points):,} corresponding landmarks{method}.",
            self.question.joining,
            f"{mirrored} were reflected to match the other side." * bool(mirrored),
            _SIZE[self.found.size],
            "A tube's length was always removed." * (first.mean.topology.free_axes < 3),
            f"The coordinates were fitted by a linear model of {_listed(terms)}.",
            f"We tested {_listed(list(self.found.tests))}"
            + ", allowing for all other terms," * bool(terms[1:])
            + f" by Goodall's F with {first.permutations:,} Freedman-Lane permutations (seed "
            f"{self.question.random_state}).",
            *(f"For {_listed(it)}, shapes were {text}." for text, it in strata.items() if it),
            "Maps show the change along the mean's normals, and its local relief: what remains "
            f"after a weighted affine fit of the surface within {relief_width(first.mean):.0f} mm.",
            "Each map was corrected for all landmarks and pairs of groups by the maximum of |t|.",
            self._of_measures(),
            f"Prediction was by ridge regression on up to {MOST_MODES} principal components, in "
            f"{min(FOLDS, first.subjects)} folds of subjects, with the components and the penalty "
            "found within each fold." * bool(self.predicted and self.predicted.summary),
        ]
        return " ".join(filter(None, sentences))

    def _of_measures(self) -> str:
        named = self.named.values if self.named else {}
        text = (
            f"The same model was fitted to {_listed(['volume', *named])} at true size, with 95% "
            "intervals from Student's t and no correction for the number of measures."
        )
        if self.named and named:
            text += f" Named landmarks were carried from {self.named.marked} of the shapes."
        return text


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
