// What became of a call after its card was answered, with Undo.

import { el, revealed } from "./text.js";

const POLL_MS = 300;
const SLOW_POLL_MS = 2000;
const QUIET_MS = 1000;
const MAX_NAMED = 3;
/** Dispatched on the window when any button on the page has undone or applied a call. */
const ACTED = "nbgate-acted";
const ENDINGS = { ok: "Done.", error: "It then failed.", denied: "It was then denied.", expired: "It then expired.", cancelled: "It was then cancelled.", unknown: "It was cut off." };
const SINCE = { undone: "Undone since.", "partly undone": "Partly undone since.", applied: "Applied since.", overruled: "Overruled since." };

/** Undo a call, or apply its kept changes. While that takes long, its progress and Stop follow `button`. */
export async function act(api, verb, { call_id: id, run_id: run }, button, paths) {
  const name = encodeURIComponent(id);
  const text = el("span");
  const onclick = ({ target }) => {
    target.disabled = true;
    api.request("POST", `inbox/progress/${name}/stop`, "{}").catch(() => (target.disabled = false));
  };
  const line = el("span", { className: "nbgate-progress" }, text, " ", el("button", { type: "button", className: "nbgate-small", onclick }, "Stop"));
  let isOver = false;
  const follow = async () => {
    if (isOver) return;
    const progress = await api.request("GET", `inbox/progress/${name}`).catch(() => ({}));
    if (isOver) return;
    if (progress.text) text.textContent = progress.text;
    if (progress.text && !line.isConnected) button.after(line);
    setTimeout(follow, POLL_MS);
  };
  setTimeout(follow, QUIET_MS);
  try {
    return await api.request("POST", `api/tools/calls/${name}/${verb}`, JSON.stringify({ run_id: run, paths }));
  } finally {
    isOver = true;
    line.remove();
    window.dispatchEvent(new Event(ACTED));
  }
}

export function fileNames({ files, file_count: count }) {
  const named = files.slice(0, MAX_NAMED).map(({ path }) => path);
  return named.join(", ") + (count > named.length ? ` and ${(count - named.length).toLocaleString()} more` : "");
}

export const filesChanged = (outcome) => (outcome.file_count ? `It changed ${fileNames(outcome)}.` : "");

function sentences(outcome, wasApproved) {
  const { status, is_final: isFinal, kept_count: kept, since, cause } = outcome;
  if (!isFinal) return [outcome.asks_again ? "The call asks again, on a new card." : wasApproved && "Running…"];
  const unapplied = kept === 1 ? "1 change was not applied, and is kept." : `${kept.toLocaleString()} changes were not applied, and are kept.`;
  const ending = wasApproved ? [!(status === "ok" && outcome.file_count) && ENDINGS[status], cause] : [];
  return [...ending, filesChanged(outcome), wasApproved && status !== "ok" && kept > 0 && unapplied, SINCE[since]];
}

export class Outcome {
  #timer;
  #polls = 0;
  #drawn = "";
  #listening = new AbortController();
  #text = el("span", { className: "nbgate-outcome" });
  #problem = el("div", { className: "nbgate-problem", role: "alert" });
  buttons = el("div", { className: "nbgate-acts" });

  /** `status` is the card's status line, which this adds to. Only `showsChanges` offers Apply. */
  constructor(api, id, status, { wasApproved, showsChanges }) {
    Object.assign(this, { api, id, status, wasApproved, showsChanges });
    status.append(" ", this.#text);
    status.after(this.buttons, this.#problem);
    window.addEventListener(ACTED, () => this.#refresh(), { signal: this.#listening.signal });
    // By then most calls have ended, and a card in a cell has made way for its row.
    this.#timer = setTimeout(() => this.#refresh(), POLL_MS);
  }

  dispose() {
    this.#listening.abort();
    clearTimeout(this.#timer);
  }

  async #refresh() {
    const outcome = await this.api.request("GET", `inbox/outcomes/${encodeURIComponent(this.id)}`).catch((error) => error);
    if (this.#listening.signal.aborted || outcome.status === 404) return;
    if (!(outcome instanceof Error)) this.#draw(outcome);
    if (outcome.is_final) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#refresh(), ++this.#polls < 20 ? POLL_MS : SLOW_POLL_MS);
  }

  #draw(outcome) {
    if (JSON.stringify(outcome) === this.#drawn) return;
    this.#drawn = JSON.stringify(outcome);
    const said = sentences(outcome, this.wasApproved).filter(Boolean);
    this.#text.replaceChildren(revealed(said.map((text) => (/[.!?…]$/.test(text) ? text : `${text}.`)).join(" ")));
    const failed = this.wasApproved && outcome.is_final && outcome.status !== "ok";
    this.status.closest(".nbgate-card").classList.toggle("nbgate-failed", failed);
    const canApply = this.showsChanges && outcome.kept_count > 0 && !this.wasApproved;
    const offers = [outcome.can_undo && this.#button("Undo", "undo", outcome), canApply && this.#button("Apply after all", "apply", outcome)];
    this.buttons.replaceChildren(...offers.filter(Boolean));
  }

  #button(label, verb, outcome) {
    const onclick = async ({ target, detail }) => {
      // The second half of a double click on Approve could land here.
      if (detail > 1) return;
      target.disabled = true;
      this.#problem.replaceChildren();
      await act(this.api, verb, outcome, target).catch((error) => this.#problem.append(revealed(error.message)));
      await this.#refresh();
      target.disabled = false;
      this.status.tabIndex = -1;
      if (document.activeElement === document.body) this.status.focus({ preventScroll: true });
    };
    return el("button", { type: "button", onclick }, label);
  }
}
