// One of the three views: its slice, its zoom and its drawing. Places are voxel indices.
class Plane {
  constructor(canvas, number, viewer) {
    Object.assign(this, { canvas, number, viewer, picture: document.createElement("canvas") });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** Takes a new case's hanging. */
  reset(hanging, shape) {
    Object.assign(this, hanging, { slices: new Map(), shown: null, painted: null });
    [this.columns, this.rows, this.count] = [this.across, this.down, this.axis].map((axis) => shape[axis]);
    this.millimetres = new DOMMatrix([...hanging.matrix, 0, 0]);
    this.canvas.setAttribute("aria-label", `${this.name} view`);
    this.fit();
  }

  get index() {
    return this.viewer.cursor[this.axis];
  }

  /** Shows these places with a margin round them, or else the whole slice. */
  fit(places) {
    const whole = [[-0.5, -0.5], [this.columns - 0.5, this.rows - 0.5], [-0.5, this.rows - 0.5], [this.columns - 0.5, -0.5]];
    const bounds = (points) => {
      const at = points.map(([x, y]) => this.millimetres.transformPoint({ x, y }));
      return ["x", "y"].map((it) => [Math.min(...at.map((p) => p[it])), Math.max(...at.map((p) => p[it]))]);
    };
    const all = bounds(whole);
    const own = places ? bounds(places.map((it) => [it[this.across], it[this.down]])) : all;
    const margin = places ? 0.4 * Math.max(...own.map(([low, high]) => high - low)) + 15 : 0;
    const box = own.map(([low, high], n) => [Math.max(low - margin, all[n][0]), Math.min(high + margin, all[n][1])]);
    this.middle = box.map(([low, high]) => (low + high) / 2);
    this.field = box.map(([low, high]) => high - low);
  }

  /** From a slice's pixels to the canvas's CSS pixels. */
  get view() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    return new DOMMatrix().translate(width / 2, height / 2).scale(this.scale)
      .translate(-this.middle[0], -this.middle[1]).multiply(this.millimetres);
  }

  /** CSS pixels in a millimetre. */
  get scale() {
    return Math.min(this.canvas.clientWidth / this.field[0], this.canvas.clientHeight / this.field[1]);
  }

  placeOf({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const { x, y } = this.view.inverse().transformPoint({ x: clientX - left, y: clientY - top });
    return Object.assign([...this.viewer.cursor], { [this.across]: x, [this.down]: y });
  }

  pixelOf(place) {
    return this.view.transformPoint({ x: place[this.across], y: place[this.down] });
  }

  zoom(factor, place) {
    if (this.field[0] / factor < 2 || this.field[0] / factor > 5000) return;
    const { x, y } = this.millimetres.transformPoint({ x: place[this.across], y: place[this.down] });
    this.middle = [x, y].map((it, n) => it + (this.middle[n] - it) / factor);
    this.field = this.field.map((it) => it / factor);
    this.draw();
  }

  pan(right, down) {
    this.middle = [right, down].map((it, n) => this.middle[n] - it / this.scale);
    this.draw();
  }

  /** Pans if a place is out of sight. */
  reveal(place) {
    const [{ x, y }, { clientWidth: width, clientHeight: height }] = [this.pixelOf(place), this.canvas];
    if (width && (x < 0 || y < 0 || x > width || y > height)) this.pan(width / 2 - x, height / 2 - y);
  }

  /** A slice's greys and labels. The most recent are kept, and an edit outdates only the labels. */
  fetch(index) {
    const { id, revision } = this.viewer.case;
    const slices = this.slices;
    const slice = slices.get(index) ?? { grey: ask("slice", { id, plane: this.number, index }) };
    if (slice.revision !== revision) {
      Object.assign(slice, { revision, labels: ask("slice", { id, plane: this.number, index, labels: true }) });
    }
    slices.delete(index);
    slices.set(index, slice);
    if (slices.size > 40) slices.delete(slices.keys().next().value);
    return Promise.all([slice.grey, slice.labels]).catch((error) => {
      slices.delete(index);
      throw error;
    });
  }

  /** Catches up with the cursor. One request at a time, so that fast scrolling skips slices. */
  update() {
    this.draw();
    return (this.updating ??= this.catchUp().finally(() => (this.updating = null)));
  }

  async catchUp() {
    let step = 0;
    const wanted = () => this.viewer.case && `${this.viewer.case.id} ${this.viewer.case.revision} ${this.index}`;
    while (wanted() && wanted() !== this.shown?.key) {
      const [key, index, slices] = [wanted(), this.index, this.slices];
      const [grey, labels] = await this.fetch(index);
      if (slices !== this.slices) continue;
      step = Math.sign(index - (this.shown?.index ?? index));
      this.shown = { key, index, grey, labels, paths: new Map() };
      this.draw();
    }
    const ahead = step && this.viewer.case && this.index + step;
    if (step && this.viewer.case && ahead >= 0 && ahead < this.count) this.fetch(ahead).catch(() => {});
  }

  paintGreys() {
    const [{ grey }, [level, width]] = [this.shown, this.viewer.window];
    if (this.painted?.grey === grey && this.painted.window === this.viewer.window) return;
    const image = new ImageData(this.columns, this.rows);
    const [pixels, low, gain] = [new Uint32Array(image.data.buffer), level - width / 2, 255 / width];
    for (let n = 0; n < grey.length; n++) {
      const value = (grey[n] - low) * gain;
      pixels[n] = 0xff000000 | (0x010101 * (value < 0 ? 0 : value > 255 ? 255 : value | 0));
    }
    Object.assign(this.picture, { width: this.columns, height: this.rows }).getContext("2d").putImageData(image, 0, 0);
    this.painted = { grey, window: this.viewer.window };
  }

  /** A structure's voxels on the slice, and the edges round them. */
  pathsOf({ name, values }) {
    const [{ labels, paths }, { columns }] = [this.shown, this];
    if (!paths.has(name)) {
      const [outline, area, own] = [new Path2D(), new Path2D(), new Set(values)];
      const edge = (x, y, right, down) => (outline.moveTo(x, y), outline.lineTo(x + right, y + down));
      for (let n = 0, first = 0; n < labels.length; n++) {
        if (!labels[n] || !own.has(labels[n])) continue;
        const column = n % columns;
        const [x, y] = [column - 0.5, (n - column) / columns - 0.5];
        if (!own.has(labels[n - columns])) edge(x, y, 1, 0);
        if (!own.has(labels[n + columns])) edge(x, y + 1, 1, 0);
        if (column === 0 || !own.has(labels[n - 1])) edge((first = x), y, 0, 1);
        if (column === columns - 1 || !own.has(labels[n + 1])) {
          edge(x + 1, y, 0, 1);
          area.rect(first, y, x + 1 - first, 1);
        }
      }
      paths.set(name, { outline, area });
    }
    return paths.get(name);
  }

  /** Whether a structure's outline passes within a few pixels of a place. */
  hasOutlineAt(structure, place) {
    const [pen, { x, y }, path] = [this.canvas.getContext("2d"), this.pixelOf(place), new Path2D()];
    path.addPath(this.pathsOf(structure).outline, this.view);
    pen.save();
    pen.resetTransform();
    Object.assign(pen, { lineWidth: 14, lineCap: "round" });
    const isNear = pen.isPointInStroke(path, x, y);
    pen.restore();
    return isNear;
  }

  draw() {
    const { canvas, viewer } = this;
    const [width, height, ratio] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
    if (!this.shown || !viewer.case || !width) return;
    const [pen, view] = [canvas.getContext("2d"), this.view];
    this.paintGreys();
    pen.setTransform(new DOMMatrix().scale(ratio).multiply(view));
    pen.drawImage(this.picture, -0.5, -0.5);
    pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    const placed = (path) => {
      const moved = new Path2D();
      moved.addPath(path, view);
      return moved;
    };
    const others = viewer.structures.filter((it) => it !== viewer.structure && it.drawable);
    for (const structure of viewer.overlay === "none" ? [] : [...others, viewer.structure]) {
      const { outline, area } = this.pathsOf(structure);
      Object.assign(pen, { strokeStyle: structure.colour, fillStyle: `${structure.colour}55`, lineCap: "square" });
      pen.lineWidth = structure === viewer.structure ? 1.75 : 1;
      if (viewer.overlay === "fill") pen.fill(placed(area));
      pen.stroke(placed(outline));
    }
    this.drawCrosshair(pen, width, height);
    viewer.onDraw(this, pen);
    this.drawLettering(pen, width, height);
    canvas.dataset.slice = this.shown.index;
  }

  drawCrosshair(pen, width, height) {
    const { x, y } = this.pixelOf(this.viewer.cursor);
    Object.assign(pen, { strokeStyle: "#56b4e970", lineWidth: 1 });
    pen.stroke(new Path2D(`M0 ${y}H${x - 12}M${x + 12} ${y}H${width}M${x} 0V${y - 12}M${x} ${y + 12}V${height}`));
  }

  drawLettering(pen, width, height) {
    Object.assign(pen, { font: "600 12px Helvetica, Arial, sans-serif", textBaseline: "middle", lineJoin: "round" });
    Object.assign(pen, { fillStyle: "#fff", strokeStyle: "#000", lineWidth: 3 });
    const write = (text, x, y, textAlign = "center") => {
      pen.textAlign = textAlign;
      pen.strokeText(text, x, y);
      pen.fillText(text, x, y);
    };
    const places = [[6, height / 2, "left"], [width - 6, height / 2, "right"], [width / 2, 12], [width / 2, height - 11]];
    this.sides.forEach((side, n) => write(side, ...places[n]));
    const length = [500, 200, 100, 50, 20, 10, 5, 2, 1].find((it) => it * this.scale < width / 4) ?? 0.5;
    pen.fillRect(width - 10 - length * this.scale, height - 9, length * this.scale, 2);
    write(`${length} mm`, width - 10, height - 19, "right");
    if (this === this.viewer.active) pen.fillStyle = "#8fd3ff";
    // From zero, as in the results' messages.
    write(`${this.name} ${this.shown.index}/${this.count - 1}`, 6, 12, "left");
  }
}
