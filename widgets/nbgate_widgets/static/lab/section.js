// A section of the side panel, which folds as those of JupyterLab's own panels do.

import { el, revealed } from "../text.js";

export class Section {
  count = el("span", { className: "nbgate-badge", hidden: true });
  body = el("div", { className: "nbgate-section-body" });
  #message = el("p", { className: "nbgate-message", role: "status", tabIndex: -1 });

  constructor(title) {
    const heading = el("h2", {}, title, " ", this.count);
    this.element = el("details", { className: "nbgate-section", open: true }, el("summary", {}, heading), this.#message, this.body);
  }

  setCount(count) {
    this.count.hidden = count === 0;
    if (this.count.textContent !== String(count)) this.count.textContent = count;
  }

  /** An empty text clears the problem. */
  showProblem(text) {
    if (this.#message.textContent !== text) this.#message.replaceChildren(...(text ? [revealed(text)] : []));
  }
}

export const smallButton = (label, onclick, more = {}) => el("button", { type: "button", className: "nbgate-small", onclick, ...more }, label);
