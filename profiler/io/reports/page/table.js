// A table that sorts and filters all of its rows, and draws only the first ones.

const FIRST_ROWS = 100;
const MORE_ROWS = 500;
const alphabet = new Intl.Collator("en", { numeric: true });

// A column has a heading and a value, which is null where there is none. `cell` draws the value.
// Text sorts upwards first, and so do numbers with `rises`. Columns with no value are left out.
class Table {
  constructor(holder, name, filter) {
    Object.assign(this, { holder, name, filter });
    this.status = html("span", { role: "status", tabindex: -1 });
    this.more = html(
      "button",
      { type: "button", class: "more", onclick: () => this.extend() },
      "Show more",
    );
    this.scroller = html("div", {
      class: "scroller",
      role: "region",
      tabindex: 0,
      "aria-label": `Table of ${name}s`,
    });
    holder.append(this.scroller, html("p", { class: "caption" }, this.status, this.more));
    filter.addEventListener("input", () => this.draw());
  }

  show(rows, columns, sortedBy, isChosen = () => false) {
    this.columns = columns.filter((column) => rows.some((row) => column.value(row) !== null));
    this.headings = this.columns.map((column) =>
      html(
        "th",
        { scope: "col", class: column.isText ? "text" : null, title: column.help ?? null },
        html("button", { type: "button", onclick: () => this.sort(column) }, column.heading),
      ),
    );
    Object.assign(this, { rows, isChosen, sorted: null, body: html("tbody") });
    this.scroller.replaceChildren(
      html("table", {}, html("thead", {}, html("tr", {}, this.headings)), this.body),
    );
    const first = this.columns.find((column) => column.heading === sortedBy);
    if (first) this.sort(first);
    else this.draw();
  }

  sort(column) {
    this.rises = column === this.sorted ? !this.rises : Boolean(column.isText || column.rises);
    this.sorted = column;
    const order = column.isText ? alphabet.compare : (a, b) => a - b;
    const keyed = this.rows.map((row) => [column.value(row), row]);
    // Rows without a value go last in both directions.
    keyed.sort(([a], [b]) =>
      a === null || b === null
        ? (a === null) - (b === null)
        : this.rises
          ? order(a, b)
          : order(b, a),
    );
    this.rows = keyed.map(([, row]) => row);
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[this.columns.indexOf(column)].setAttribute(
      "aria-sort",
      this.rises ? "ascending" : "descending",
    );
    this.draw();
  }

  draw() {
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const hasAll = (text) => words.every((word) => text.includes(word));
    this.matching = words.length ? this.rows.filter((row) => hasAll(row.words())) : this.rows;
    this.body.replaceChildren();
    this.scroller.scrollTop = 0;
    this.extend(FIRST_ROWS);
  }

  extend(count = MORE_ROWS) {
    const drawn = this.body.rows.length;
    this.body.append(...this.matching.slice(drawn, drawn + count).map((row) => this.line(row)));
    this.mark();
    const total = this.matching.length;
    const isAll = this.body.rows.length === total;
    this.status.textContent =
      (isAll ? "" : `The first ${whole(this.body.rows.length)} of `) + counted(total, this.name);
    if (isAll && document.activeElement === this.more) this.status.focus();
    this.more.hidden = isAll;
  }

  mark() {
    [...this.body.rows].forEach((line, index) =>
      line.classList.toggle("chosen", this.isChosen(this.matching[index])),
    );
  }

  line(row) {
    return html(
      "tr",
      {},
      this.columns.map((column) => {
        const value = column.value(row);
        const kind = [column.isText && "text", column.wraps && "wraps"].filter(Boolean).join(" ");
        const content = value === null ? "" : (column.cell ?? String)(value, row);
        return html(
          column.isHeading ? "th" : "td",
          { class: kind || null, scope: column.isHeading ? "row" : null },
          content,
        );
      }),
    );
  }
}
