"""Other libraries' registrations, each set up as its own documentation advises.

Each takes a fixed and a moving mask, and returns the warped mask and its own seconds.
"""

import os
import tempfile
from functools import partial

import numpy as np
import SimpleITK as sitk

from benchmarks.harness import timed

os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"


def to_sitk(volume):
    image = sitk.GetImageFromArray(np.asarray(volume.array, dtype=np.float32).T)
    image.SetOrigin(volume.origin.tolist())
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection(volume.direction.ravel().tolist())
    return image


def demons(fixed, moving, *, iterations, sigma):
    """The multi-scale fast symmetric forces demons of SimpleITK's registration notebook."""

    def level(image, shrink):
        if shrink == 1:
            return image
        return sitk.Shrink(
            sitk.SmoothingRecursiveGaussian(image, shrink * min(image.GetSpacing())), [shrink] * 3
        )

    def work():
        by_moments = sitk.CenteredTransformInitializerFilter.MOMENTS
        start = sitk.CenteredTransformInitializer(
            fixed, moving, sitk.Euler3DTransform(), by_moments
        )
        centred = sitk.Resample(moving, fixed, start)
        method = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        method.SetNumberOfIterations(iterations)
        method.SetStandardDeviations(sigma)
        field = sitk.Image(fixed.GetSize(), sitk.sitkVectorFloat64)
        field.CopyInformation(fixed)
        for shrink in (4, 2, 1):
            target = level(fixed, shrink)
            field = method.Execute(target, level(centred, shrink), sitk.Resample(field, target))
        whole = sitk.CompositeTransform([start, sitk.DisplacementFieldTransform(field)])
        return sitk.GetArrayFromImage(sitk.Resample(moving, fixed, whole)).T >= 0.5

    return timed(work)


def syn(fixed, moving):
    """ANTs' default, affine and then SyN, with mean squares: masks share their grey values."""
    import ants

    a, b = (
        ants.from_numpy(
            sitk.GetArrayFromImage(it).T,
            it.GetOrigin(),
            it.GetSpacing(),
            np.reshape(it.GetDirection(), (3, 3)),
        )
        for it in (fixed, moving)
    )
    with tempfile.TemporaryDirectory() as folder:
        metrics = {"aff_metric": "meansquares", "syn_metric": "meansquares"}
        result, seconds = timed(ants.registration, a, b, "SyN", outprefix=f"{folder}/", **metrics)
    return result["warpedmovout"].numpy() >= 0.5, seconds


def elastix(fixed, moving):
    """The default affine and B-spline parameter maps, with mean squares."""
    import itk

    def converted(image):
        result = itk.image_from_array(sitk.GetArrayFromImage(image))
        result.SetOrigin(image.GetOrigin())
        result.SetSpacing(image.GetSpacing())
        result.SetDirection(itk.matrix_from_array(np.reshape(image.GetDirection(), (3, 3))))
        return result

    parameters = itk.ParameterObject.New()
    for kind in ("affine", "bspline"):
        settings = parameters.GetDefaultParameterMap(kind)
        settings["Metric"] = ["AdvancedMeanSquares", *settings["Metric"][1:]]
        settings["AutomaticTransformInitialization"] = ["true"]
        settings["AutomaticTransformInitializationMethod"] = ["CenterOfGravity"]
        parameters.AddParameterMap(settings)
    method = itk.ElastixRegistrationMethod.New(
        converted(fixed), converted(moving), parameter_object=parameters
    )
    method.SetNumberOfThreads(1)
    _, seconds = timed(method.Update)
    return itk.array_from_image(method.GetOutput()).T >= 0.5, seconds


REGISTRATIONS = {
    "SimpleITK demons, the notebook's settings": partial(demons, iterations=20, sigma=2.0),
    "SimpleITK demons, tuned for masks": partial(demons, iterations=40, sigma=0.8),
    "ANTs SyN": syn,
    "elastix B-spline": elastix,
}
