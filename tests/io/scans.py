"""Scans written by other libraries, for our readers to be checked against."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import uid
from scipy.spatial.transform import Rotation

OBLIQUE = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
SPACING = (0.7, 1.1, 2.5)
ORIGIN = (-120.3, 48.7, 913.1)
RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def noise(shape=(9, 11, 7), dtype="int16"):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def affine(direction=OBLIQUE):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = direction * SPACING, ORIGIN
    return matrix


def simple_image(voxels, direction=OBLIQUE):
    image = sitk.GetImageFromArray(voxels.T)
    image.SetSpacing(SPACING)
    image.SetOrigin(ORIGIN)
    image.SetDirection(direction.ravel().tolist())
    return image


def save(path, voxels, *, compress=False, direction=OBLIQUE):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(simple_image(voxels, direction), path, compress)
    return path


def dicom_image(pixels, **fields):
    """`pixels` is (rows, columns), or (frames, rows, columns)."""
    image = pydicom.Dataset()
    image.SOPClassUID = uid.CTImageStorage
    image.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16)
    image.update(
        {"Modality": "CT", "PatientName": "Phantom^Water", "PatientID": "QA-1234"}
        | {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.1"}
        | fields
    )
    return image


def save_dicom(folder, voxels, *, step=(0, 0, 2.5), compress=False, each=None, **fields):
    """One file a slice, named against their order. `each` gives the fields of slice k."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for k in range(voxels.shape[2]):
        placed = {
            "ImagePositionPatient": np.round(np.add(ORIGIN, np.multiply(step, k)), 3).tolist(),
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [SPACING[1], SPACING[0]],
            "InstanceNumber": 100 - k,
        }
        image = dicom_image(voxels[:, :, k].T, **(placed | fields | (each(k) if each else {})))
        if compress:
            image.compress(uid.RLELossless)
        paths.append(folder / f"{image.SeriesInstanceUID}-{100 - k}")
        image.save_as(paths[-1], enforce_file_format=True)
    return paths


def item(**fields):
    holder = pydicom.Dataset()
    holder.update(fields)
    return holder


def save_enhanced(path, voxels, *, own_rescale=False):
    """One file, with its frames against their order."""

    def rescale(k):
        numbers = item(RescaleSlope=1 + k / 2, RescaleIntercept=10 * k - 1024)
        return {"PixelValueTransformationSequence": [numbers]}

    def frame(k):
        place = item(ImagePositionPatient=np.add(ORIGIN, [0, 0, 2.5 * k]).tolist())
        return item(PlanePositionSequence=[place], **(rescale(k) if own_rescale else {}))

    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[1.1, 0.7])],
        **({} if own_rescale else rescale(0)),
    )
    dicom_image(
        voxels.T[::-1],
        SOPClassUID=uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[frame(k) for k in reversed(range(voxels.shape[2]))],
    ).save_as(path, enforce_file_format=True)
    return path
