"""One case, saved in the ways that trip readers up. Other libraries write the files."""

from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import asmfw
from tests.cli.running import seed_columns
from tests.io.scans import RAS, save_dicom


@dataclass
class Saver:
    """Each public method saves `case` in one way, and gives its row of a manifest."""

    case: asmfw.Case
    folder: Path
    name: str

    def __post_init__(self):
        self.image = np.rint(self.case.image.array).astype("int16")
        self.label = self.case.label.array.astype("uint8")
        self.affine = self.case.image.grid.affine
        self.centre = np.rint(ndimage.center_of_mass(self.label)).astype(int)

    def clean(self, image=None, label=None, affine=None, label_affine=None, unit="mm", **columns):
        affine = self.affine if affine is None else affine
        paths = {part: self.folder / f"{self.name}-{part}.nii" for part in ("image", "label")}
        for part, voxels, matrix in (
            ("image", self.image if image is None else image, affine),
            (
                "label",
                self.label if label is None else label,
                affine if label_affine is None else label_affine,
            ),
        ):
            file = nibabel.Nifti1Image(voxels, RAS @ matrix)
            file.header.set_xyzt_units(unit)
            nibabel.save(file, paths[part])
        return {"id": self.name, **paths, **seed_columns(self.case.seed), **columns}

    def slices_first(self):
        turned = (voxels.transpose(2, 0, 1) for voxels in (self.image, self.label))
        return self.clean(*turned, self.affine[:, [2, 0, 1, 3]])

    def left_handed(self):
        flip = np.diag([-1.0, 1, 1, 1])
        flip[0, 3] = len(self.image) - 1
        return self.clean(self.image[::-1], self.label[::-1], self.affine @ flip)

    def far_origin(self):
        shift = np.array([400.0, -900.0, 1800.0])
        moved = nibabel.affines.from_matvec(np.eye(3), shift) @ self.affine
        return self.clean(affine=moved, **seed_columns(self.case.seed + shift))

    def oblique(self):
        turn = Rotation.from_euler("xyz", [8, -6, 25], degrees=True).as_matrix()
        affine = nibabel.affines.from_matvec(turn) @ self.affine
        return self.clean(*self._resampled(affine), affine)

    def thick_slices(self):
        thinned = (voxels[:, :, ::2] for voxels in (self.image, self.label))
        return self.clean(*thinned, self.affine * [1, 1, 2, 1])

    def rounded_headers(self):
        skewed = self.affine.copy()
        skewed[0, 1] += 3e-4
        return self.clean(affine=skewed, label_affine=self.affine + np.eye(4, k=3) * 1e-3)

    def label_on_another_grid(self):
        halves = nibabel.affines.from_matvec(np.diag([1, 1, 0.5]), [0, 0, -0.25])
        return self.clean(label=self.label.repeat(2, axis=2), label_affine=self.affine @ halves)

    def float_label(self):
        return self.clean(label=self.label * np.float32(2.0000002), value=2)

    def one_frame(self):
        return self.clean(self.image[..., None], self.label[..., None])

    def nan_voxels(self):
        image, label = self.image.astype(float), self.label.astype(float)
        image[:3], label[:3] = np.nan, np.nan
        return self.clean(image, label)

    def stated_metres(self):
        return self.clean(affine=np.diag([1e-3, 1e-3, 1e-3, 1]) @ self.affine, unit="meter")

    def mirrored(self):
        seed = seed_columns(np.multiply(self.case.seed, [-1, 1, 1]))
        return self.clean(affine=np.diag([-1, 1, 1, 1]) @ self.affine, mirror="yes", **seed)

    def island(self):
        self.label[1:3, 1:3, 1:3] = 1
        return self.clean()

    def cavity(self):
        self.label[tuple(slice(at - 1, at + 1) for at in self.centre)] = 0
        return self.clean()

    def handle(self):
        x, _, z = self.centre
        self.label[x - 3 : x - 1, :, z : z + 2] = 0
        return self.clean()

    def touching_the_border(self):
        top = np.flatnonzero(self.label.any(axis=(0, 1)))[-1] + 1
        return self.clean(self.image[:, :, :top], self.label[:, :, :top])

    def two_components_and_a_seed(self):
        return self.clean(np.tile(self.image, (2, 1, 1)), np.tile(self.label, (2, 1, 1)))

    def compressed_dicom(self):
        self._dicom(self.image, self.affine, compress=True)
        return self.clean() | {"image": self.folder / self.name}

    def tilted_dicom(self):
        affine = self.affine.copy()
        affine[1, 2:] += [0.5, -0.5 * self.centre[2]]
        self._dicom(self._resampled(affine)[0], affine)
        return self.clean() | {"image": self.folder / self.name}

    def chosen_series(self):
        return self.several_series() | {"series": "1.2.3.1"}

    def several_series(self):
        self._dicom(self.image, self.affine)
        self._dicom(self.image[:, :, :4], self.affine, SeriesInstanceUID="1.2.3.2")
        return self.clean() | {"image": self.folder / self.name}

    def missing_slice(self):
        self._dicom(self.image[:, :, :9], self.affine)[4].unlink()
        return self.clean() | {"image": self.folder / self.name}

    def uneven_slices(self):
        self._dicom(self.image[:, :, :9], self.affine, stretch=0.1)
        return self.clean() | {"image": self.folder / self.name}

    def rgb(self):
        return self.clean(np.zeros(self.image.shape, [(band, "u1") for band in "RGB"]))

    def true_4d(self):
        return self.clean(np.stack([self.image] * 2, axis=-1))

    def unstated_metres(self):
        return self.clean(affine=self.affine * [[1e-3], [1e-3], [1e-3], [1]])

    def truncated_image(self):
        return self._truncated("image")

    def truncated_label(self):
        return self._truncated("label")

    def empty_label(self):
        return self.clean(label=0 * self.label)

    def swapped(self):
        return self.clean(self.label, self.image)

    def absent_value(self):
        return self.clean(value=7)

    def label_elsewhere(self):
        return self.clean(label_affine=self.affine + np.eye(4, k=3) * 900)

    def two_components(self):
        row = self.two_components_and_a_seed()
        return {key: row[key] for key in ("id", "image", "label")}

    def ras_seed(self):
        row = self.far_origin()
        return row | {name: -row[name] for name in ("seed_x", "seed_y")}

    def constant_image(self):
        return self.clean(np.full_like(self.image, 40))

    def one_slice(self):
        at = self.centre[2]
        slices = (voxels[:, :, at : at + 1] for voxels in (self.image, self.label))
        return self.clean(*slices, self.affine @ nibabel.affines.from_matvec(np.eye(3), [0, 0, at]))

    def one_voxel_label(self):
        label = 0 * self.label
        label[tuple(self.centre)] = 1
        return self.clean(label=label)

    def _truncated(self, part):
        row = self.clean()
        row[part].write_bytes(row[part].read_bytes()[:5000])
        return row

    def _resampled(self, affine):
        matrix = np.linalg.inv(self.affine) @ affine
        image, label = (
            ndimage.affine_transform(voxels, matrix, output=float, order=1, mode="nearest")
            for voxels in (self.image, self.label)
        )
        return image.astype("int16"), (label > 0.5).astype("uint8")

    def _dicom(self, voxels, affine, stretch=0.0, **fields):
        def position(k):
            at = affine @ [0, 0, k + stretch * k**2, 1]
            return {"ImagePositionPatient": at[:3].round(3).tolist()}

        return save_dicom(
            self.folder / self.name,
            (voxels + 1024).astype("uint16"),
            each=position,
            PixelSpacing=[affine[1, 1], affine[0, 0]],
            RescaleIntercept=-1024,
            RescaleSlope=1,
            **fields,
        )


def saved(case, folder, way="clean", name=None):
    return getattr(Saver(case, folder, name or way), way)()
