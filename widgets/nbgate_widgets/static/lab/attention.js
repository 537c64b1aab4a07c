// Tell the user that a card waits: counts, a mark on its notebook's tab, and a notification.

import { awaitsUser } from "../inbox/server.js";
import { el, revealed } from "../text.js";

/** How long a new card gets to come into view by itself. */
const GRACE_MS = 2000;
const MAX_SUMMARY = 90;
const MARK = "nbgate-waits";

function isInView(element) {
  if (!element.isConnected || !element.checkVisibility()) return false;
  const box = element.getBoundingClientRect();
  const frame = element.closest(".jp-WindowedPanel-outer")?.getBoundingClientRect() ?? { top: 0, bottom: innerHeight };
  return box.bottom > frame.top && box.top < frame.bottom;
}

function setCount(title, count) {
  const { "nbgate-count": old, ...rest } = title.dataset;
  if ((old ?? "0") !== String(count)) title.dataset = count ? { ...rest, "nbgate-count": String(count) } : rest;
}

export class Attention {
  /** The confirmations that need a person. */
  waiting = [];
  #firstSeen = new Map();
  #announced = new Set();
  #notice = null;

  constructor(lab, { notebooks, panel, goTo }) {
    Object.assign(this, { lab, notebooks, panel, goTo });
    this.label = el("span");
    const icon = lab.icon.element({ tag: "span", className: "nbgate-icon" });
    const button = el("button", { type: "button", title: "Go to the card that waits", onclick: () => goTo(this.waiting[0]) }, icon, this.label);
    this.item = new lab.Widget({ node: el("div", { id: "nbgate-count", className: "nbgate-count" }, button) });
    this.item.hide();
    // Notebook 7 has no status bar, and its side panels have no icons.
    if (lab.labShell) lab.statusBar?.registerStatusItem("nbgate:count", { item: this.item, align: "right", rank: 1000, ...this.#activity() });
    else lab.app.shell.add(this.item, "top", { rank: 10_500 });
  }

  #activity() {
    const listeners = new Set();
    this.onCount = () => listeners.forEach((listener) => void listener());
    const activeStateChanged = { connect: (listener) => listeners.add(listener), disconnect: (listener) => listeners.delete(listener) };
    return { isActive: () => this.waiting.length > 0, activeStateChanged };
  }

  update(pending) {
    const before = this.waiting.length;
    this.waiting = pending.filter(awaitsUser);
    const count = this.waiting.length;
    if (count !== before) this.#showCount(count);
    // The application rewrites the title as it likes, so this is checked each time.
    const title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\) /, "");
    if ((count || before) && title !== document.title) document.title = title;
    this.#markTabs();
    this.#notify();
  }

  #showCount(count) {
    this.label.textContent = `${count} waiting`;
    this.item.setHidden(count === 0);
    this.onCount?.();
    setCount(this.panel.widget.title, count);
    this.panel.widget.title.caption = count ? `nbgate: ${count} waiting` : "nbgate";
    this.lab.app.commands.notifyCommandChanged("nbgate:next-card");
  }

  #markTabs() {
    const asking = new Set(this.waiting.flatMap((one) => this.notebooks.asking(one)));
    for (const panel of this.notebooks.all) {
      const names = panel.title.className.split(" ");
      if (names.includes(MARK) === asking.has(panel)) continue;
      panel.title.className = (asking.has(panel) ? [...names, MARK] : names.filter((name) => name !== MARK)).join(" ");
    }
  }

  #isInSight(confirmation) {
    if (this.panel.isVisible) return true;
    const cards = document.querySelectorAll(`.nbgate-card[data-confirmation="${CSS.escape(confirmation.confirmation_id)}"]`);
    // A card's neighbours in its cell lead the eye to it.
    const neighbours = this.notebooks.cellsAsking(confirmation).flatMap((cell) => [...cell.node.querySelectorAll(".nbgate-card")]);
    return [...cards, ...neighbours].some(isInView);
  }

  /** One notification stands for all the cards that are out of sight. Each raises it only once. */
  #notify() {
    const now = performance.now();
    const ids = this.waiting.map((one) => one.confirmation_id);
    this.#firstSeen = new Map(ids.map((id) => [id, this.#firstSeen.get(id) ?? now]));
    this.#announced = new Set(ids.filter((id) => this.#announced.has(id)));
    const unseen = this.waiting.filter((one) => now - this.#firstSeen.get(one.confirmation_id) > GRACE_MS && !this.#isInSight(one));
    const isNews = unseen.some((one) => !this.#announced.has(one.confirmation_id));
    const { Notification } = this.lab;
    const key = unseen.map((one) => one.confirmation_id).join();
    if (this.#notice?.key === key || (!this.#notice && !isNews)) return;
    const wasOpen = this.#notice && Notification.manager.has(this.#notice.id);
    if (wasOpen) Notification.dismiss(this.#notice.id);
    this.#notice = null;
    if (!unseen.length || !(isNews || wasOpen)) return;
    for (const one of unseen) this.#announced.add(one.confirmation_id);
    const actions = [{ label: "Show", displayType: "accent", callback: () => this.goTo(unseen[0]) }];
    this.#notice = { key, id: Notification.info(this.#message(unseen), { autoClose: false, actions }) };
  }

  #message(unseen) {
    if (unseen.length > 1) return `${unseen.length} calls wait for your answer.`;
    const [{ summary, notebook_path: path }] = unseen;
    const what = revealed(summary.length > MAX_SUMMARY ? `${summary.slice(0, MAX_SUMMARY)}…` : summary).textContent;
    return `${path?.split("/").at(-1) ?? "A call"} waits for your answer: ${what}`;
  }
}
