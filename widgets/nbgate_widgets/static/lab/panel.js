// The side panel: the current notebook's mode, all that waits, the drafts and the recent changes.

import { href, intercept } from "../inbox/address.js";
import { CardList } from "../inbox/card_list.js";
import { Drafts } from "../inbox/drafts.js";
import { root } from "../inbox/server.js";
import { el } from "../text.js";
import { Mode } from "./mode.js";
import { Recent } from "./recent.js";
import { Section, smallButton } from "./section.js";

export class Panel {
  #pending = [];
  #waiting = new Section("Waiting");
  #drafts = new Section("Drafts");
  #nothing = el("p", { className: "nbgate-empty" }, "Nothing is waiting.");

  constructor(lab, { notebooks, tabs, auditor }) {
    Object.assign(this, { lab, notebooks });
    this.mode = new Mode(notebooks, () => this.isVisible);
    this.recent = new Recent(auditor);
    this.cards = new CardList({ onexpand: (id, summary) => tabs.card(id, summary) });
    const oncount = (count) => {
      this.#drafts.setCount(count);
      this.#drafts.element.hidden = count === 0;
      this.#drafts.showProblem("");
    };
    this.drafts = new Drafts({ buttonClass: "nbgate-small", cards: this.cards, oncount, say: (text) => this.#drafts.showProblem(text) });
    this.#drafts.body.append(this.drafts.element);
    oncount(0);
    const clear = smallButton("Clear answered cards", () => this.#clear(), { className: "nbgate-link nbgate-clear" });
    this.#waiting.body.append(this.cards.element, this.#nothing, clear);
    this.policy = el("a", {}, "Policy");
    const links = el("nav", { "aria-label": "nbgate" }, el("a", { href: href({ view: "history" }) }, "History"), this.policy);
    this.widget = lab.side;
    const { node } = this.widget;
    this.widget.addClass("nbgate-panel");
    Object.assign(node, { role: "region", ariaLabel: "nbgate", tabIndex: -1 });
    node.append(
      el("div", { className: "nbgate-panel-head" }, el("span", {}, "nbgate"), links),
      el("div", { className: "nbgate-panel-body" }, this.mode.element, this.#waiting.element, this.#drafts.element, this.recent.element),
    );
    intercept(node, (query) => tabs.inbox(query));
    notebooks.onCurrentChanged(() => this.#linkPolicy());
    this.#linkPolicy();
    this.widget.onAfterShow = this.widget.onAfterAttach = () => this.#shown();
    this.widget.onActivateRequest = () => node.contains(document.activeElement) || node.focus();
  }

  get isVisible() {
    return Boolean(this.widget?.isVisible);
  }

  /** The query for the policy of the current notebook's folder. */
  get policyQuery() {
    const folder = this.notebooks.current?.context.path.split("/").slice(0, -1).join("/");
    return { view: "policy", workspace: folder && `${root}/${folder}` };
  }

  /** With the `id` of a confirmation, scroll to its card. */
  open(id) {
    this.lab.app.shell.activateById(this.widget.id);
    this.#shown();
    if (!id) return;
    this.#waiting.element.open = true;
    this.cards.reveal(id);
  }

  update(pending) {
    this.#pending = pending;
    // A card costs a request, and polls, so none is made while nobody can see it.
    if (!this.isVisible) return;
    this.cards.update(pending);
    this.cards.clearAnsweredElsewhere();
    this.#waiting.setCount(pending.length);
    this.#nothing.hidden = this.cards.element.childElementCount > 0;
  }

  callsChanged() {
    if (!this.isVisible) return;
    this.drafts.refresh();
    this.recent.refresh();
  }

  showProblem(text) {
    this.#waiting.showProblem(text);
  }

  #shown() {
    this.update(this.#pending);
    this.callsChanged();
    this.mode.refresh();
  }

  #linkPolicy() {
    this.policy.href = href(this.policyQuery);
  }

  #clear() {
    this.cards.clearAnswered();
    this.update(this.#pending);
    this.#waiting.element.firstElementChild.focus();
  }
}
