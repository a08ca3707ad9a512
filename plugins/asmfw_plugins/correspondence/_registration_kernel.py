"""The gradient of the distance between a reference and a warped template."""

import numpy as np

from asmfw import Array, compiled, kernel


@kernel
def forces(u: Array, r: Array, t: Array, kappa_r: Array, kappa_t: Array, beta: float) -> Array:
    """Of (1 - beta) (T - R)² / 2 + beta w (kappa_T - kappa_R)² / 2 at x + u: (10) to (13).

    `u` (3, ...) is in voxels. The weight w confines curvature to a band round R's surface.
    """
    force = np.zeros(u.shape, np.float32)
    nx, ny, nz = r.shape
    for i in range(nx):
        for j in range(ny):
            for k in range(nz):
                x, a = _cell(i, u[0, i, j, k], nx)
                y, b = _cell(j, u[1, i, j, k], ny)
                z, c = _cell(k, u[2, i, j, k], nz)
                here = r[i, j, k]
                # Nothing pulls where both images are flat and agree, as they mostly do.
                if abs(t[x, y, z] - here) + abs(t[x + 1, y + 1, z + 1] - here) < 0.004:
                    continue
                value, dx, dy, dz = _value_and_slope(t, x, y, z, a, b, c)
                error = np.float32(1 - beta) * (value - here)
                fx, fy, fz = error * dx, error * dy, error * dz
                band = np.float32(4 * beta) * here * (np.float32(1) - here)
                if band > 0.01:
                    value, dx, dy, dz = _value_and_slope(kappa_t, x, y, z, a, b, c)
                    error = band * (value - kappa_r[i, j, k])
                    fx, fy, fz = fx + error * dx, fy + error * dy, fz + error * dz
                force[0, i, j, k], force[1, i, j, k], force[2, i, j, k] = fx, fy, fz
    return force


@compiled
def _cell(index: int, shift: np.float32, size: int) -> tuple[np.uint32, np.float32]:
    position = np.float32(index) + shift
    position = position if position > 0 else np.float32(0)
    position = min(position, np.float32(size - 1.001))
    cell = np.uint32(position)
    return cell, position - np.float32(cell)


@compiled
def _value_and_slope(
    image: Array,
    x: np.uint32,
    y: np.uint32,
    z: np.uint32,
    a: np.float32,
    b: np.float32,
    c: np.float32,
) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    one = np.uint32(1)
    d00 = image[x, y, z + one] - image[x, y, z]
    d01 = image[x, y + one, z + one] - image[x, y + one, z]
    d10 = image[x + one, y, z + one] - image[x + one, y, z]
    d11 = image[x + one, y + one, z + one] - image[x + one, y + one, z]
    v00, v01 = image[x, y, z] + c * d00, image[x, y + one, z] + c * d01
    v10, v11 = image[x + one, y, z] + c * d10, image[x + one, y + one, z] + c * d11
    v0, v1 = v00 + b * (v01 - v00), v10 + b * (v11 - v10)
    d0, d1 = d00 + b * (d01 - d00), d10 + b * (d11 - d10)
    dy = v01 - v00 + a * (v11 - v10 - v01 + v00)
    return v0 + a * (v1 - v0), v1 - v0, dy, d0 + a * (d1 - d0)
