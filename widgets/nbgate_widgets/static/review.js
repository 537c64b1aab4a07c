// The reviewer's progress, a line at a time. Its words are a model's, so they stay plain text.

import { el, revealed } from "./text.js";

export class Review {
  #lines = el("div", { role: "log", "aria-label": "Review" });
  #hint = el("div", { className: "nbgate-muted" }, "You need not answer. If you do, the review stops.");
  element = el("div", { className: "nbgate-review", hidden: true }, this.#lines, this.#hint);
  isRunning = false;

  update({ review, state }) {
    if (review === undefined) return;
    this.isRunning = state === "pending" && review?.stand === "reviewing";
    this.element.hidden = !review;
    this.#hint.hidden = !this.isRunning;
    // A line that is there already is left alone, or a screen reader would repeat it.
    review?.lines.forEach((text, index) => {
      const old = this.#lines.children[index];
      if (old?.dataset.text === text) return;
      const line = el("div", { "data-text": text }, revealed(text));
      if (old) old.replaceWith(line);
      else this.#lines.append(line);
    });
  }
}
