"use strict";

// Triangles are drawn here, pixel by pixel with a depth buffer, so that no GPU is needed.

/** Unit normals at the vertices. Points and normals are flat arrays of x, y, z. */
function vertexNormals(points, faces) {
  const normals = new Float32Array(points.length);
  for (let f = 0; f < faces.length; f += 3) {
    const a = 3 * faces[f], b = 3 * faces[f + 1], c = 3 * faces[f + 2];
    for (let i = 0; i < 3; i++) {
      const j = (i + 1) % 3, k = (i + 2) % 3;
      const area =
        (points[b + j] - points[a + j]) * (points[c + k] - points[a + k]) -
        (points[b + k] - points[a + k]) * (points[c + j] - points[a + j]);
      normals[a + i] += area;
      normals[b + i] += area;
      normals[c + i] += area;
    }
  }
  for (let v = 0; v < normals.length; v += 3) {
    const length = Math.hypot(normals[v], normals[v + 1], normals[v + 2]) || 1;
    for (let i = 0; i < 3; i++) normals[v + i] /= length;
  }
  return normals;
}

/** `rotation` has the rows right, up and towards the reader. */
function rotated(vectors, [right, up, near]) {
  const turned = new Float32Array(vectors.length);
  for (let v = 0; v < vectors.length; v += 3) {
    const x = vectors[v], y = vectors[v + 1], z = vectors[v + 2];
    turned[v] = right[0] * x + right[1] * y + right[2] * z;
    turned[v + 1] = up[0] * x + up[1] * y + up[2] * z;
    turned[v + 2] = near[0] * x + near[1] * y + near[2] * z;
  }
  return turned;
}

/**
 * An ImageData of the mesh, white behind it, in a parallel projection of `zoom` pixels a mm.
 *
 * `tones` (0 to 1 at each vertex) picks from `palette` (256 times r, g, b). A line of `pen`
 * pixels is drawn where `level` passes through zero, and along every edge if `wires` is set.
 * The origin lies `shift` mm right of and above the middle. The image also has each pixel's `depths`.
 */
function rasterise({ points, faces, tones, palette, level, wires }, rotation, shift, zoom, width, height, pen) {
  const image = new ImageData(width, height);
  const pixels = image.data.fill(255);
  const depths = new Float32Array(width * height).fill(-Infinity);
  const p = rotated(points, rotation);
  for (let v = 0; v < p.length; v += 3) [p[v], p[v + 1]] = [p[v] + shift[0], p[v + 1] + shift[1]];
  const n = vertexNormals(p, faces);
  // Two passes, faces towards the reader first, so that hidden ones are never shaded.
  for (let turn = 0; turn < 2 * faces.length; turn += 3) {
    const f = turn % faces.length, side = turn < faces.length ? 1 : -1;
    const a = faces[f], b = faces[f + 1], c = faces[f + 2];
    const ax = width / 2 + zoom * p[3 * a], ay = height / 2 - zoom * p[3 * a + 1];
    const bx = width / 2 + zoom * p[3 * b], by = height / 2 - zoom * p[3 * b + 1];
    const cx = width / 2 + zoom * p[3 * c], cy = height / 2 - zoom * p[3 * c + 1];
    const area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay);
    if (side * area > -1e-9) continue;
    // The inside of a tube, or of any open mesh, is drawn too, but darker.
    const exposure = side > 0 ? 1 : 0.62;
    // How the weights u of b and v of c change from pixel to pixel.
    const ux = (cy - ay) / area, uy = (ax - cx) / area, vx = (ay - by) / area, vy = (bx - ax) / area;
    const db = level ? level[b] - level[a] : 0, dc = level ? level[c] - level[a] : 0;
    const crossed = level && Math.max(level[a], level[b], level[c]) > 0 && Math.min(level[a], level[b], level[c]) <= 0;
    const contour = crossed ? pen * Math.hypot(db * ux + dc * vx, db * uy + dc * vy) : 0;
    const wire = wires ? 0.35 * pen : 0;
    const uEdge = wire && wire * Math.hypot(ux, uy), vEdge = wire && wire * Math.hypot(vx, vy);
    const wEdge = wire && wire * Math.hypot(ux + vx, uy + vy);
    const left = Math.max(Math.ceil(Math.min(ax, bx, cx)), 0), right = Math.min(Math.max(ax, bx, cx), width - 1);
    const top = Math.max(Math.ceil(Math.min(ay, by, cy)), 0), bottom = Math.min(Math.max(ay, by, cy), height - 1);
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const u = (x - ax) * ux + (y - ay) * uy, v = (x - ax) * vx + (y - ay) * vy, w = 1 - u - v;
        if (u < -1e-6 || v < -1e-6 || w < -1e-6) continue;
        const at = y * width + x, depth = w * p[3 * a + 2] + u * p[3 * b + 2] + v * p[3 * c + 2];
        if (depth <= depths[at]) continue;
        depths[at] = depth;
        const nx = w * n[3 * a] + u * n[3 * b] + v * n[3 * c];
        const ny = w * n[3 * a + 1] + u * n[3 * b + 1] + v * n[3 * c + 1];
        const nz = w * n[3 * a + 2] + u * n[3 * b + 2] + v * n[3 * c + 2];
        const unit = side / (Math.sqrt(nx * nx + ny * ny + nz * nz) || 1);
        // A lamp at the upper left, and a weaker one at the eye.
        const lamp = Math.max((-0.45 * nx + 0.55 * ny + 0.7 * nz) * unit, 0);
        let light = exposure * (0.42 + 0.3 * lamp + 0.3 * Math.max(nz * unit, 0));
        let gloss = Math.max((-0.244 * nx + 0.298 * ny + 0.922 * nz) * unit, 0);
        for (let i = 0; i < 5; i++) gloss *= gloss;
        if (wires && (u < uEdge || v < vEdge || w < wEdge)) light *= 0.55;
        if (crossed && Math.abs(level[a] + u * db + v * dc) < contour) light = 0.1;
        const tone = tones ? w * tones[a] + u * tones[b] + v * tones[c] : 0.5;
        const colour = 3 * ((255 * Math.min(Math.max(tone, 0), 1) + 0.5) | 0);
        for (let i = 0; i < 3; i++) pixels[4 * at + i] = palette[colour + i] * light + 16 * gloss;
      }
    }
  }
  return Object.assign(image, { depths });
}
