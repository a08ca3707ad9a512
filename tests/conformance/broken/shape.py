import numpy as np

from asmfw import LinearModel
from asmfw_plugins.shape.pca import PCA
from asmfw_plugins.shape.pca_gp import PCAGP
from asmfw_plugins.shape.tpdm import TPDM
from asmfw_plugins.shape.tpdm_smooth import TPDMSmooth
from tests.conformance.broken.common import breaks, common_faults


class Altered(PCA):
    def fit(self, aligned):
        model = super().fit(aligned)
        return self.alter(model.mean, model.basis, model.variances)

    def alter(self, mean, basis, variances):
        return LinearModel(mean, basis, variances + self.nudge())

    def nudge(self):
        return 0


common_faults("S", Altered)


@breaks("S4")
class PopsItsInput(PCA):
    def fit(self, aligned):
        return super().fit([aligned.pop(), *aligned])


@breaks("S7")
class FavoursAnAxis(Altered):
    def alter(self, mean, basis, variances):
        return LinearModel(mean.with_points(mean.points * (1.2, 1, 1)), basis, variances)


class Unlimited(LinearModel):
    def project(self, points, weights=None, *, noise=0.0, limit=np.inf):
        return super().project(points, weights, noise=noise)

    def fit(self, target, weights=None, **options):
        return target


@breaks("S8", "S13")
class KeepsBehaviourInASubclass(Altered):
    def alter(self, mean, basis, variances):
        return Unlimited(mean, basis, variances)


@breaks("S9")
class ForgetsTheLastShape(PCA):
    def fit(self, aligned):
        return super().fit(aligned[:-1])


@breaks("S10", "S12")
class ScaledBasis(Altered):
    def alter(self, mean, basis, variances):
        return LinearModel(mean, 0.9 * basis, variances)


@breaks("S11")
class SmallestFirst(Altered):
    def alter(self, mean, basis, variances):
        return LinearModel(mean, basis[:, ::-1], variances[::-1])


@breaks("S14", "pca-1")
class DeviationsForVariances(Altered):
    def alter(self, mean, basis, variances):
        return LinearModel(mean, basis, np.sqrt(variances) / 3)


@breaks("S15", error="not above zero")
class AlwaysTwoModes(PCA):
    def fit(self, aligned):
        model = super().fit(aligned)
        missing = max(2 - len(model.variances), 0)
        basis = np.pad(model.basis, ((0, 0), (0, missing)))
        return LinearModel(model.mean, basis, np.pad(model.variances, (0, missing)))


@breaks("S16")
class SwapsYAndZ(Altered):
    def alter(self, mean, basis, variances):
        swapped = basis.reshape(len(mean.points), 3, -1)[:, [0, 2, 1]].reshape(basis.shape)
        return LinearModel(mean, swapped, variances)


@breaks("pca-3")
class KeepsOneMode(PCA):
    def fit(self, aligned):
        return super().fit(aligned).truncated(1)


@breaks("pca-2")
class NotCentred(PCA):
    def fit(self, aligned):
        return LinearModel.from_modes(aligned[0], np.array([it.points.ravel() for it in aligned]).T)


@breaks("tpdm-1")
class PlainPDM(TPDM):
    def fit(self, aligned):
        return LinearModel.from_shapes(aligned)


@breaks("tpdm-2")
class DropsSmallModes(TPDM):
    def fit(self, aligned):
        return super().fit(aligned).truncated(6)


@breaks("tpdm-3")
class LearnsFromOneShape(TPDM):
    def fit(self, aligned):
        return super().fit(aligned[:1])


@breaks("tpdm-smooth-1", "tpdm-smooth-2")
class NoSmoothModes(TPDMSmooth):
    def fit(self, aligned):
        return TPDM.fit(self, aligned)


@breaks("pca-gp-1", "pca-gp-2")
class NoProcess(PCAGP):
    def fit(self, aligned):
        return LinearModel.from_shapes(aligned)
