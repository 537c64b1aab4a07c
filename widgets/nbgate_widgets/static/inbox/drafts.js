// The drafts that have not been reviewed, each with a button that raises its card.

import { counted, el, revealed } from "../text.js";
import { moment, short } from "./parts.js";
import { api, get, oneAtATime, post, sleep } from "./server.js";

const PACE_MS = 500;

export class Drafts {
  #drafts = [];
  #underReview = new Set();
  #drawn = "[]";
  element = el("ul", { className: "nbgate-items", "aria-label": "Drafts" });

  /** `oncount` gets the number of drafts. `say` gets the reason if Review adds no card to `cards`. */
  constructor({ buttonClass, cards, oncount, say }) {
    Object.assign(this, { buttonClass, cards, oncount, say });
    api.onlist.add((pending) => {
      this.#underReview = new Set(pending.map((one) => one.draft_of));
      this.#draw();
    });
  }

  refresh = oneAtATime(async () => {
    // The list of cards reports an unreachable server.
    this.#drafts = await get("api/tools/drafts").catch(() => this.#drafts);
    this.#draw();
    await sleep(PACE_MS);
  });

  #draw() {
    // One whose card waits is shown by that card.
    const drafts = this.#drafts.filter((draft) => !this.#underReview.has(draft.run_id));
    if (JSON.stringify(drafts) === this.#drawn) return;
    this.#drawn = JSON.stringify(drafts);
    const focused = this.element.contains(document.activeElement) && document.activeElement.closest("li").dataset.run;
    this.element.replaceChildren(...drafts.map((draft) => this.#row(draft)));
    if (focused) this.element.querySelector(`[data-run="${CSS.escape(focused)}"] button`)?.focus({ preventScroll: true });
    this.oncount(drafts.length);
  }

  #row({ run_id: id, name, workspace, notebook, steps, files, open, updated_at: when }) {
    const from = short(notebook ?? workspace);
    const review = async ({ target, detail }) => {
      if (detail > 1 || target.ariaDisabled === "true") return;
      // Not `disabled`, which would take the keyboard's focus away.
      target.ariaDisabled = "true";
      const reply = await post(`api/tools/drafts/${encodeURIComponent(id)}/review`, {}).catch(({ message }) => ({ text: message }));
      target.ariaDisabled = null;
      this.say(reply.text ?? "");
      if (reply.confirmation_id) await api.pending().then(() => this.cards.reveal(reply.confirmation_id), () => {});
    };
    const facts = [counted(steps, "step"), counted(files, "file"), open && "still open"].filter(Boolean).join(" · ");
    return el(
      "li",
      { "data-run": id },
      el("span", {}, revealed(name ?? from)),
      el("button", { type: "button", className: this.buttonClass, "aria-label": `Review: ${name ?? from}`, onclick: review }, "Review"),
      el("div", { className: "nbgate-detail" }, facts),
      el("div", { className: "nbgate-detail", title: from }, moment(when, { timeStyle: "short" }), name && revealed(` · ${from}`)),
    );
  }
}
