// The pending cards. A card is never redrawn, so it keeps its focus and typed text.

import { Card } from "../card.js";
import { el } from "../text.js";
import { Notifier } from "./notifier.js";
import { action, View } from "./parts.js";
import { api } from "./server.js";

export class Waiting extends View {
  #known = new Set();
  #awaitingUser = null;
  #asking = false;
  #isStale = false;

  /**
   * `first` is the confirmation that the URL names. It is shown even if it is no longer pending.
   */
  constructor(first, counted) {
    super("Waiting");
    this.counted = counted;
    this.notifier = new Notifier((text) => this.say(text, "barred"));
    this.cards = el("div", { id: "cards" });
    this.status = el("p", { id: "status", role: "status" });
    this.clear = action("Clear answered cards", () => this.#clear(), { id: "clear" });
    this.head.append(this.notifier.element);
    this.body.append(this.cards, this.status, this.clear);
    this.#keepFocus();
    api.onlist = (pending) => this.#list(pending);
    if (first) this.#add(first);
  }

  show() {}

  async refresh() {
    this.#isStale = this.#asking;
    if (this.#asking) return;
    this.#asking = true;
    try {
      await api.pending();
    } catch (error) {
      this.#showStatus(error.message, true);
    }
    this.#asking = false;
    if (this.#isStale) this.refresh();
  }

  #list(pending) {
    const fresh = pending.map((one) => one.confirmation_id).filter((id) => !this.#known.has(id));
    if (fresh.length) this.#removeSettled();
    for (const id of fresh) this.#add(id);
    // A call that is being reviewed does not need a person yet.
    const awaitingUser = pending.filter((one) => one.review?.stand !== "reviewing").map((one) => one.confirmation_id);
    this.notifier.update(awaitingUser.length, this.#awaitingUser !== null && awaitingUser.some((id) => !this.#awaitingUser.has(id)));
    this.#awaitingUser = new Set(awaitingUser);
    this.counted(awaitingUser.length);
    this.#showStatus(pending.length ? "" : "Nothing is waiting. New calls appear here as they come.", false);
  }

  #showStatus(text, isProblem) {
    if (this.status.textContent !== text) this.status.textContent = text;
    this.status.className = isProblem ? "notice tone-bad" : "empty";
  }

  #add(id) {
    this.#known.add(id);
    this.cards.append(new Card(api, id).element);
  }

  /** Remove settled cards, but only while none is pending, or one could move under the pointer. */
  #removeSettled() {
    const settled = [...this.cards.querySelectorAll(".nbgate-settled")];
    if (settled.length < this.cards.childElementCount) return;
    for (const old of settled.slice(0, -1)) if (!old.contains(document.activeElement)) old.remove();
  }

  #clear() {
    for (const old of this.cards.querySelectorAll(".nbgate-settled")) old.remove();
    this.heading.focus();
  }

  /** An answered card loses its buttons. Tab then goes on from that card, to the next. */
  #keepFocus() {
    let last = null;
    this.cards.addEventListener("focusin", ({ target }) => (last = target.closest(".nbgate-card")));
    new MutationObserver(() => {
      if (!last?.matches(".nbgate-settled")) return;
      last.tabIndex = -1;
      if (document.activeElement === document.body) last.focus({ preventScroll: true });
      last = null;
    }).observe(this.cards, { subtree: true, attributeFilter: ["class"] });
  }
}
