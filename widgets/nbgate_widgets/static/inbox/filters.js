// The history's filters. Each is a parameter in the URL.

import { el, revealed } from "../text.js";
import { go } from "./address.js";
import { field, short } from "./parts.js";

const LABELS = { user: "User", notebook: "Notebook", run: "Run", tool: "Tool", status: "Status", decider: "Decided by" };

export const filtersOf = (query) => Object.fromEntries(Object.keys(LABELS).map((name) => [name, query[name]]));

export class Filters {
  #controls = {};
  #choices = {};
  #values = {};

  constructor() {
    for (const name of Object.keys(LABELS)) this.#controls[name] = el("select");
    // Most runs have only an id, and there are too many of those to list.
    this.#controls.run = el("input", { type: "search", placeholder: "Name or id", autocomplete: "off", spellcheck: false });
    this.#controls.run.setAttribute("list", "runs");
    this.runs = el("datalist", { id: "runs" });
    const fields = Object.entries(this.#controls).map(([name, control]) => field(LABELS[name], control));
    this.element = el("div", { className: "filters", role: "search" }, ...fields, this.runs);
    this.element.onchange = () => this.#apply();
    this.#controls.run.oninput = ({ target }) => !target.value && this.#values.run && this.#apply();
    this.#controls.user.parentElement.hidden = true;
  }

  set(values) {
    this.#values = values;
    this.#controls.run.value = values.run ?? "";
    this.#fill();
  }

  offer(choices) {
    this.#choices = choices;
    this.#controls.user.parentElement.hidden = !choices.is_auditor;
    this.runs.replaceChildren(...choices.run_name.map((value) => el("option", { value })));
    this.#fill();
  }

  #fill() {
    for (const [name, select] of Object.entries(this.#controls)) {
      if (name === "run") continue;
      const chosen = this.#values[name] ?? "";
      const offered = [...(this.#choices[name] ?? [])];
      const values = [...new Set(["", ...(name === "status" ? offered : offered.sort()), chosen])];
      const label = (value) => (value ? revealed(name === "notebook" ? short(value) : value).textContent : "All");
      // Redraw only on a change, since that closes an open drop-down.
      if (String(values) !== String([...select.options].map((option) => option.value)) || !select.length) {
        select.replaceChildren(...values.map((value) => el("option", { value }, label(value))));
      }
      select.value = chosen;
    }
  }

  #apply() {
    const values = Object.entries(this.#controls).map(([name, control]) => [name, control.value]);
    go({ view: "history", ...Object.fromEntries(values) });
  }
}
