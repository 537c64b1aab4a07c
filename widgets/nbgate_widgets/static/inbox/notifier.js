// A desktop notification, for those who ask. It can show on a locked screen, so it gives only a count.

import { el } from "../text.js";

const SETTING = `nbgate:notify:${document.body.dataset.baseUrl}`;

function stored(value) {
  try {
    if (value !== undefined) localStorage.setItem(SETTING, value);
    return localStorage.getItem(SETTING) === "true";
  } catch {
    return false; // The browser keeps nothing, so the choice lasts as long as the page.
  }
}

export class Notifier {
  #shown = null;

  constructor(showProblem, onclick) {
    Object.assign(this, { showProblem, onclick });
    const checked = stored() && globalThis.Notification?.permission === "granted";
    this.box = el("input", { type: "checkbox", checked, onchange: () => this.#choose() });
    this.element = el("label", { className: "check" }, this.box, "Desktop notifications");
  }

  update(count, hasGrown) {
    if (count === 0) this.#shown?.close();
    if (!hasGrown || !this.box.checked || (document.hasFocus() && !location.search)) return;
    const body = count === 1 ? "A call waits for your answer." : `${count} calls wait for your answer.`;
    try {
      // One tag, so that several open inboxes show one notification.
      this.#shown = new Notification("nbgate", { body, tag: SETTING, renotify: true });
    } catch {
      return; // Phones allow them only from a service worker.
    }
    this.#shown.onclick = () => {
      focus();
      this.onclick();
      this.#shown.close();
    };
  }

  async #choose() {
    this.showProblem("");
    if (this.box.checked && (await globalThis.Notification?.requestPermission()) !== "granted") {
      this.box.checked = false;
      this.showProblem(
        isSecureContext
          ? "The browser blocks notifications from this site. Allow them in its site settings."
          : "Browsers show notifications only for sites on HTTPS or localhost.",
      );
    }
    stored(this.box.checked);
  }
}
