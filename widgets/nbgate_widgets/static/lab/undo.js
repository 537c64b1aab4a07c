// The Undo buttons in cells' outputs, which are hidden and do nothing without the plugin.

import { api, get, oneAtATime, sleep } from "../inbox/server.js";
import { act } from "../outcome.js";
import { el, revealed } from "../text.js";
import { onOutputButton } from "./outputs.js";

const BUTTON = "button.nbgate-undo[data-nbgate-call]";
const UNDONE = "nbgate-is-undone";
const PACE_MS = 300;
/** Several, since an earlier undo can end after a later one. */
const LATEST_UNDOS = 10;

const outcomeOf = (key) => get(`inbox/outcomes/${encodeURIComponent(key)}`);

/** Replace the status beside a button. With no text, there is none. */
function setStatus(button, text) {
  button.parentElement?.querySelector(".nbgate-undo-status")?.remove();
  if (text) button.after(el("span", { className: "nbgate-undo-status", role: "status", tabIndex: -1 }, revealed(text)));
}

function showUndone(button, isUndone) {
  const line = button.parentElement;
  if (!line || line.classList.contains(UNDONE) === isUndone) return;
  line.classList.toggle(UNDONE, isUndone);
  setStatus(button, isUndone ? "Undone." : "");
}

/** Handles clicks, and hides the button of a call that has been undone, from here or elsewhere. */
export class UndoButtons {
  /** Whether each call is undone, by its key. Any new undo clears this cache. */
  #isUndone = new Map();
  #latestUndos = "";
  #haveCallsChanged = true;

  /** An `auditor` is given everyone's calls, unless they name themselves. */
  constructor(auditor) {
    this.auditor = auditor;
    onOutputButton(BUTTON, (button) => this.#undo(button));
  }

  callsChanged() {
    this.#haveCallsChanged = true;
  }

  /** Bring the rendered buttons up to date. The plugin calls this on a timer. */
  update = oneAtATime(async () => {
    const buttons = [...document.querySelectorAll(`.jp-OutputArea ${BUTTON}`)].filter((button) => button.parentElement.checkVisibility());
    if (!buttons.length) return;
    if (this.#haveCallsChanged) await this.#expireCache();
    for (const button of buttons) {
      const key = button.dataset.nbgateCall;
      if (!this.#isUndone.has(key)) this.#isUndone.set(key, (await outcomeOf(key).catch(() => ({}))).since === "undone");
      if (!button.disabled) showUndone(button, this.#isUndone.get(key));
    }
    await sleep(PACE_MS);
  });

  async #expireCache() {
    this.#haveCallsChanged = false;
    const page = await get("api/tools/calls", { tool: "undo", limit: LATEST_UNDOS, user: this.auditor }).catch(() => null);
    const latest = JSON.stringify(page?.calls.map(({ key, status }) => [key, status]));
    if (latest !== this.#latestUndos) this.#isUndone.clear();
    this.#latestUndos = latest;
  }

  async #undo(button) {
    const key = button.dataset.nbgateCall;
    setStatus(button, "");
    button.disabled = true;
    try {
      await act(api, "undo", await outcomeOf(key), button);
      this.#isUndone.set(key, true);
      showUndone(button, true);
      button.nextElementSibling?.focus({ preventScroll: true });
    } catch (error) {
      setStatus(button, error.message);
    }
    button.disabled = false;
  }
}
