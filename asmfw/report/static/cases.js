"use strict";

// The table of cases. Rows are made only as the reader scrolls to them.
(() => {
  const BATCH = 40;
  const { columns, statuses, rows } = JSON.parse(byId("table-data").textContent);
  const [table, dialog, more] = ["cases", "enlarged", "more"].map(byId);
  const body = table.tBodies[0];
  const pictureOf = (row) => byId(`picture-${row.place}`)?.textContent;
  const statusColumn = columns.findIndex(({ name }) => name === "status");
  const statusOf = (row) => row.cells[statusColumn];
  const pictured = document.querySelector("script[id^=picture-]") !== null;
  const pictureColumn = Math.min(2, columns.length);
  const collator = new Intl.Collator("en", { numeric: true });
  let sorted = rows;
  let matching = rows;
  let enlarged = null;

  function text(value, { decimals }) {
    if (typeof value !== "number") return value ?? "";
    return value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
  }

  function cell(row, column, n) {
    const value = text(row.cells[n], column);
    const className = column.numeric ? "numeric" : column.name === "recipe" ? "recipe" : "";
    if (column.name !== "status") return element("td", { className }, value);
    const status = element("span", { className: `status ${value}` }, value);
    return element("td", {}, status, row.note ? element("small", {}, row.note) : "");
  }

  function line(row) {
    const cells = columns.map((column, n) => cell(row, column, n));
    if (pictured) {
      const innerHTML = pictureOf(row);
      const button = innerHTML ? element("button", { innerHTML, onclick: () => enlarge(row) }) : "";
      cells.splice(pictureColumn, 0, element("td", { className: "picture" }, button));
    }
    return element("tr", {}, ...cells);
  }

  function extend(count = BATCH) {
    for (const row of matching.slice(body.rows.length, body.rows.length + count)) body.append(line(row));
    more.hidden = body.rows.length >= matching.length;
  }

  function refill() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = (row) =>
      (row.text ??= [...columns.map((it, n) => text(row.cells[n], it)), row.note].join(" ").toLowerCase());
    // As a part of a word, "ok" would also find "look".
    const has = (row, word) => (statuses.includes(word) ? statusOf(row) === word : searched(row).includes(word));
    matching = sorted.filter((row) => [...words, byId("status").value].every((word) => has(row, word)));
    byId("shown").textContent = `${matching.length} of ${rows.length} rows`;
    body.replaceChildren();
    extend();
  }

  function comparison({ name, numeric }) {
    if (name === "status") return (a, b) => statuses.indexOf(a) - statuses.indexOf(b);
    const number = (value) => (typeof value === "string" ? Number(value.replace(",", ".").replace("−", "-")) : value);
    return numeric ? (a, b) => number(a) - number(b) : collator.compare;
  }

  /** Ascending, descending, then back to doubtful cases first. Empty cells always go last. */
  function sortBy(header, n) {
    const sign = { null: 1, ascending: -1, descending: 0 }[header.getAttribute("aria-sort")];
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    sorted = rows;
    if (sign) {
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const compare = comparison(columns[n]);
      sorted = [...rows].sort(({ cells: { [n]: a } }, { cells: { [n]: b } }) =>
        a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b),
      );
    }
    refill();
  }

  function enlarge(row) {
    enlarged = row;
    const facts = columns.slice(0, 5).flatMap((column, n) => {
      const value = text(row.cells[n], column);
      return value ? [column.numeric ? `${column.heading} ${value}` : value] : [];
    });
    dialog.querySelector("h3").textContent = facts.join(" · ");
    dialog.querySelector("div").innerHTML = pictureOf(row);
    byId("reason").textContent = row.note;
    for (const pen of ["result", "reference"]) byId(`key-${pen}`).hidden = !dialog.querySelector(`path.${pen}`);
    if (!dialog.open) dialog.showModal();
  }

  dialog.onmousedown = ({ clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    if (x < left || x > right || y < top || y > bottom) dialog.close();
  };
  dialog.onkeyup = () => dialog.classList.remove("bare");
  dialog.onkeydown = ({ key }) => {
    dialog.classList.toggle("bare", key.toLowerCase() === "h");
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!step) return;
    const others = matching.filter(pictureOf);
    enlarge(others[others.indexOf(enlarged) + step] ?? enlarged);
  };

  const headers = columns.map((column, n) => {
    const header = element("th", { scope: "col", className: column.numeric ? "numeric" : "" });
    header.append(element("button", { onclick: () => sortBy(header, n) }, column.heading));
    return header;
  });
  if (pictured) headers.splice(pictureColumn, 0, element("th"));
  table.tHead.rows[0].append(...headers);
  for (const value of statuses) {
    const count = rows.filter((row) => statusOf(row) === value).length;
    if (count) byId("status").append(element("option", { value }, `${value} (${count})`));
  }
  byId("search").oninput = byId("status").oninput = refill;
  more.onclick = () => extend();
  addEventListener("beforeprint", () => extend(Infinity));
  new IntersectionObserver(([it]) => it.isIntersecting && extend(), { rootMargin: "600px" }).observe(more);
  refill();
})();
