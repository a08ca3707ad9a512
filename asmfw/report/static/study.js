"use strict";

// The scenes of a study: each term's maps and mean shapes, the named landmarks, and any one case.
(() => {
  const { data, buffer, unpack, largest, mean, plain, home, instance, outward, colourBar, reachOf } = Model;
  const { axes } = data;
  const named = data.named.map(({ name, weights }) => ({ name, weights: new Float32Array(buffer(weights)) }));

  const marksOn = (points) =>
    named.map(({ name, weights }) => ({
      name,
      point: [0, 1, 2].map((i) => weights.reduce((sum, weight, v) => sum + weight * (points[3 * v + i] ?? 0), 0)),
    }));

  const SIDES =
    axes === "LPS"
      ? [["right", "left"], ["front", "back"], ["feet", "head"]].map((pair) => pair.map((it) => `From the ${it}`))
      : [...axes].map((letter) => [`From −${letter}`, `From +${letter}`]);

  function fourViews(mesh, first) {
    return [0, 1, 2, 3].map((n) => {
      const rotation = turned(first, 2, 0, (-n * Math.PI) / 2);
      const near = rotation[2];
      const axis = near.findIndex((it) => Math.abs(it) === largest(near));
      return { ...mesh, rotation, caption: SIDES[axis][near[axis] > 0 ? 1 : 0] };
    });
  }

  function follow(scene, ...controls) {
    for (const control of controls) control?.addEventListener("input", () => scene.changed());
  }

  function showMaps(term, suffix, points) {
    const [pair, map] = ["pair", "map"].map((it) => byId(it + suffix));
    const compose = (rotation) => {
      const packed = term.effects[pair.selectedIndex][map.value];
      const [values, margins, level] = [packed.values, packed.margins, packed.level].map(unpack);
      const bar = colourBar(packed.label, largest(values), true);
      const mesh = { ...plain, points, level, ...bar.paint(values) };
      mesh.columns.low_95 = values.map((it, v) => it - margins[v]);
      mesh.columns.high_95 = values.map((it, v) => it + margins[v]);
      mesh.columns.p_corrected = level.map((it) => +(0.05001 / Math.exp(it)).toPrecision(3));
      return { panels: fourViews(mesh, rotation), bar };
    };
    follow(new Scene(byId(`effect${suffix}`), { axes, reach: reachOf([points], 1.08), compose }), pair, map);
  }

  function showMeans(term, suffix, points) {
    const [slider, times] = ["value", "times"].map((it) => byId(it + suffix));
    const [moves, [low, middle, high]] = [term.moves.map(unpack), term.range];
    const normals = vertexNormals(points, plain.faces);
    const moved = (move, factor) => points.map((it, i) => it + factor * move[i]);
    const at = (value) => ({ move: moves[0], factor: value - middle, title: `${term.name} = ${+value.toPrecision(4)}` });
    const groups = term.groups.map((title, n) => ({ move: moves[n], factor: 1, title }));
    const shown = () => (slider ? [low, slider.valueAsNumber, high].map(at) : groups);
    const change = ({ move, factor }) => outward(moved(move, factor), points, normals);
    const restore = () => {
      times.value = 1;
      if (slider) Object.assign(slider, { min: low, max: high, value: middle });
    };
    restore();
    document.addEventListener("views-reset", restore);
    const bar = colourBar("Outward from the mean of all (mm)", Math.max(...shown().map((it) => largest(change(it)))), true);
    const compose = () => {
      const panels = shown().map((it) => {
        const caption = it.title + (times.value > 1 ? `, exaggerated ${times.value} times` : "");
        return { ...plain, points: moved(it.move, it.factor * times.value), caption, ...bar.paint(change(it)) };
      });
      return { panels, bar };
    };
    const reach = reachOf(shown().map((it) => moved(it.move, it.factor)), 1.12);
    follow(new Scene(byId(`means${suffix}`), { axes, home, reach, compose }), slider, times);
  }

  function showCases() {
    const [choice, ownSide] = [byId("case-choice"), byId("own-side")];
    const find = (id) => Math.max(data.cases.findIndex((it) => it.id === id), 0);
    const reflected = (points) => points.map((it, i) => (i % 3 ? it : -it));
    const compose = () => {
      const { id, mirror, scores } = data.cases[choice.value];
      const points = instance(unpack(scores));
      const change = outward(points);
      const bar = colourBar("Outward from the mean (mm)", largest(change), true);
      const back = mirror && ownSide.checked;
      const mesh = (own) => {
        const placed = back ? { points: reflected(own), faces: plain.faces.slice().reverse() } : { points: own };
        return { ...plain, ...placed, marks: marksOn(placed.points) };
      };
      const panels = [
        { ...mesh(mean), caption: back ? "Mean, reflected to match" : "Mean" },
        { ...mesh(points), caption: id + (mirror && !back ? ", reflected to match" : ""), ...bar.paint(change) },
      ];
      scene.reach = reachOf([mean, points], 1.08);
      return { panels, bar };
    };
    choice.value = find(data.first);
    const scene = new Scene(byId("case"), { axes, home, compose });
    follow(scene, choice, ownSide);
    byId("training").addEventListener("click", ({ target }) => {
      const id = target.dataset.case ?? (target.matches("circle") ? target.textContent : null);
      if (id === null) return;
      choice.value = find(id);
      scene.changed();
      scene.canvas.scrollIntoView({ block: "nearest" });
    });
  }

  data.terms.forEach((term, n) => {
    for (const show of [showMaps, showMeans]) show(term, n ? `-${n + 1}` : "", unpack(data.tested));
  });
  if (byId("named")) {
    const mesh = { ...plain, points: mean, marks: marksOn(mean) };
    const compose = (rotation) => ({ panels: fourViews(mesh, rotation) });
    new Scene(byId("named"), { axes, reach: reachOf([mean], 1.08), compose });
  }
  if (byId("case")) showCases();
})();
