// The parts that only a draft's card has: its list of steps, and its final status line.

import { notApproved } from "./content.js";
import { counted, el, revealed } from "./text.js";

/** The checkboxes' text for a draft whose changes are already in the real files. */
export const KEEPING = { does: "Approve keeps", rest: "What is left out is taken back." };

/** The folded list of steps. `send(verb, body)` posts an answer. Null on any other card. */
export function steps({ kind, draft }, send) {
  if (kind !== "draft") return null;
  const total = draft.steps.length;
  const items = draft.steps.map(({ summary }, index) => {
    const number = index + 1;
    const show = el(
      "button",
      {
        type: "button",
        className: "nbgate-quiet",
        "aria-label": `Show the draft as of step ${number}`,
        onclick: () => send("reject", { show_step: number }),
      },
      "Show as of here",
    );
    const offer = number === draft.shown ? el("span", { className: "nbgate-muted" }, "Shown") : show;
    const className = number > draft.shown ? "nbgate-muted" : "";
    return el("li", { className }, el("span", {}, revealed(summary)), !draft.is_direct && total > 1 && offer);
  });
  const title = draft.shown < total ? `As of step ${draft.shown} of ${total}` : counted(total, "step");
  const list = el("ol", { className: "nbgate-steps", tabIndex: 0, "aria-label": "Steps" }, ...items);
  return el("details", { open: draft.shown < total }, el("summary", {}, title), list);
}

/** The parts of the status line of a review that is over. */
export function ending({ state, ending, answer, call_id: call }, draft) {
  const code = (text) => el("code", {}, revealed(text));
  if (answer?.show_step) return [revealed(ending)];
  if (draft.is_direct && (answer?.approved || answer?.discard)) {
    if (answer.discard) return ["Discarded. The changes are taken back."];
    return [answer.only ? "The ticked files are kept, and the others are taken back." : "All are kept."];
  }
  if (answer?.discard) return ["Discarded. For a while, you can still use ", code(`%tool apply ${call}`)];
  if (answer?.approved) return null;
  return [revealed(`${notApproved(state, ending)} The draft is kept: `), code("%tool review")];
}
