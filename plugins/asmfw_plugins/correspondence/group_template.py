"""Correspondence by warping the group's own mean surface onto each of its members.

A few cases are averaged into a template, and the landmarks are spread over it. The template is
turned onto each case, and the likeliest smooth warp that meets the surface is found, under a
Gaussian process. Every length follows from the template's size. Landmarks are then landed as in
`registration-cssd`, and are bent and settled only if they fail the check of their fit.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import Field

from asmfw import Arrays, Correspondence, CorrespondenceMethod, Label, Map, Shape, Surface


class GroupTemplate(CorrespondenceMethod):
    """Landmarks on the group's mean, closer where it curves, warped smoothly onto each surface."""

    name = "group-template"
    reference = (
        "Lüthi, Gerig, Jud and Vetter (2018), Gaussian process morphable models, IEEE TPAMI 40(8)"
    )
    topologies = ("surface",)
    capabilities = frozenset({"incremental", "parts", "holes"})

    landmarks: int = Field(1200, ge=50, le=50_000)
    functions: int = Field(200, ge=20, le=500)
    """How many smooth functions a warp is made of. More follow finer detail, and take longer."""
    template_cases: int = Field(12, ge=1)
    """The template is the mean of at most this many cases, spread evenly through the cohort."""

    def fit(self, labels: Sequence[Label], map: Map, rng: np.random.Generator) -> Correspondence:
        from asmfw_plugins.correspondence import _reference, _template

        spread = np.unique(np.linspace(0, len(labels) - 1, self.template_cases).round().astype(int))
        asked = [labels[n] for n in spread]
        chosen = _reference.most_typical(asked, map)
        (start,) = map(partial(_template.first_mesh, landmarks=self.landmarks), [chosen])
        alike = _reference.lie_alike(start, [it for it in labels if it is not chosen], map)
        mean = _template.mean_of(asked, start, self.functions, alike, map)
        template = _template.adapted(mean, self.landmarks)
        state = {
            "points": template.points,
            "faces": template.topology.faces,
            "alike": np.array(alike),
        }
        return Correspondence(tuple(self.extend(state, labels, map)), state)

    def extend(self, state: Arrays, labels: Sequence[Label], map: Map) -> Sequence[Shape]:
        from asmfw_plugins.correspondence._template import carried
        from asmfw_plugins.correspondence._warps import Warps

        warps = Warps.of(Shape(state["points"], Surface(state["faces"])), self.functions)
        return map(partial(carried, warps, bool(state["alike"])), labels)
