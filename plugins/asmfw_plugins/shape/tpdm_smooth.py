"""The tubular model with synthetic smooth modes (section 2.2, additional smooth variation).

Let χ be the eigenvectors of the matrix exp(−(d / 2σ)²) round a ring, and ψ those of the same matrix
along the tube, with d counted in landmarks. A mode moves landmark j of ring i by::

    ψ(i) χ(j)    in x, or in y                                  (2)

It is centred and normalised, and its eigenvalue is the product of the two. We read the paper's "26
xy modes" as a constant and six sine and cosine pairs for each coordinate, which with 12 modes along
the tube gives 312. The full covariance is never formed.

The paper suggests choosing the settings from a bound on the leave-one-out error. This module's
``choose_smoothness([case.modelled for case in model.training], max_error=0.5)`` returns the
stiffest of 45 settings that reconstructs every training tube within that many millimetres.
"""

import itertools
from collections.abc import Sequence
from typing import cast

import numpy as np
from pydantic import Field

from asmfw import Array, InputError, LinearModel, Rings, Shape, ShapeModel, align
from asmfw_plugins.shape.tpdm import TPDM


class TPDMSmooth(TPDM):
    """The tubular model, plus smooth deformations of a cylinder that no training shape showed."""

    name = "tpdm-smooth"
    topologies = ("rings",)

    sigma: float = Field(4.0, gt=0)
    """The smoothing scale, in landmarks. A larger one favours slower waves."""
    harmonics: int = Field(6, ge=0, le=16)
    """The most sine periods round a ring. Six gives the paper's 26 xy modes."""
    z_modes: int = Field(12, ge=1, le=40)
    """Modes along the tube, each with half a period more than the last."""
    alpha: float = Field(0.1, gt=0)
    """The smooth modes' total variance, as a share of the statistical model's."""

    def fit(self, aligned: Sequence[Shape]) -> LinearModel:
        statistical = super().fit(aligned)
        smooth = self.smooth_modes(cast(Rings, statistical.mean.topology))
        smooth *= np.sqrt(self.alpha * statistical.variances.sum())
        return LinearModel.from_modes(statistical.mean, np.hstack([statistical.modes, smooth]))

    def smooth_modes(self, rings: Rings) -> Array:
        """Modes (3 x landmarks, modes), weighted so that their variances sum to one."""
        # A circulant matrix has sinusoids for eigenvectors, and its row's spectrum for values.
        j = np.arange(rings.points)
        periods = np.arange(min(self.harmonics, (rings.points - 1) // 2) + 1)
        angles = 2 * np.pi * np.outer(j, periods) / rings.points
        chi = np.hstack([np.cos(angles), np.sin(angles[:, 1:])])
        xy_values = self._kernel(np.minimum(j, rings.points - j)) @ np.cos(angles)
        xy_values = np.r_[xy_values, xy_values[1:]]
        i = np.arange(rings.count)
        z_values, psi = np.linalg.eigh(self._kernel(i - i[:, None]))
        z_values, psi = z_values[-self.z_modes :], psi[:, -self.z_modes :]

        waves = np.kron(psi, chi)  # (2)
        waves -= waves.mean(axis=0)
        waves /= np.maximum(np.linalg.norm(waves, axis=0), 1e-9)
        values = np.kron(z_values.clip(0), xy_values.clip(0))
        return np.kron(waves * np.sqrt(values / (2 * values.sum())), np.eye(3, 2))

    def _kernel(self, d: Array) -> Array:
        return np.exp(-((d / (2 * self.sigma)) ** 2))


def reconstruction_error(plugin: ShapeModel, shapes: Sequence[Shape], left_out: int) -> float:
    """The RMS landmark-to-contour error, in mm, of one tube fitted by a model of the others."""
    truth = shapes[left_out]
    aligned, _ = align([*shapes[:left_out], *shapes[left_out + 1 :]])
    fitted = plugin.fit(aligned).fit(truth, limit=3.0)
    distances = cast(Rings, truth.topology).contour_distances(fitted.points, truth.points)
    return float(np.sqrt(np.mean(distances**2)))


def choose_smoothness(
    shapes: Sequence[Shape], max_error: float, *, variance: float = 0.99
) -> TPDMSmooth:
    """The stiffest model that reconstructs every left-out tube to within `max_error` mm (RMS).

    Less synthetic variance counts as stiffer; then fewer modes, then a larger sigma.
    """
    if len(shapes) < 3:
        raise InputError("leaving one tube out needs at least three. Give more training shapes.")
    order = list(range(len(shapes)))
    for alpha, harmonics, sigma in itertools.product(
        (0.01, 0.03, 0.1, 0.3, 1.0), (2, 4, 6), (8.0, 4.0, 2.0)
    ):
        plugin = TPDMSmooth(
            variance=variance, sigma=sigma, harmonics=harmonics, z_modes=2 * harmonics, alpha=alpha
        )
        for case in order:
            if (error := reconstruction_error(plugin, shapes, case)) > max_error:
                # The tube that failed is the likeliest to fail the next model too.
                order.insert(0, order.pop(order.index(case)))
                break
        else:
            return plugin
    raise InputError(
        f"even the most flexible model misses tube {order[0]} by {error:.2f} mm. Allow a larger "
        f"error than {max_error:g} mm, or give more training shapes."
    )
