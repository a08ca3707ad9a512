"""VMTK's centreline and sections of one mask. It runs under VMTK's own Python, without asmfw.

Usage: python vmtk_sections.py IN.npz OUT.npz. IN has `mask`, `affine` and the two `ends`.
"""

import sys
import time

import numpy as np
import vtk
from vmtk import vmtkscripts
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

TRIANGLES = 20_000


def script(name, **members):
    made = getattr(vmtkscripts, name)()
    vars(made).update(members, LogOn=0)
    made.Execute()
    return made


def surface_of(mask, affine):
    image = vtk.vtkImageData()
    image.SetDimensions(mask.shape)
    image.GetPointData().SetScalars(numpy_to_vtk(mask.ravel("F").astype(np.float32), deep=True))
    surface = script("vmtkMarchingCubes", Image=image, Level=0.5, Connectivity=1).Surface
    points = vtk_to_numpy(surface.GetPoints().GetData())
    points[:] = points @ affine[:3, :3].T + affine[:3, 3]
    surface = script("vmtkSurfaceSmoothing", Surface=surface, NumberOfIterations=30, PassBand=0.1)
    fewer = vtk.vtkQuadricDecimation()
    fewer.SetInputData(surface.Surface)
    fewer.SetTargetReduction(max(1 - TRIANGLES / surface.Surface.GetNumberOfCells(), 0))
    fewer.Update()
    return fewer.GetOutput()


def main(source, target):
    given = dict(np.load(source))
    start = time.process_time()
    surface = surface_of(given["mask"], given["affine"])
    meshed = time.process_time()
    first, last = given["ends"].tolist()
    line = script(
        "vmtkCenterlines",
        Surface=surface,
        SeedSelectorName="pointlist",
        SourcePoints=first,
        TargetPoints=last,
        Resampling=1,
        ResamplingStepLength=1.5,
    ).Centerlines
    line = script(
        "vmtkCenterlineSmoothing", Centerlines=line, NumberOfSmoothingIterations=200
    ).Centerlines
    sections = script(
        "vmtkCenterlineSections", Surface=surface, Centerlines=line
    ).CenterlineSections
    centres, chords = [], []
    for cell in range(sections.GetNumberOfCells()):
        points = vtk_to_numpy(sections.GetCell(cell).GetPoints().GetData())
        centres.append(points.mean(axis=0))
        chords.append(np.linalg.norm(points[:, None] - points, axis=2).max(initial=0))
    np.savez(
        target,
        seconds=[meshed - start, time.process_time() - meshed],
        centres=centres,
        chords=chords,
        widest=vtk_to_numpy(sections.GetCell(int(np.argmax(chords))).GetPoints().GetData()),
        areas=vtk_to_numpy(sections.GetCellData().GetArray("CenterlineSectionArea")),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
