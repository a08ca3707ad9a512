"use strict";

// What every part of the page uses: elements, messages and questions to the server.
const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Strings among the children become text nodes, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const badge = (word) => element("span", { className: `badge ${word}` }, word);

function tell(text, isError = false) {
  Object.assign(byId("message"), { textContent: text, className: isError ? "error" : "" });
}

const TOKEN = new URLSearchParams(location.search).get("token");
const VOXELS = { uint8: Uint8Array, uint16: Uint16Array, int16: Int16Array, float32: Float32Array };
const UNREACHABLE = "The server does not answer. All that is shown was saved. Start asmfw review again, and open its new address.";

async function request(path, options = {}) {
  const response = await fetch(`/api/${path}`, { ...options, headers: { Authorization: `Bearer ${TOKEN}` } }).catch(() => {
    throw new Error(UNREACHABLE);
  });
  if (!response.ok) throw new Error(await response.text());
  const Voxels = VOXELS[response.headers.get("Voxel-Type")];
  return Voxels ? new Voxels(await response.arrayBuffer()) : response.json();
}

const ask = (name, values = {}) => request(`${name}?${new URLSearchParams(values)}`);
// With keepalive, a short request outlives its tab.
const send = (name, values = {}) =>
  request(name, { method: "POST", body: JSON.stringify(values), keepalive: !values.points });

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  tell(event.reason.message, true);
});
