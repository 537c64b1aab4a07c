// The checkboxes of a card with several files, and the paths that they add up to.

import { el, revealed } from "./text.js";

const APPROVING = { does: "Approve applies", rest: "What is left out stays as it is, and is kept so that you can apply it later." };
const TICKED = "nbgate-ticked";
const MAX_NAMES = 4;
const TOO_MANY = "These are too many to name, so they are left out unless everything is ticked.";

const nameOf = (choice) => choice.paths[0] ?? "";

export class Choices {
  #choices;
  #ticked;
  #bySection = new Map();
  #inputs = [];
  #storageKey = null;

  /**
   * `choices` come from the gate. One may stand for several sections of a diff. `words` say what
   * the button `does` with the ticked ones, and what becomes of the `rest`.
   */
  constructor(choices, words = APPROVING) {
    this.words = words;
    this.#choices = choices;
    this.#ticked = new Set(choices.filter((choice) => choice.ticked));
    for (const choice of choices) for (const key of choice.sections) this.#bySection.set(key, choice);
    this.all = el("input", { type: "checkbox", onchange: () => this.#tick(choices, this.all.checked) });
    this.tally = el("span", { className: "nbgate-muted", "aria-live": "polite" });
    this.element = el("div", { className: "nbgate-choices" }, el("label", {}, this.all, "All files"), this.tally);
    this.#show();
  }

  /**
   * Keep the same ticks as this page's other cards of the confirmation `id`, and over a reload,
   * until `signal` aborts. Otherwise the panel could apply a file that was unticked in the cell.
   */
  share(id, signal) {
    this.#storageKey = `${TICKED}:${id}`;
    const load = () => {
      const names = JSON.parse(sessionStorage.getItem(this.#storageKey));
      if (names) this.#ticked = new Set(this.#choices.filter((choice) => names.includes(nameOf(choice))));
      this.#changed();
    };
    window.addEventListener(TICKED, ({ detail }) => detail.key === this.#storageKey && detail.from !== this && load(), { signal });
    load();
  }

  get isEmpty() {
    return this.#applied.length === 0;
  }

  /** The answer's `only`. It is undefined if the card is approved as it came, whole. */
  get only() {
    return this.#isWhole ? undefined : this.#applied.flatMap((choice) => choice.paths);
  }

  /** The checkbox of a section, the note beside its name, and the lines that go under it. */
  of(section) {
    const choice = this.#bySection.get(section.key);
    if (!choice) return { lines: [] };
    const box = this.#box(choice);
    const others = choice.sections.length - 1;
    const remarks = [
      section.members.length > 0 && `One box for all ${section.count.toLocaleString()}.`,
      others > 0 && `It goes together with ${others === 1 ? "another change" : `${others} other changes`} here.`,
      !choice.paths.length && TOO_MANY,
    ];
    const lines = [
      choice.warning && el("p", { className: "nbgate-warning" }, revealed(choice.warning)),
      ...remarks.filter(Boolean).map((text) => el("p", { className: "nbgate-muted" }, revealed(text))),
    ];
    return { box, note: choice.note, lines };
  }

  /** All the checkboxes, each beside its paths, for where there is no diff to hold them. */
  list() {
    const label = ({ paths }) => {
      const more = paths.length > MAX_NAMES ? ` and ${(paths.length - MAX_NAMES).toLocaleString()} more` : "";
      return paths.length ? paths.slice(0, MAX_NAMES).join(", ") + more : TOO_MANY;
    };
    const row = (choice) => el("label", {}, this.#box(choice), el("span", { className: "nbgate-name" }, revealed(label(choice))));
    return el("div", { className: "nbgate-stack" }, ...this.#choices.map(row), this.element);
  }

  /** Freeze the boxes once the card is settled, showing what `answer` took. */
  settle(answer) {
    if (this.#storageKey) sessionStorage.removeItem(this.#storageKey);
    if (answer?.only) {
      const named = new Set(answer.only);
      const isPicked = (path) => path.split("/").some((_, n, parts) => named.has(parts.slice(0, n + 1).join("/")));
      this.#ticked = new Set(this.#choices.filter(({ paths }) => paths.some(isPicked)));
    } else if (answer?.approved) this.#ticked = new Set(this.#choices);
    this.#show();
    for (const [box] of this.#inputs) box.disabled = true;
  }

  get #isWhole() {
    return this.#choices.every((choice) => choice.ticked && this.#ticked.has(choice));
  }

  get #applied() {
    return this.#choices.filter((choice) => this.#ticked.has(choice) && (this.#isWhole || choice.paths.length > 0));
  }

  #box(choice) {
    const box = el("input", { type: "checkbox", checked: this.#ticked.has(choice) });
    box.addEventListener("change", () => this.#tick([choice], box.checked));
    this.#inputs.push([box, choice]);
    return box;
  }

  #tick(choices, isOn) {
    for (const choice of choices) isOn ? this.#ticked.add(choice) : this.#ticked.delete(choice);
    this.#changed();
    if (!this.#storageKey) return;
    sessionStorage.setItem(this.#storageKey, JSON.stringify([...this.#ticked].map(nameOf)));
    window.dispatchEvent(new CustomEvent(TICKED, { detail: { key: this.#storageKey, from: this } }));
  }

  #changed() {
    this.#show();
    this.element.dispatchEvent(new Event("input", { bubbles: true }));
  }

  #show() {
    for (const [box, choice] of this.#inputs) box.checked = this.#ticked.has(choice);
    const [count, total] = [this.#applied.length, this.#choices.length];
    this.all.checked = this.#ticked.size === total;
    this.all.indeterminate = this.#ticked.size > 0 && !this.all.checked;
    if (count === total) this.tally.textContent = "Untick a file to leave it out.";
    else this.tally.textContent = count ? `${this.words.does} ${count} of ${total}. ${this.words.rest}` : "No file is ticked.";
  }
}
