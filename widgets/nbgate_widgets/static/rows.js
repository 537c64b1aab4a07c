// A table's sample rows, which open into all of them: in pages, filtered, and to be saved as CSV.

import { rowTable } from "./exhibits.js";
import { counted, el, revealed } from "./text.js";

const PAGE = 10;
/** The server gives this many rows at once, since each request compares the versions again. */
const BLOCK = 200;

/** `origin` has the `api`, the `id` of a confirmation or a call, and the file's `source`. */
export function sampleRows(sample, origin) {
  const { table, caption, remarks = [], number = null, total } = sample;
  const label = table ? `${table}: ${caption}` : caption;
  const said = [label, ...remarks].join(". ");
  const figure = el("figure", {}, el("figcaption", {}, revealed(said)), rowTable(sample, label));
  if (origin?.source && number !== null) {
    const text = total > sample.rows.length ? `Browse all ${total.toLocaleString()}` : "Filter or save";
    const open = el("button", { type: "button", className: "nbgate-quiet" }, text);
    open.onclick = () => {
      // A page of rows is taller than the box that clips a card's changes.
      figure.dispatchEvent(new Event("nbgate-unclip", { bubbles: true }));
      new Browser(figure, sample, origin);
    };
    figure.firstChild.append(". ", open);
  }
  return figure;
}

class Browser {
  #blocks = new Map();
  #start = 0;
  #filter = {};
  #latest = 0;

  constructor(figure, sample, origin) {
    Object.assign(this, { sample, origin, table: figure.lastChild });
    const button = (text, onclick) => el("button", { type: "button", onclick }, text);
    const option = (name, value) => el("option", { value }, revealed(name));
    this.column = el(
      "select",
      { "aria-label": "Column", onchange: () => this.#narrow() },
      option("Any column", ""),
      ...sample.columns.map(option),
    );
    this.text = el("input", { type: "search", placeholder: "contains…", "aria-label": "Text that the column contains", maxLength: 1000 });
    this.text.onchange = () => this.#narrow();
    this.previous = button("Previous", () => this.#turn(this.previous, -PAGE));
    this.next = button("Next", () => this.#turn(this.next, PAGE));
    this.caption = el("figcaption", { "aria-live": "polite" });
    const controls = [this.column, this.text, this.previous, this.next, button("Save as CSV", () => this.#save())];
    figure.replaceChildren(this.caption, el("div", { className: "nbgate-pager" }, ...controls), this.table);
    this.next.focus({ preventScroll: true });
    this.#show();
  }

  #path(end, more = {}) {
    const { id, source } = this.origin;
    const query = new URLSearchParams({ source, table: this.sample.number, kind: this.sample.kind, ...this.#filter, ...more });
    return `inbox/rows/${encodeURIComponent(id)}${end}?${query}`;
  }

  #narrow() {
    this.#filter = { column: this.column.value, text: this.text.value };
    this.#blocks = new Map();
    this.#start = 0;
    this.#show();
  }

  #turn(button, rows) {
    if (button.ariaDisabled === "true") return;
    this.#start += rows;
    this.#show();
  }

  #say(text) {
    const { table } = this.sample;
    this.caption.replaceChildren(revealed(table ? `${table}: ${text}` : text));
  }

  async #show() {
    const [turn, blocks, start] = [++this.#latest, this.#blocks, this.#start - (this.#start % BLOCK)];
    // Not `disabled`, which would take the keyboard's focus away.
    this.previous.ariaDisabled = this.next.ariaDisabled = "true";
    try {
      if (!blocks.has(start)) {
        this.#say("Fetching the rows…");
        blocks.set(start, await this.origin.api.request("GET", this.#path("", { start })));
      }
    } catch (error) {
      if (turn === this.#latest) this.#say(error.message);
      this.previous.ariaDisabled = String(this.#start === 0);
      return;
    }
    if (turn === this.#latest) this.#draw(blocks.get(start), this.#start - start);
  }

  #draw({ total, columns, rows }, skip) {
    const { kind } = this.sample;
    const page = rows.slice(skip, skip + PAGE);
    const range = `${(this.#start + 1).toLocaleString()} to ${(this.#start + page.length).toLocaleString()}`;
    const noun = `${kind} row`;
    const all = this.sample.total;
    const among = total < all ? `${total.toLocaleString()} matching, among ${counted(all, noun)}` : counted(total, noun);
    const said = total ? `${range} of ${among}` : `No match among ${counted(all, noun)}`;
    this.#say(said);
    const table = rowTable({ kind, columns, rows: page }, said, { numbered: true });
    this.table.replaceWith(table);
    this.table = table;
    this.previous.ariaDisabled = String(this.#start === 0);
    this.next.ariaDisabled = String(this.#start + PAGE >= total);
  }

  async #save() {
    this.#say("Writing the file…");
    try {
      const href = URL.createObjectURL(await this.origin.api.file(this.#path("/csv")));
      el("a", { href, download: `${this.sample.kind}-rows.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      this.#show();
    } catch (error) {
      this.#say(error.message);
    }
  }
}
