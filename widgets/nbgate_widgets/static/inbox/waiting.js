// The inbox's first view: every card that waits.

import { el } from "../text.js";
import { go } from "./address.js";
import { CardList } from "./card_list.js";
import { Drafts } from "./drafts.js";
import { Notifier } from "./notifier.js";
import { action, part, View } from "./parts.js";
import { api, awaitsUser, oneAtATime } from "./server.js";

export class Waiting extends View {
  #awaitingUser = null;

  /**
   * `first` is the confirmation that the URL names. It is shown even if it is no longer pending.
   */
  constructor(first, oncount) {
    super("Waiting");
    this.oncount = oncount;
    this.notifier = new Notifier((text) => this.say(text, "barred"), () => go(this.element, {}));
    this.cards = new CardList();
    this.status = el("p", { id: "status", role: "status" });
    this.head.append(this.notifier.element);
    this.body.append(this.cards.element, this.status, action("Clear answered cards", () => this.#clear(), { id: "clear" }));
    this.drafts = new Drafts({ buttonClass: "action", cards: this.cards, oncount: (count) => (drafts.hidden = count === 0), say: (text) => this.say(text, "barred") });
    const drafts = Object.assign(part("Drafts", this.drafts.element), { hidden: true });
    this.body.append(drafts);
    api.onlist.add((pending) => this.#list(pending));
    if (first) this.cards.add(first);
  }

  show() {
    this.update();
  }

  update() {
    this.drafts.refresh();
  }

  refresh = oneAtATime(() => api.pending().catch((error) => this.#showStatus(error.message, true)));

  #list(pending) {
    this.cards.update(pending);
    const awaitingUser = pending.filter(awaitsUser).map((one) => one.confirmation_id);
    this.notifier.update(awaitingUser.length, this.#awaitingUser !== null && awaitingUser.some((id) => !this.#awaitingUser.has(id)));
    this.#awaitingUser = new Set(awaitingUser);
    this.oncount(awaitingUser.length);
    this.#showStatus(pending.length ? "" : "Nothing is waiting. New calls appear here as they come.", false);
  }

  #showStatus(text, isProblem) {
    if (this.status.textContent !== text) this.status.textContent = text;
    this.status.className = isProblem ? "notice tone-bad" : "empty";
  }

  #clear() {
    this.cards.clearAnswered();
    this.heading.focus();
  }
}
