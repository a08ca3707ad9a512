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

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".save:not([data-saves])")) return;
  const chart = target.closest("figure").querySelector("svg");
  const text = encodeURIComponent(new XMLSerializer().serializeToString(chart));
  download(chart.getAttribute("aria-label"), "svg", `data:image/svg+xml,${text}`);
});
