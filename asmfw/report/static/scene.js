"use strict";

/** 256 colours, evenly through the given ones. */
function palette(...stops) {
  const channel = (stop, i) => parseInt(stops[stop].substr(1 + 2 * i, 2), 16);
  return Float32Array.from({ length: 768 }, (_, at) => {
    const place = (Math.floor(at / 3) / 255) * (stops.length - 1);
    const stop = Math.min(Math.floor(place), stops.length - 2);
    return channel(stop, at % 3) * (1 + stop - place) + channel(stop + 1, at % 3) * (place - stop);
  });
}

/** The rotation, turned further by `angle` from the screen's axis `from` towards its axis `to`. */
function turned(rotation, from, to, angle) {
  const [cos, sin, result] = [Math.cos(angle), Math.sin(angle), [...rotation]];
  result[from] = rotation[from].map((value, i) => cos * value - sin * rotation[to][i]);
  result[to] = rotation[from].map((value, i) => sin * value + cos * rotation[to][i]);
  return result;
}

/**
 * A row of meshes on one canvas, which turn together.
 *
 * `compose(rotation)` gives the panels, each a mesh for `rasterise` with an optional `caption`
 * and `rotation`, and the colour bar if there is one. `reach` is the half width and half height
 * that must fit, in mm. A panel's `marks` are named points, and its `columns` the numbers that it
 * shows: arrays with a value for each vertex, by name.
 */
class Scene {
  static FRONT = [[1, 0, 0], [0, 0, 1], [0, -1, 0]];
  static all = [];
  static FONT = "Helvetica, Arial, sans-serif";

  constructor(canvas, { axes, reach, compose, home = Scene.FRONT }) {
    Object.assign(this, { canvas, axes, reach, compose, home, rotation: home, zoom: 1, shift: [0, 0] });
    Scene.all.push(this);
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.held = event;
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const [across, down] = [event.clientX - this.held.clientX, event.clientY - this.held.clientY];
      if (event.shiftKey) this.slide(across, down);
      else this.turn(across / 120, down / 120);
      this.held = event;
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
      if (!step) return;
      event.preventDefault();
      if (event.shiftKey) this.slide(...step.map((it) => 30 * it));
      else this.turn(...step.map((it) => (it * Math.PI) / 12));
    };
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom = Math.min(Math.max(this.zoom * Math.exp(-event.deltaY / 400), 0.3), 8);
      this.changed();
    };
    canvas.ondblclick = () => this.reset();
    document.querySelector(`[data-saves=${canvas.id}]`).onclick = () => {
      const large = element("canvas");
      this.draw(large, 3000 / canvas.clientWidth);
      download(canvas.id, "png", large.toDataURL());
    };
    document.querySelector(`[data-numbers=${canvas.id}]`).onclick = () => downloadTable(canvas.id, this.numbers());
    new ResizeObserver(() => this.show()).observe(canvas);
  }

  reset() {
    Object.assign(this, { rotation: this.home, zoom: 1, shift: [0, 0] }).changed();
  }

  /** A header, and a row for each vertex and named point. Views of one mesh count once. */
  numbers() {
    const { panels } = this.compose(this.rotation);
    const names = Object.keys(panels.at(-1).columns ?? {});
    const rows = panels.slice(0, panels[0].rotation ? 1 : undefined).flatMap((panel) => {
      const { points, columns, marks = [] } = panel;
      const title = panel.rotation ? "mean" : (panel.caption ?? "shape");
      const row = (_, v) => [title, v, ...points.subarray(3 * v, 3 * v + 3), ...names.map((it) => columns?.[it][v])];
      const named = marks.map(({ name, point }) => [title, name, ...point, ...names.map(() => null)]);
      return [...Array.from({ length: points.length / 3 }, row), ...named];
    });
    return [["shape", "landmark", "x", "y", "z", ...names], ...rows];
  }

  slide(across, down) {
    this.shift = [this.shift[0] + across / this.scale, this.shift[1] - down / this.scale];
    this.changed();
  }

  turn(across, down) {
    this.rotation = turned(turned(this.rotation, 2, 0, across), 1, 2, down);
    this.changed();
  }

  changed() {
    cancelAnimationFrame(this.frame);
    clearTimeout(this.rest);
    this.canvas.ariaBusy = "true";
    this.frame = requestAnimationFrame(() => this.show());
  }

  /** Coarse while things move, and antialiased once they rest. */
  show() {
    clearTimeout(this.rest);
    this.canvas.ariaBusy = "true";
    this.draw(this.canvas, 1);
    this.rest = setTimeout(() => {
      this.draw(this.canvas, 2);
      this.canvas.ariaBusy = "false";
    }, 120);
  }

  /** `density` is in pixels for each CSS pixel. */
  draw(target, density) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!width || !height) return;
    Object.assign(target, { width: Math.round(density * width), height: Math.round(density * height) });
    // Kept in main memory, where the pixels are made.
    const context = target.getContext("2d", { willReadFrequently: true });
    const { panels, bar } = this.compose(this.rotation);
    const top = panels[0].caption ? 22 : 0;
    const [across, down] = [width / panels.length, Math.max(height - top - (top ? 52 : 0), 1)];
    const zoom = (this.zoom * Math.min(across / this.reach[0], down / this.reach[1])) / 2;
    this.scale = zoom;
    context.fillStyle = "#fff";
    context.fillRect(0, 0, target.width, target.height);
    panels.forEach((panel, n) => {
      const size = [across, down].map((it) => Math.ceil(density * it));
      const rotation = panel.rotation ?? this.rotation;
      const image = rasterise(panel, rotation, this.shift, density * zoom, ...size, 0.9 * density);
      context.putImageData(image, density * n * across, density * top);
      context.setTransform(density, 0, 0, density, density * n * across, density * top);
      this.drawMarks(context, panel.marks ?? [], rotation, image, density);
    });
    context.setTransform(density, 0, 0, density, 0, 0);
    Object.assign(context, { font: `13px ${Scene.FONT}`, textAlign: "center", textBaseline: "middle" });
    context.fillStyle = context.strokeStyle = "#22272e";
    panels.forEach(({ caption }, n) => context.fillText(caption ?? "", (n + 0.5) * across, 11, across - 8));
    context.font = `12px ${Scene.FONT}`;
    if (!panels[0].rotation) this.drawAxes(context, 38, height - 36);
    this.drawScale(context, panels[0].rotation ? 16 : 88, height - 14, zoom);
    if (bar) this.drawBar(context, width - 24, height - 30, Math.min(200, width / 3), bar);
  }

  /** Numbered discs. Those that the surface hides are small and pale. */
  drawMarks(context, marks, rotation, { width, height, depths }, density) {
    Object.assign(context, { font: `bold 10px ${Scene.FONT}`, textAlign: "center", textBaseline: "middle" });
    const placed = marks.map(({ point }, n) => [...rotated(point, rotation), n + 1]).sort((a, b) => a[2] - b[2]);
    for (const [right, up, near, number] of placed) {
      const x = width / 2 + density * this.scale * (right + this.shift[0]);
      const y = height / 2 - density * this.scale * (up + this.shift[1]);
      if (x < 0 || y < 0 || x >= width || y >= height) continue;
      const hidden = depths[Math.floor(y) * width + Math.floor(x)] > near + 0.02 * Math.max(...this.reach);
      context.fillStyle = hidden ? "#22272e44" : "#22272e";
      context.beginPath();
      context.arc(x / density, y / density, hidden ? 2.5 : 7, 0, 2 * Math.PI);
      context.fill();
      context.fillStyle = "#fff";
      if (!hidden) context.fillText(number, x / density, y / density + 0.5);
    }
  }

  drawAxes(context, x, y) {
    const [right, up] = this.rotation;
    context.beginPath();
    [...this.axes].forEach((letter, i) => {
      context.moveTo(x, y);
      context.lineTo(x + 20 * right[i], y - 20 * up[i]);
      if (Math.hypot(right[i], up[i]) > 0.5) context.fillText(letter, x + 28 * right[i], y - 28 * up[i]);
    });
    context.stroke();
  }

  drawScale(context, x, y, zoom) {
    const power = 10 ** Math.floor(Math.log10(100 / zoom));
    const length = [5, 2, 1].map((it) => it * power).find((it) => it * zoom <= 100) ?? power;
    context.fillRect(x, y, length * zoom, 2);
    context.fillText(`${+length.toPrecision(1)} mm`, x + (length * zoom) / 2, y - 9);
  }

  drawBar(context, right, y, width, { label, low, high, palette: colours }) {
    [low, (low + high) / 2, high].forEach((value, n) => {
      const text = String(+value.toPrecision(3)).replace("-", "−");
      context.fillText(text, right - width + (n * width) / 2, y + 19);
    });
    context.textAlign = "right";
    context.fillText(label, right, y - 10, 2 * width);
    const gradient = context.createLinearGradient(right - width, 0, right, 0);
    for (let n = 0; n < 256; n += 15) gradient.addColorStop(n / 255, `rgb(${colours.subarray(3 * n, 3 * n + 3)})`);
    context.fillStyle = gradient;
    context.fillRect(right - width, y, width, 10);
  }
}
