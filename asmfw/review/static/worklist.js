// The list of cases. The server filters and orders it, and rows are fetched as they are reached.
const BATCH = 60;

const worklist = {
  rows: [],
  total: 0,
  count: BATCH,
  current: null,
  onOpen() {},

  async refresh() {
    const filters = ["decision", "status", "structure", "search"].map((it) => [it, byId(it).value]);
    const asked = (this.asked = ask("worklist", { ...Object.fromEntries(filters), count: this.count }));
    const answer = await asked;
    if (asked !== this.asked) return;
    Object.assign(this, answer);
    byId("shown").textContent = this.total ? `${this.rows.length} of ${this.total} cases` : "No case matches these filters.";
    // Rows that are made anew would lose the focus, and a click that is under way.
    if (this.drawn === (this.drawn = JSON.stringify(this.rows))) return;
    byId("worklist").replaceChildren(...this.rows.map((row) => element("li", {}, this.line(row))));
    this.mark(this.current, false);
  },

  line(row) {
    const dice = row.quality === null ? "" : `predicted Dice ${row.quality.toFixed(2)}`;
    const reason = [row.structure, row.reason || dice].filter(Boolean).join(": ");
    return element(
      "button",
      { onclick: () => this.onOpen(row), title: reason },
      element("span", { className: "row" }, element("b", {}, row.id), badge(row.decision === "undecided" ? row.status : row.decision)),
      element("small", { className: row.structure ? "named" : "" }, reason),
    );
  },

  mark(id, reveal = true) {
    this.current = id;
    byId("worklist").querySelectorAll("button").forEach((button, n) => {
      button.setAttribute("aria-current", this.rows[n].id === id);
      if (reveal && this.rows[n].id === id) button.scrollIntoView({ block: "nearest" });
    });
  },

  /** The row so many after the open case's. The first, if that is not listed. */
  beside(step) {
    const place = this.rows.findIndex((it) => it.id === this.current);
    return this.rows[place < 0 ? 0 : place + step];
  },
};

byId("filters").oninput = () => {
  worklist.count = BATCH;
  byId("scroller").scrollTop = 0;
  worklist.refresh();
};

new IntersectionObserver(([it]) => {
  if (!it.isIntersecting || worklist.rows.length >= worklist.total) return;
  worklist.count = 2 * worklist.rows.length;
  worklist.refresh();
}, { root: byId("scroller"), rootMargin: "400px" }).observe(byId("shown"));
