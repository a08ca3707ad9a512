"use strict";

const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function download(title, suffix, href) {
  const name = title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/^-|-$/g, "");
  element("a", { href, download: `${name}.${suffix}` }).click();
}

// After Back or Forward a page is drawn anew, so the browser must not restore its controls.
document.addEventListener("DOMContentLoaded", () => {
  for (const control of document.querySelectorAll("input, select")) control.setAttribute("autocomplete", "off");
});

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function downloadTable(title, rows) {
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const cell = (it) => (typeof it === "string" ? quoted(it) : it == null ? "" : +it.toPrecision(6));
  const text = rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
  download(title, "csv", URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" })));
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.rows) {
    downloadTable(target.closest("figure").querySelector("svg").ariaLabel, JSON.parse(target.dataset.rows));
  }
  if (!target.matches(".save:not([data-saves])")) return;
  const chart = target.closest("figure").querySelector("svg");
  const text = encodeURIComponent(new XMLSerializer().serializeToString(chart));
  download(chart.getAttribute("aria-label"), "svg", `data:image/svg+xml,${text}`);
});
