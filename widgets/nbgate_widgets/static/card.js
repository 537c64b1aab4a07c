// The approval card: fetch a confirmation, show it, poll for changes, and post the answer to the
// server.

import { Changes, losses } from "./changes.js";
import { Choices } from "./choices.js";
import * as content from "./content.js";
import { button, Controls } from "./controls.js";
import * as draft from "./draft.js";
import { captureKeys } from "./keys.js";
import { Outcome } from "./outcome.js";
import { Review } from "./review.js";
import { showOutcomeIn, untilUserMoves } from "./scrolling.js";
import { el, revealed } from "./text.js";
import * as together from "./together.js";

const POLL_MS = 1000;
const SUMMARY_POLL_MS = 250;
const SCROLL_MS = [0, 250, 600, 1200];
const WAITS = "A call waits for your answer.";
let serial = 0;

export class Card {
  #timer;
  #controls = null;
  #changes = null;
  #choices = null;
  #kind = null;
  #draft = null;
  #outcome = null;
  #review = new Review();
  #listening = new AbortController();
  #loaded = false;
  #summarising = false;
  #over = false;
  #offline = false;

  /** `isWhole` clips no diff. With `onexpand(id, summary)`, the card offers to open in a tab. */
  constructor(api, id, { inCell = false, isWhole = false, onexpand = null } = {}) {
    Object.assign(this, { api, id, inCell, onexpand });
    this.status = el("p", { className: "nbgate-status", role: "status" });
    this.clock = el("span", { className: "nbgate-muted nbgate-clock" });
    this.alert = el("span", { className: "nbgate-unseen", role: "alert" });
    this.element = el("section", { className: "nbgate-card", "data-confirmation": id }, this.status);
    this.element.classList.toggle("nbgate-unclipped", isWhole);
    captureKeys(this.element);
    /** Resolves once the card has its content, or has said why not. */
    this.ready = this.#refresh();
  }

  dispose() {
    this.#over = true;
    clearTimeout(this.#timer);
    this.#listening.abort();
    together.leave(this.element);
    this.#outcome?.dispose();
  }

  async #refresh() {
    try {
      const query = this.#loaded ? "brief" : this.inCell ? "shown" : "";
      const confirmation = await this.api.confirmation(this.id, query);
      if (this.#over) return;
      if (!this.#loaded) this.#draw(confirmation);
      else if (this.#summarising && !confirmation.summarising) await this.#fetchSummary();
      if (this.#over) return;
      if (this.#offline) this.#say("");
      this.#offline = false;
      this.#update(confirmation);
      this.#release();
      together.arrange();
    } catch (error) {
      if (this.#over) return;
      this.#offline = true;
      this.#say(error.message, true);
      if (error.status === 404) this.#end();
    }
    const pause = (this.#summarising || this.#review.isRunning) && !this.#offline ? SUMMARY_POLL_MS : POLL_MS;
    if (!this.#over) this.#timer = setTimeout(() => this.#refresh(), pause);
  }

  async #fetchSummary() {
    const { shown } = await this.api.confirmation(this.id, "");
    this.#summarising = false;
    this.#changes.replace(shown);
    this.#announce("The summary is ready.", shown);
  }

  #release() {
    // Growing would move the buttons of this card, and of every card below it, from under the pointer.
    if (together.placeOf(this.element).querySelector(".nbgate-card :is(fieldset, button, label):hover")) return;
    const { top, bottom } = this.element.getBoundingClientRect();
    const wasSeen = top >= 0 && bottom <= innerHeight;
    if (this.#changes?.release() && this.inCell && wasSeen) this.#comeIntoView();
  }

  #announce(text, shown) {
    this.alert.textContent = [text, ...(shown ? losses(shown).map((loss) => `${loss}.`) : [])].join(" ");
  }

  #draw(confirmation) {
    this.#loaded = true;
    const title = el("h2", { id: `nbgate-title-${++serial}` }, revealed(confirmation.summary));
    this.#kind = confirmation.kind;
    this.#draft = confirmation.kind === "draft" ? confirmation.draft : null;
    this.#summarising = confirmation.summarising;
    const { shown, choices } = confirmation;
    this.#choices = shown && choices.length > 0 ? new Choices(choices, this.#draft?.is_direct ? draft.KEEPING : undefined) : null;
    this.#choices?.share(this.id, this.#listening.signal);
    this.#changes = shown && new Changes(shown, { api: this.api, id: this.id }, this.#choices);
    const effect = content.effect(confirmation, this.#changes?.element);
    const send = (verb, body) => this.#send(verb, body);
    const steps = draft.steps(confirmation, send);
    if (steps) effect.append(steps);
    this.#controls = new Controls(confirmation, effect, send, this.#choices);
    this.element.setAttribute("aria-labelledby", title.id);
    this.element.prepend(
      el("header", {}, title, content.riskBadge(confirmation), this.clock, !this.inCell && content.asker(confirmation, this.api)),
      ...content.warnings(confirmation),
      effect,
      content.why(confirmation),
      this.#controls.element,
      // Below the buttons, so that a new line cannot move them.
      this.#review.element,
    );
    if (this.onexpand) this.element.firstChild.append(button("Open in a tab", "nbgate-quiet nbgate-expand", () => this.onexpand(this.id, confirmation.summary)));
    this.#review.update(confirmation);
    this.#announce(this.#review.isRunning ? "A call is being reviewed." : WAITS, confirmation.shown);
    this.element.append(this.alert);
    const isPlain = () => this.#controls.isPlain && !this.#summarising;
    together.join(this.element, confirmation, { answer: (verb) => this.#send(verb, {}), isPlain });
    for (const event of ["input", "click"]) this.#controls.element.addEventListener(event, together.arrange);
    if (this.inCell && confirmation.state === "pending") this.#comeIntoView();
  }

  #comeIntoView() {
    // Under Run All the cell may be far off the screen. But someone who is typing is left alone.
    const typing = document.activeElement?.matches("input, textarea, [contenteditable=true]");
    if (typing || this.#review.isRunning) return;
    // Run All scrolls too, perhaps later, so keep scrolling here until the user moves.
    untilUserMoves(SCROLL_MS, () => this.#over || this.element.scrollIntoView({ block: "nearest" }));
  }

  #update(confirmation) {
    const wasReviewed = this.#review.isRunning;
    this.#review.update(confirmation);
    if (confirmation.state === "pending") {
      if (wasReviewed && confirmation.review?.stand === "undecided") {
        this.#announce(WAITS);
        if (this.inCell) this.#comeIntoView();
      }
      this.clock.textContent = content.timeLeft(confirmation.seconds_left);
      return;
    }
    this.#say("");
    const own = this.#draft && draft.ending(confirmation, this.#draft);
    this.status.append(...(own || content.ending(confirmation, this.#kind)));
    this.#end(confirmation.answer);
    const answered = { wasApproved: confirmation.state === "approved", showsChanges: this.#kind === "changes" };
    this.#outcome = new Outcome(this.api, this.id, this.status, answered);
  }

  #end(answer) {
    this.dispose();
    this.clock.textContent = "";
    this.element.classList.add("nbgate-settled");
    this.alert.remove();
    this.#choices?.settle(answer);
    for (const button of this.element.querySelectorAll(".nbgate-steps button")) button.remove();
    this.#changes?.abandon();
    this.#changes?.release();
    this.#controls?.element.remove();
  }

  async #send(verb, body) {
    const fields = this.#controls.element;
    const focused = document.activeElement;
    const cell = this.element.closest(".jp-Cell");
    fields.disabled = true;
    try {
      const settled = await this.api.answer(this.id, verb, JSON.stringify(body));
      if (!this.#over) this.#update(settled);
      if (document.activeElement === document.body) cell?.focus({ preventScroll: true });
      if (cell) showOutcomeIn(cell);
    } catch (error) {
      // If it was settled elsewhere, the next poll shows how.
      if (!this.#over) this.#say(error.message, true);
      fields.disabled = false;
      focused?.focus();
    }
  }

  #say(text, isProblem = false) {
    this.status.replaceChildren(...(text ? [revealed(text)] : []));
    this.status.classList.toggle("nbgate-problem", isProblem);
  }
}
