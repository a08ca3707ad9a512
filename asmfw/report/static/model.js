"use strict";

// The model's own scenes: the shape under its sliders, and the leading modes.
const Model = (() => {
  const data = JSON.parse(byId("scene-data").textContent);
  const buffer = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;
  const unpack = ({ step, data }) => Float32Array.from(new Int16Array(buffer(data)), (it) => it * step);
  const largest = (values) => values.reduce((most, it) => Math.max(most, Math.abs(it)), 0);
  const SIGNED = palette("#2166ac", "#79b4d8", "#f3efe9", "#ee9272", "#b2182b");
  const RISING = palette("#fbf6d9", "#a1dab4", "#41b6c4", "#2c7fb8", "#253494");
  const LIMIT = 3;

  const { axes } = data;
  const faces = new Uint32Array(buffer(data.faces));
  const [mean, variation] = [data.mean, data.variation].map(unpack);
  const normals = vertexNormals(mean, faces);
  const unpacked = [];
  const mode = (n) => (unpacked[n] ??= unpack(data.modes[n]));
  const leading = data.modes.slice(0, 3).map((_, n) => n);

  function instance(scores) {
    const points = mean.slice();
    scores.forEach((score, n) => score && mode(n).forEach((value, i) => (points[i] += score * value)));
    return points;
  }

  function outward(points, from = mean, across = normals) {
    const along = (i) => (points[i] - from[i]) * across[i];
    return variation.map((_, v) => along(3 * v) + along(3 * v + 1) + along(3 * v + 2));
  }

  /** A colour bar whose end is a round number, and the function that paints values by it. */
  function colourBar(label, most, signed) {
    const power = 10 ** Math.floor(Math.log10(most || 1));
    const high = power * [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((it) => it * power >= 0.999 * most);
    const [low, colours] = signed ? [-high, SIGNED] : [0, RISING];
    const paint = (values) => ({
      palette: colours,
      tones: values.map((it) => (it - low) / (high - low)),
      columns: { [label]: values },
    });
    return { label, low, high, palette: colours, paint };
  }

  /** How far the shapes reach from the upright axis, and along it. */
  function reachOf(shapes, room) {
    const each = (measure) => Math.max(...shapes.map((it) => largest(variation.map((_, v) => measure(it, 3 * v)))));
    return [room * each((it, i) => Math.hypot(it[i], it[i + 1])), room * each((it, i) => it[i + 2])];
  }

  const extremes = leading.flatMap((n) =>
    [-2, 2].map((score) => ({
      points: instance(leading.map((other) => (other === n ? score : 0))),
      caption: `Mode ${n + 1}, ${score < 0 ? "−" : "+"}2 SD`,
    })),
  );
  const shapes = [mean, ...extremes.map((it) => it.points)];
  const change = colourBar("Outward from the mean (mm)", Math.max(...shapes.map((it) => largest(outward(it)))), true);
  const spread = colourBar("Standard deviation (mm)", largest(variation), false);
  // A shape that runs from front to back, like a hippocampus, is first shown from the side.
  const [wide, deep] = [0, 1].map((axis) => largest(variation.map((_, v) => mean[3 * v + axis])));
  const home = turned(turned(Scene.FRONT, 2, 0, deep > 1.25 * wide ? -1.3 : -0.35), 1, 2, 0.2);

  const sliders = data.shares.map((share, n) => {
    const input = element("input", { type: "range", min: -LIMIT, max: LIMIT, step: 0.1, ariaLabel: `Mode ${n + 1}` });
    const output = element("output");
    const cells = [`${n + 1}`, `${(100 * share).toFixed(1)}%`].map((text) => element("span", {}, text));
    byId("sliders").append(element("label", { className: "mode" }, ...cells, input, output));
    return { input, output };
  });

  const radius = Math.max(...reachOf(shapes, 1.15));
  const viewer = new Scene(byId("shape"), {
    axes,
    home,
    reach: [radius, radius],
    compose() {
      const points = instance(sliders.map(({ input }) => input.valueAsNumber));
      const paint = byId("paint").value;
      const [bar, values] = { change: [change, outward(points)], variation: [spread, variation] }[paint] ?? [];
      return { panels: [{ points, faces, palette: SIGNED, wires: paint === "mesh", ...bar?.paint(values) }], bar };
    },
  });

  function setScores(score) {
    for (const { input, output } of sliders) {
      input.value = score(input);
      output.value = input.valueAsNumber.toFixed(1).replace("-", "−");
    }
    viewer.changed();
  }

  const gaussian = () => Math.sqrt(-2 * Math.log(1 - Math.random())) * Math.cos(2 * Math.PI * Math.random());
  byId("sliders").oninput = () => setScores((input) => input.value);
  byId("paint").onchange = () => viewer.changed();
  byId("random").onclick = () => setScores(gaussian);
  for (const button of document.querySelectorAll("#reset, .reset")) {
    button.onclick = () => {
      setScores(() => 0);
      Scene.all.forEach((it) => it.reset());
      document.dispatchEvent(new Event("views-reset"));
    };
  }
  setScores(() => 0);

  if (byId("gallery")) {
    const panels = extremes.map((it) => ({ ...it, faces, ...change.paint(outward(it.points)) }));
    new Scene(byId("gallery"), { axes, home, reach: reachOf(shapes, 1.12), compose: () => ({ panels, bar: change }) });
  }

  const plain = { faces, palette: SIGNED };
  return { data, buffer, unpack, largest, mean, plain, home, instance, outward, colourBar, reachOf };
})();
