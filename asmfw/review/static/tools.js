// What the pointer does on a plane. A finished stroke goes to `onEdit`.
const tools = {
  chosen: "look",
  /** The one being drawn. */
  stroke: null,
  /** Those that the server has not answered yet. */
  sent: new Set(),
  hover: null,
  onEdit: async () => {},
  /** Is given the structure whose outline was dragged, which need not be the selected one. */
  onGrab() {},

  get radius() {
    return clamp(byId("radius").valueAsNumber || 1, 0.1, 200);
  },

  choose(name) {
    Object.assign(this, { chosen: name, stroke: null });
    for (const button of byId("tools").children) {
      button.setAttribute("aria-pressed", button.dataset.tool === name);
      if (button.dataset.tool === name) tell(button.dataset.hint);
    }
    viewer.draw();
  },

  /** Begins a stroke, or goes on with a contour of the same slice. */
  press(plane, place, withShift) {
    const { stroke } = this;
    if (stroke?.plane === plane && stroke.index === plane.index) return stroke.places.push(place);
    const tool = (withShift && { contour: "cut", paint: "erase" }[this.chosen]) || this.chosen;
    this.stroke = { tool, plane, index: plane.index, places: [place], radius: this.radius };
  },

  drag(place) {
    const { tool, places, plane, index } = this.stroke;
    place[plane.axis] = index;
    if (tool === "click") places[1] = place;
    else if (tool !== "remove" && apart(plane, place, places.at(-1)) > 2) places.push(place);
  },

  /** A contour that was dragged in one go, or has come back to its start, is closed. */
  release(pointsBefore) {
    const { tool, places, plane } = this.stroke;
    const isShort = apart(plane, places[0], places.at(-1)) < (tool === "click" ? 4 : 9);
    if (tool === "click" && isShort) places.length = 1;
    if (tool === "click" && !isShort) {
      const among = [viewer.structure, ...viewer.structures].filter((it) => it.drawable);
      this.onGrab(among.find((it) => plane.hasOutlineAt(it, places[0])) ?? viewer.structure);
    }
    const isOpen = this.chosen === "contour" && !(places.length > 3 && (isShort || !pointsBefore));
    if (!isOpen) return this.finish();
    plane.draw();
  },

  async finish() {
    const { stroke } = this;
    if (!stroke) return;
    this.stroke = null;
    this.sent.add(stroke);
    const { tool, places, plane, radius } = stroke;
    try {
      await this.onEdit({ tool, points: places.map(viewer.toWorld), axis: plane.axis, radius, follow: byId("follow").checked });
    } finally {
      this.sent.delete(stroke);
      plane.draw();
    }
  },

  /** For the keyboard: a click at the crosshair. */
  useAtCursor(withShift) {
    if (this.chosen === "look") return;
    this.press(viewer.active, [...viewer.cursor], withShift);
    return this.chosen === "contour" ? viewer.draw() : this.finish();
  },
};

function apart(plane, one, other) {
  const [a, b] = [plane.pixelOf(one), plane.pixelOf(other)];
  return Math.hypot(a.x - b.x, a.y - b.y);
}

const isBrush = (tool) => tool === "paint" || tool === "erase";

viewer.onDraw = (plane, pen) => {
  const circle = ({ x, y }, radius) => {
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.stroke();
  };
  Object.assign(pen, { lineCap: "round", lineJoin: "round" });
  for (const { tool, places, radius, ...on } of [...tools.sent, tools.stroke].filter(Boolean)) {
    if (on.plane !== plane || on.index !== plane.index) continue;
    const pixels = places.map((it) => plane.pixelOf(it));
    pen.strokeStyle = tool === "paint" ? `${viewer.structure.colour}88` : tool === "erase" ? "#000a" : "#fff";
    pen.lineWidth = isBrush(tool) ? 2 * radius * plane.scale : 1.5;
    pen.stroke(new Path2D(`M${[pixels[0], ...pixels].map(({ x, y }) => `${x} ${y}`).join("L")}`));
    if (!isBrush(tool)) circle(pixels[0], 4);
  }
  if (isBrush(tools.chosen) && tools.hover?.plane === plane) {
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: 1 });
    circle(plane.pixelOf(tools.hover.place), tools.radius * plane.scale);
  }
};

/** What a drag that begins with this event does as it moves, and when it ends. */
function gesture(plane, first) {
  if (first.button === 1 || (first.button === 0 && (first.ctrlKey || first.metaKey))) {
    return { move: (event, right, down) => plane.pan(right, down) };
  }
  if (first.button === 2) {
    return {
      move(event, right, down) {
        const [level, width] = viewer.window;
        viewer.setWindow(level + (down * width) / 300, width * Math.exp(right / 200));
      },
    };
  }
  if (tools.chosen === "look" || first.altKey) {
    viewer.moveTo(plane.placeOf(first));
    return { move: (event) => viewer.moveTo(plane.placeOf(event)) };
  }
  tools.press(plane, plane.placeOf(first), first.shiftKey);
  const before = tools.stroke.places.length - 1;
  return {
    move: (event) => tools.stroke && tools.drag(plane.placeOf(event)),
    end: () => tools.stroke && tools.release(before),
  };
}

for (const plane of viewer.planes) {
  const { canvas } = plane;
  let [current, last] = [null, null];
  canvas.onpointerdown = (event) => {
    if (!viewer.case || !plane.shown || current) return;
    canvas.setPointerCapture(event.pointerId);
    [current, last] = [gesture(plane, event), event];
    plane.draw();
  };
  canvas.onpointermove = (event) => {
    if (!viewer.case) return;
    tools.hover = { plane, place: plane.placeOf(event) };
    current?.move(event, event.clientX - last.clientX, event.clientY - last.clientY);
    last = event;
    if (tools.stroke || isBrush(tools.chosen)) plane.draw();
  };
  canvas.onlostpointercapture = () => {
    current?.end?.();
    current = null;
  };
  canvas.onpointerleave = () => {
    tools.hover = null;
    plane.draw();
  };
  canvas.ondblclick = () => tools.chosen === "look" && viewer.enlarge(plane);
}

for (const button of byId("tools").children) button.onclick = () => tools.choose(button.dataset.tool);
tools.choose("look");
