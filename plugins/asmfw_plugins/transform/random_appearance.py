"""Another scanner, contrast phase and set of neighbours.

Three in ten copies of an organ get a round lesion inside it, so a cyst is taken as part of the
organ unless the labels clearly say otherwise. A copy also gets, on average, one very bright or dark
body pressed against the organ, like a stomach full of dye or gas, which a few training cases seldom
show. The change of contrast follows the image's own edge, because following the label's would print
the answer on the image.
"""

from dataclasses import replace

import numpy as np
from pydantic import Field

import asmfw
from asmfw import LabelledScan, Transform


class RandomAppearance(Transform):
    """Changes the contrast, shading, sharpness and noise, and adds neighbours and cysts."""

    name = "random-appearance"

    neighbours: float | None = Field(None, ge=0)
    """How many bodies are pressed against the structure, on average. By default one, but none for
    a tube: it passes many neighbours as it is, and invented ones only cost it accuracy."""
    lesions: float | None = Field(None, ge=0, le=1)
    """The share of copies that get a cyst. By default 0.3, but none for a tube."""

    def apply(self, case: LabelledScan, rng: np.random.Generator) -> LabelledScan:
        usual = float(case.shape.topology.closed)
        neighbours = usual if self.neighbours is None else self.neighbours
        lesions = 0.3 * usual if self.lesions is None else self.lesions
        image = asmfw.random_appearance(
            case.image, case.mask, case.shape, rng, neighbours=neighbours, lesions=lesions
        )
        return replace(case, image=image)
