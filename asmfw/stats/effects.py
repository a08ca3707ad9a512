"""How shape depends on a covariate, tested by permuting subjects."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from asmfw.arrays import Array
from asmfw.errors import InputError, expect
from asmfw.fingerprint import random_stream
from asmfw.geometry.shape import Shape
from asmfw.model.model import Model
from asmfw.stats.covariates import read_covariate
from asmfw.stats.training import group_means, subjects_of, training_cases

SIGNIFICANCE = 0.05
_BATCH_VALUES = 2**21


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
    """The ids of cases without a value."""
    size_kept: bool
    permutations: int
    explained: float
    """The share of the landmarks' variance that the covariate explains."""
    p: float
    """For the shape as a whole."""
    volume_ml: float
    volume_p: float
    mean: Shape
    """The mean of the tested shapes, in the model's frame. The maps below lie on it."""
    displacement: Array
    """(landmarks, 3), in mm."""
    outward_mm: Array
    """(landmarks,): the displacement along the normal."""
    t: Array
    """(landmarks,): Student's t of `outward_mm`."""
    p_corrected: Array
    """(landmarks,): how often the largest ``|t|`` anywhere was as large, among the permutations."""

    @property
    def significant_landmarks(self) -> int:
        return int((self.p_corrected <= SIGNIFICANCE).sum())

    def summary(self) -> dict[str, Any]:
        """All but the maps, as one row of a table."""
        return {
            "column": self.column,
            "effect": " minus ".join(reversed(self.groups)) or "slope",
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
        }


def effect_of(
    model: Model,
    column: str,
    *,
    keep_size: bool = False,
    permutations: int = 9999,
    random_state: int = 0,
) -> Effect:
    """Compare the two groups of a covariate, or regress the shapes on a number.

    Rows of one subject that share a value are averaged. Subjects then swap values, and a
    subject with several values, such as left and right, also swaps them among its own rows.

    Parameters
    ----------
    column : str
        A covariate's name, or "mirror".
    keep_size : bool
        Whether size is part of what is tested.

    Examples
    --------
    >>> ages = {it.id: {"age": age} for it, age in zip(cases, (40, 50, 60, 70))}
    >>> asmfw.stats.effect_of(asmfw.stats.with_covariates(model, ages), "age").outward_mm.shape
    (300,)
    """
    expect(column, str, "Name one covariate.")
    cases = training_cases(model, "testing a covariate")
    if permutations < 1:
        raise InputError("a test needs at least one permutation.")
    covariate = read_covariate(cases, column)
    tested = [cases[row] for row in covariate.rows]
    pairs = np.c_[subjects_of(tested), covariate.values]
    distinct, cell = np.unique(pairs, axis=0, return_inverse=True)
    subjects, x = distinct[:, 0].astype(int), distinct[:, 1] - distinct[:, 1].mean()
    points = group_means(_aligned_points(model, keep_size)[covariate.rows], cell.ravel())
    volumes = group_means(np.array([it.shape.volume / 1000 for it in tested]), cell.ravel())
    mean = model.shape_model.mean.with_points(points.mean(axis=0))

    # Where every subject has the same values, subjects are their own controls.
    paired = np.abs(group_means(x, subjects)).max() < 1e-9 * np.abs(x).max()
    blocks = subjects if paired else np.zeros_like(subjects)
    points, volumes = (it - group_means(it, blocks)[blocks] for it in (points, volumes))
    outward = np.einsum("clx,lx->cl", points, mean.normals)
    flat = points.reshape(len(x), -1)
    gram = flat @ flat.T
    # Below a millionth of the size, a landmark's variation is rounding.
    standard = outward / np.maximum(np.linalg.norm(outward, axis=0), 1e-6 * mean.radius)

    def statistics(designs: Array) -> Array:
        """For the whole shape, the volume and the map. Each rises with the usual F or ``|t|``."""
        whole = np.einsum("pc,pc->p", designs @ gram, designs)
        return np.c_[whole, np.abs(designs @ volumes), np.abs(designs @ standard).max(axis=1)]

    rng, batch = random_stream(random_state, "permutations"), _BATCH_VALUES // len(mean.points)
    null = np.concatenate(list(map(statistics, _permuted(x, subjects, permutations, batch, rng))))
    whole, volume, _ = statistics(x[None])[0]
    correlation = x @ standard / np.linalg.norm(x)
    freedom = len(x) - (blocks.max() + 1) - 1
    return Effect(
        covariate.name,
        covariate.groups,
        len(tested),
        int(subjects.max()) + 1,
        tuple(cases[row].id for row in np.setdiff1d(np.arange(len(cases)), covariate.rows)),
        keep_size,
        permutations,
        explained=float(whole / (x @ x) / max(gram.trace(), 1e-12)),
        p=float(_p_values(null[:, 0], whole)),
        volume_ml=float(x @ volumes / (x @ x)),
        volume_p=float(_p_values(null[:, 1], volume)),
        mean=mean,
        displacement=(x @ flat / (x @ x)).reshape(-1, 3),
        outward_mm=x @ outward / (x @ x),
        t=correlation * np.sqrt(freedom / np.maximum(1 - correlation**2, 1e-12)),
        p_corrected=_p_values(null[:, 2], np.abs(x @ standard)),
    )


def _aligned_points(model: Model, keep_size: bool) -> Array:
    aligned, poses = model.alignment
    points = np.array([shape.points for shape in aligned])
    if keep_size:
        free = aligned[0].topology.free_axes
        points[..., :free] *= np.linalg.norm(poses[:, :3, :free], axis=1)[:, None]
    return points


def _permuted(
    x: Array, subjects: Array, count: int, batch: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Batches (n, cells) of `x`, swapped between subjects with equally many cells, and within."""
    sizes = np.bincount(subjects)[subjects]
    for start in range(0, count, batch):
        designs = np.empty((min(batch, count - start), len(x)))
        for size in np.unique(sizes):
            values = x[sizes == size].reshape(-1, size)  # Cells are sorted by subject.
            order = rng.permuted(np.tile(np.arange(len(values)), (len(designs), 1)), axis=1)
            shuffled = rng.permuted(values[order], axis=2)
            designs[:, sizes == size] = shuffled.reshape(len(designs), -1)
        yield designs


def _p_values(null: Array, observed: Array) -> Array:
    """The observed arrangement counts as one of the permutations. Ties count against it."""
    smaller = np.searchsorted(np.sort(null), observed * (1 - 1e-9) - 1e-9)
    return (1 + len(null) - smaller) / (1 + len(null))
