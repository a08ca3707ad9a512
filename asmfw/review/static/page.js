// The open case, its decisions, the learning and the keys.
const COLOURS = ["#ffb020", "#38c8ff", "#ff6fae", "#5be37d", "#c59bff", "#fff06a", "#ff7a59", "#4fe0cf", "#9db4ff", "#d2a679"];
let opened = null;
let version = null;
let queue = Promise.resolve();
let waiting = 0;

/** One at a time, so that each edit rests on the one before. */
function inTurn(work) {
  const mark = (change) => byId("planes").setAttribute("aria-busy", (waiting += change) > 0);
  mark(1);
  return (queue = queue.then(work).catch((error) => tell(error.message, true)).finally(() => mark(-1)));
}

function showEmpty(text) {
  Object.assign(byId("empty"), { textContent: text, hidden: !text });
}

async function openCase({ id, structure }) {
  saveNote();
  worklist.mark(id);
  const slow = setTimeout(() => showEmpty(`Opening ${id}…`), 300);
  opened = await ask("case", { id }).finally(() => clearTimeout(slow));
  history.replaceState(null, "", `#${encodeURIComponent(id)}`);
  viewer.structure = viewer.structures.find((it) => it.name === structure) ?? viewer.structure;
  viewer.case = null;
  const isBlank = !opened.error && !opened.rows.some((it) => it.centre);
  tools.choose(isBlank ? "contour" : tools.chosen);
  if (isBlank) tell("Draw about six contours, in any planes. The surface between them is filled in.");
  showCase();
  if (!opened.error) await viewer.open(opened);
  showEmpty(opened.error ?? "");
  const next = worklist.beside(1);
  if (next) ask("case", { id: next.id }).catch(() => {});
}

const openInTurn = (row) => row && inTurn(() => openCase(row));
const ownRow = () => opened.rows[viewer.structures.indexOf(viewer.structure)];

function showCase() {
  byId("case").textContent = opened.id;
  const drawn = JSON.stringify([opened.id, opened.rows, viewer.structure.name]);
  if (showCase.drawn !== drawn) byId("structures").replaceChildren(...opened.rows.map(structureLine));
  showCase.drawn = drawn;
  const about = JSON.stringify([opened.id, viewer.structure.name]);
  if (document.activeElement !== byId("note") || showCase.about !== about) byId("note").value = ownRow().note;
  showCase.about = about;
  byId("note").placeholder = viewer.structure.name ? `Note on ${viewer.structure.name}` : "Note";
  byId("undo").disabled = !opened.can_undo;
  byId("redo").disabled = !opened.can_redo;
  byId("clear").disabled = !ownRow().centre;
  byId("jump").disabled = !(ownRow().centre || ownRow().look);
  byId("accept").disabled = Boolean(opened.error);
}

function structureLine(row, n) {
  const structure = viewer.structures[n];
  const options = ["undecided", "accepted", "rejected"].map((it) => element("option", { selected: it === row.decision }, it));
  const decision = element("select", { className: row.decision, ariaLabel: `Decision on ${row.structure || "the mask"}` }, ...options);
  decision.onchange = () => decide(decision.value, structure.name);
  const volume = row.volume_ml ? `${Number(row.volume_ml.toPrecision(3))} ml` : "empty";
  const line = element(
    "li",
    { ariaCurrent: structure === viewer.structure, onclick: ({ target }) => decision.contains(target) || select(structure) },
    element("div", { className: "row" }, element("b", {}, row.structure || "Mask"), badge(row.status)),
    element("div", { className: "row" }, volume, decision),
    element("small", {}, row.quality === null ? "" : `Predicted Dice ${row.quality.toFixed(2)}`),
    element("small", {}, row.reason),
  );
  line.style.setProperty("--pen", structure.colour);
  return line;
}

function select(structure) {
  saveNote();
  viewer.structure = structure;
  showCase();
  viewer.draw();
}

async function take(progress) {
  if (progress.id !== opened.id) return;
  Object.assign(opened, progress);
  showCase();
  if (viewer.case) await viewer.update();
}

/** A refusal may mean that the mask has changed elsewhere, so it is then fetched again. */
async function change(name, values) {
  try {
    await take(await send(name, { id: opened.id, revision: opened.revision, ...values }));
  } catch (error) {
    if (!opened.error) await take(await ask("progress", { id: opened.id }));
    throw error;
  }
}

function edit(values) {
  if (!viewer.case) return;
  const [{ id }, structure] = [opened, viewer.structure.name];
  return inTurn(async () => {
    if (opened.id !== id) return;
    await change("edit", { structure, ...values });
    tell("Saved.");
  });
}

/** On one structure, or on the whole case, after which the next is opened. */
function decide(decision, structure = null) {
  if (!opened) return;
  const { id } = opened;
  return inTurn(async () => {
    if (opened.id !== id) return; // A key that was pressed twice decides on no unseen case.
    await saveNote();
    const next = worklist.beside(1) ?? worklist.rows.find((it) => it.decision === "undecided" && it.id !== id);
    await change("decide", { decision, structure });
    await worklist.refresh();
    if (structure === null && decision !== "undecided" && next && next.id !== id) await openCase(next);
    tell(`Saved: ${[id, structure].filter(Boolean).join(", ")} is ${decision}.`);
  });
}

function saveNote() {
  const { unsaved } = saveNote;
  saveNote.unsaved = null;
  return unsaved && (saveNote.last = Promise.resolve(saveNote.last).catch(() => {}).then(() => send("note", unsaved)));
}

byId("note").oninput = ({ target }) => {
  if (!opened) return;
  ownRow().note = target.value;
  saveNote.unsaved = { id: opened.id, structure: viewer.structure.name, text: target.value };
  setTimeout(saveNote, 300);
};
byId("note").onblur = saveNote;
addEventListener("pagehide", saveNote);

function jump() {
  const { look, centre } = ownRow();
  viewer.moveTo(viewer.toIndex(look ?? centre));
  tell(look ? "The crosshair is where the result is least sure." : "No place was named for this result, so this is its centre.");
}

function showState({ folder, counts, suggested, can_learn, work, problem }) {
  byId("folder").textContent = folder;
  byId("counts").textContent = Object.entries(counts).map(([word, count]) => `${count} ${word}`).join(" · ");
  byId("suggestions").hidden = !suggested.length;
  if (showState.suggested !== (showState.suggested = suggested.join("/"))) {
    byId("suggested").replaceChildren(...suggested.map((id) => element("button", { onclick: () => openInTurn({ id }) }, id)));
  }
  byId("learn").disabled = work.busy || !can_learn;
  byId("stop").hidden = byId("progress").hidden = !work.busy;
  if (work.done) Object.assign(byId("progress"), { max: work.total, value: work.done });
  else byId("progress").removeAttribute("value");
  const error = problem || work.error;
  Object.assign(byId("work"), { textContent: error || work.task, className: error ? "error" : "" });
}

/** Shows what another tab, or the learning, has done. */
async function poll() {
  try {
    const state = await ask("state");
    showState(state);
    if (version !== (version = state.version)) {
      await worklist.refresh();
      const revision = opened?.revision;
      const progress = viewer.case && !waiting && (await ask("progress", { id: opened.id }));
      if (progress && !waiting && revision === opened.revision) await take(progress);
      else if (viewer.case) version = null;
    }
  } catch (error) {
    tell(error.message, true);
  }
  setTimeout(poll, 1000);
}

function moveCursor(right, down) {
  const { across, down: lower, matrix } = viewer.active;
  const place = [...viewer.cursor];
  place[across] += right * Math.sign(matrix[0]);
  place[lower] += down * Math.sign(matrix[3]);
  viewer.moveTo(place);
}

function nextOption(id, among = byId(id).length) {
  byId(id).selectedIndex = (byId(id).selectedIndex + 1) % among;
  byId(id).dispatchEvent(new Event("change"));
}

function resizeBrush(factor) {
  byId("radius").value = Number(clamp(tools.radius * factor, 0.1, 200).toPrecision(2));
  viewer.draw();
}

const IN_A_CASE = {
  ArrowUp: () => viewer.step(viewer.active, 1),
  ArrowDown: () => viewer.step(viewer.active, -1),
  PageUp: () => viewer.step(viewer.active, 10),
  PageDown: () => viewer.step(viewer.active, -10),
  "Shift+ArrowUp": () => moveCursor(0, -1),
  "Shift+ArrowDown": () => moveCursor(0, 1),
  "Shift+ArrowLeft": () => moveCursor(-1, 0),
  "Shift+ArrowRight": () => moveCursor(1, 0),
  "Ctrl+z": () => byId("undo").click(),
  "Ctrl+Shift+z": () => byId("redo").click(),
  "Ctrl+y": () => byId("redo").click(),
  " ": (event) => tools.useAtCursor(event.shiftKey),
  Enter: () => tools.finish(),
  Escape: () => tools.choose(tools.chosen),
  Backspace: () => (tools.stroke?.places.length > 1 ? (tools.stroke.places.pop(), viewer.draw()) : tools.choose(tools.chosen)),
  "+": () => viewer.active.zoom(1.25, viewer.cursor),
  "=": () => viewer.active.zoom(1.25, viewer.cursor),
  "-": () => viewer.active.zoom(0.8, viewer.cursor),
  0: () => (viewer.planes.forEach((it) => it.fit()), viewer.draw()),
  ...Object.fromEntries(viewer.planes.map((it, n) => [n + 1, () => viewer.enlarge(it)])),
  m: () => (viewer.enlarge(viewer.active), byId("planes").classList.toggle("alone")),
  "[": () => resizeBrush(0.8),
  "]": () => resizeBrush(1.25),
  f: () => nextOption("overlay", 2),
  h: () => ((viewer.overlay = "none"), viewer.draw()),
  w: () => nextOption("window"),
  s: () => select(viewer.structures[(viewer.structures.indexOf(viewer.structure) + 1) % viewer.structures.length]),
};
const ANYWHERE = {
  ArrowLeft: () => inTurn(() => worklist.beside(-1) && openCase(worklist.beside(-1))),
  ArrowRight: () => inTurn(() => worklist.beside(1) && openCase(worklist.beside(1))),
  u: () => decide("undecided"),
  n: () => byId("note").focus(),
  ...Object.fromEntries([...document.querySelectorAll("[data-key]")].map((it) => [it.dataset.key, () => it.click()])),
};

addEventListener("keydown", (event) => {
  const { target, key, shiftKey, altKey } = event;
  if (byId("keys").open || altKey) return;
  if (target.matches("textarea, input:not([type=checkbox])")) {
    if (key === "Escape" || key === "Enter") (event.preventDefault(), target.blur());
    return;
  }
  if (target.matches("select, button, input") && (key === " " || key === "Enter")) return;
  if (target.matches("select") && key.startsWith("Arrow")) return;
  const withControl = event.ctrlKey || event.metaKey;
  const shift = shiftKey && (withControl || key.startsWith("Arrow")) ? "Shift+" : "";
  const name = `${withControl ? "Ctrl+" : ""}${shift}${key.length === 1 ? key.toLowerCase() : key}`;
  const action = ANYWHERE[name] ?? (viewer.case && IN_A_CASE[name]);
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && name in ANYWHERE)) action(event);
});
addEventListener("keyup", ({ key }) => key.toLowerCase() === "h" && byId("overlay").onchange());
// After the pointer has used a control, the keys belong to the viewer again.
addEventListener("click", ({ target, detail }) => detail && target.closest("button, [type=checkbox]")?.blur());
addEventListener("change", ({ target }) => target.matches("select:hover") && target.blur());

worklist.onOpen = openInTurn;
tools.onEdit = edit;
tools.onGrab = select;
for (const tool of ["undo", "redo", "clear"]) byId(tool).onclick = () => edit({ tool });
byId("accept").onclick = () => decide("accepted");
byId("reject").onclick = () => decide("rejected");
byId("jump").onclick = () => viewer.case && jump();
byId("help").onclick = () => byId("keys").showModal();
for (const name of ["learn", "stop"]) byId(name).onclick = async () => showState(await send(name));

inTurn(async () => {
  const state = await ask("state");
  viewer.structures = state.structures.map((it, n) => ({ ...it, colour: COLOURS[n % COLOURS.length] }));
  viewer.structure = viewer.structures[0];
  byId("structure").append(...state.structures.filter((it) => it.name).map(({ name }) => element("option", { value: name }, name)));
  byId("structure").hidden = state.structures.length < 2;
  if (!state.counts.undecided) byId("decision").value = "";
  showState(state);
  await worklist.refresh();
  poll();
  const id = decodeURIComponent(location.hash.slice(1));
  await (id ? openCase({ id }) : Promise.reject()).catch(() => worklist.rows[0] && openCase(worklist.rows[0]));
});
