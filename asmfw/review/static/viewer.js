// The three planes, linked by one cursor and one grey window.
const viewer = {
  case: null,
  cursor: [0, 0, 0],
  window: [0, 1],
  overlay: "outline",
  structures: [],
  structure: null,
  onDraw() {},

  toWorld: (place) => transformed(viewer.case.affine, place),
  toIndex: (point) => transformed(viewer.case.inverse, point),

  open(opened) {
    this.case = opened;
    const preset = opened.windows[byId("window").value] ? byId("window").value : "Automatic";
    byId("window").replaceChildren(...Object.keys(opened.windows).map((it) => element("option", {}, it)));
    const corners = opened.rows.flatMap((it) => it.box ?? []).map(this.toIndex);
    this.planes.forEach((plane, n) => {
      plane.reset(opened.planes[n], opened.shape);
      if (corners.length) plane.fit(corners);
    });
    this.usePreset(preset);
    const centre = this.row.centre ?? opened.rows.find((it) => it.centre)?.centre;
    return this.moveTo(centre ? this.toIndex(centre) : opened.shape.map((it) => it >> 1));
  },

  get row() {
    return this.case.rows[this.structures.indexOf(this.structure)];
  },

  moveTo(place) {
    this.cursor = place.map((it, axis) => clamp(Math.round(it), 0, this.case.shape[axis] - 1));
    this.planes.forEach((it) => it.reveal(this.cursor));
    return this.update();
  },

  /** Through the slices of one plane, which itself stays where it was panned to. */
  step(plane, count) {
    const index = clamp(plane.index + count, 0, plane.count - 1);
    this.cursor = Object.assign([...this.cursor], { [plane.axis]: index });
    return this.update();
  },

  async update() {
    await Promise.all(this.planes.map((it) => it.update()));
    const { shown, across, down, columns } = this.active;
    if (!this.case || !shown) return;
    const grey = shown.grey[this.cursor[down] * columns + this.cursor[across]];
    const place = this.toWorld(this.cursor).map((it) => it.toFixed(1)).join(", ");
    byId("readout").textContent = `Grey ${rounded(grey)} at ${place} mm (LPS)`;
  },

  draw() {
    for (const plane of this.planes) plane.draw();
  },

  setWindow(level, width) {
    if (!(Number.isFinite(level) && width > 0)) return;
    this.window = [level, width];
    [byId("level").value, byId("width").value] = this.window.map(rounded);
    this.draw();
  },

  usePreset(name) {
    byId("window").value = name;
    this.setWindow(...this.case.windows[name]);
  },

  enlarge(plane) {
    this.active = plane;
    for (const it of this.planes) it.canvas.classList.toggle("large", it === plane);
  },
};

const rounded = (value) => Number(value.toPrecision(4));
const transformed = (matrix, [x, y, z]) => matrix.slice(0, 3).map(([a, b, c, d]) => a * x + b * y + c * z + d);

viewer.planes = [...byId("planes").querySelectorAll("canvas")].map((canvas, n) => new Plane(canvas, n, viewer));
viewer.enlarge(viewer.planes[0]);

for (const plane of viewer.planes) {
  let turned = 0;
  plane.canvas.onpointerenter = plane.canvas.onfocus = () => {
    viewer.active = plane;
    viewer.draw();
  };
  plane.canvas.oncontextmenu = (event) => event.preventDefault();
  plane.canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (!viewer.case) return;
    // A wheel sends one large turn for each notch, and a touchpad many small ones.
    const turn = clamp(event.deltaY * (event.deltaMode ? 40 : 1), -40, 40);
    if (event.ctrlKey || event.metaKey) return plane.zoom(Math.exp(-turn / 200), plane.placeOf(event));
    turned += turn;
    if (Math.abs(turned) < 40) return;
    viewer.step(plane, -Math.sign(turned));
    turned = 0;
  }, { passive: false });
}

byId("window").onchange = ({ target }) => viewer.case && viewer.usePreset(target.value);
byId("level").onchange = byId("width").onchange = () =>
  viewer.setWindow(byId("level").valueAsNumber, byId("width").valueAsNumber);
byId("overlay").onchange = () => {
  viewer.overlay = byId("overlay").value;
  viewer.draw();
};
