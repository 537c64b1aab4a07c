// The latest calls that changed files or a server's rows, each with Undo.

import { href } from "../inbox/address.js";
import { moment } from "../inbox/parts.js";
import { api, get, oneAtATime, sleep } from "../inbox/server.js";
import { act, fileNames } from "../outcome.js";
import { el, revealed } from "../text.js";
import { Section, smallButton } from "./section.js";

const MAX_LISTED = 10;
const PACE_MS = 500;

export class Recent extends Section {
  #drawn = "";
  #isHeld = false;

  /** An `auditor` is given everyone's calls, unless they name themselves. */
  constructor(auditor) {
    super("Recent changes");
    this.auditor = auditor;
    this.body.addEventListener("pointerleave", () => this.#isHeld && this.refresh());
  }

  refresh = oneAtATime(async () => {
    try {
      const page = await get("api/tools/calls", { changed: "true", limit: 3 * MAX_LISTED, user: this.auditor });
      // An undo shows on the call that it undid.
      this.#draw(page.calls.filter((call) => call.tool !== "undo").slice(0, MAX_LISTED));
    } catch (error) {
      this.showProblem(error.message);
      this.#drawn = "";
    }
    await sleep(PACE_MS);
  });

  #draw(calls) {
    if (JSON.stringify(calls) === this.#drawn) return;
    // A new row would put another call's Undo under the pointer.
    const first = this.body.querySelector("li")?.dataset.key;
    this.#isHeld = Boolean(first) && first !== calls[0]?.key && this.body.matches(":hover");
    if (this.#isHeld) return;
    this.#drawn = JSON.stringify(calls);
    this.showProblem("");
    const focused = this.body.contains(document.activeElement) && document.activeElement.closest("li")?.dataset.key;
    const list = el("ul", { className: "nbgate-items" }, ...calls.map((call) => this.#row(call)));
    this.body.replaceChildren(calls.length ? list : el("p", { className: "nbgate-empty" }, "No call has changed a file yet."));
    if (focused) list.querySelector(`[data-key="${CSS.escape(focused)}"] a`)?.focus({ preventScroll: true });
  }

  #row(call) {
    const { key, title, since } = call;
    const problem = el("p", { className: "nbgate-message", role: "alert" });
    const link = el("a", { href: href({ view: "history", call: key }), title }, revealed(title));
    const undo = async ({ target, detail }) => {
      if (detail > 1) return;
      link.focus({ preventScroll: true });
      target.disabled = true;
      problem.replaceChildren();
      try {
        await act(api, "undo", call, target);
        target.replaceWith(el("span", { className: "nbgate-since", role: "status" }, "Undone"));
      } catch (error) {
        problem.append(revealed(error.message));
        target.disabled = false;
      }
    };
    const what = title.endsWith(fileNames(call)) ? call.notebook_path?.split("/").at(-1) : fileNames(call);
    return el(
      "li",
      { "data-key": key, className: since === "undone" ? "nbgate-undone" : "" },
      link,
      since === "undone" ? el("span", { className: "nbgate-since" }, "Undone") : smallButton("Undo", undo, { "aria-label": `Undo: ${title}` }),
      el("div", { className: "nbgate-detail" }, moment(call.created_at, { timeStyle: "short" }), since === "partly undone" && " · partly undone", what && revealed(` · ${what}`)),
      problem,
    );
  }
}
