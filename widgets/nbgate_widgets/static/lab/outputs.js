// Read and repair nbgate's outputs in a cell's model, which is what a notebook saves.
// `notebook/display/markup.py` writes them.

import { filesChanged } from "../outcome.js";
import { el, revealed } from "../text.js";

const EMPTY = { output_type: "display_data", data: { "text/plain": "", "text/html": "" }, metadata: {} };
const WIDGET = "application/vnd.jupyter.widget-view+json";
let style;

/** A notebook stores text either as a string or as a list of lines. */
export const joined = (text) => [text ?? ""].flat().join("");

function htmlOf(cell) {
  const { outputs } = cell.model;
  return Array.from({ length: outputs.length }, (_, n) => joined(outputs.get(n).data["text/html"]));
}

const linkAt = (cell, id) => htmlOf(cell).findIndex((html) => html.includes(`nbgate/confirmations/${id}"`));

/** The confirmations of the cell's rows that do not yet say how their call ended. */
export const unfinished = (cell) =>
  htmlOf(cell).flatMap((html) => [...html.matchAll(/ data-nbgate-asked="([0-9a-f]+)"/g)].map((match) => match[1]));

/** Whether any call's row was drawn by the kernel, and not here. */
export const hasKernelsRow = (cell) => htmlOf(cell).some((html) => /<details class="nbgate-row [\w-]+"(?! data-nbgate-ended)/.test(html));

/** Call `act(button)` when a button that matches `selector` is clicked in any cell's output. */
export function onOutputButton(selector, act) {
  const buttonOf = (event) => event.target.closest?.(`.jp-OutputArea ${selector}`);
  document.addEventListener("click", (event) => buttonOf(event) && event.detail < 2 && act(buttonOf(event)));
  // Otherwise JupyterLab takes Enter as the shortcut that edits the cell.
  document.addEventListener("focusin", (event) => buttonOf(event)?.setAttribute("data-lm-suppress-shortcuts", "true"));
}

export const hasCard = (cell, id) => linkAt(cell, id) >= 0;

/** Empty the output of a card's widget, which after a reload says "Loading" for ever. */
export function clearWidget(cell, id) {
  const { outputs } = cell.model;
  const index = linkAt(cell, id) - 1;
  if (index >= 0 && WIDGET in outputs.get(index).data) outputs.set(index, EMPTY);
}

function drawn(outcome) {
  const { key, call_id: id, status, title, decision, cause } = outcome;
  const mark = status === "ok" ? "✓" : "✕";
  const facts = [status !== "ok" && status !== "denied" && status, decision, outcome.since].filter(Boolean).join(" · ");
  const said = [cause, filesChanged(outcome), outcome.kept_count > 0 && `Not applied, but kept: %tool apply ${id}`].filter(Boolean);
  const hint = outcome.can_undo && `To undo: %tool undo ${id}`;
  const part = (name, text) => el("span", { className: `nbgate-${name}` }, revealed(text));
  const note = (text) => el("pre", { className: "nbgate-note" }, revealed(text));
  const button = el("button", { hidden: true, className: "nbgate-undo", "data-nbgate-call": key }, "Undo");
  const row = el(
    "details",
    { className: `nbgate-row nbgate-${status}`, "data-nbgate-ended": key, open: true },
    el("summary", {}, part("mark", mark), " ", part("title", title), " ", part("facts", facts)),
    ...said.map(note),
    hint && el("div", { className: "nbgate-undoable" }, button, note(hint)),
  );
  return { row, text: [`${mark} ${title} · ${facts}`, ...said, hint].filter(Boolean).join("\n") };
}

/** The output's data with the unfinished row replaced. What that row showed so far is kept. */
function withRow(data, id, { row, text }) {
  const template = el("template", { innerHTML: joined(data["text/html"]) });
  const old = template.content.querySelector(`[data-nbgate-asked="${id}"]`);
  const [mark, title, facts] = [...old.firstElementChild.children].map((part) => part.textContent);
  // Both are inert here. In the page's own document, a notebook's HTML could load and run things.
  const inert = template.content.ownerDocument.adoptNode(row);
  inert.firstElementChild.after(...[...old.children].slice(1));
  old.replaceWith(inert);
  let plain = joined(data["text/plain"]).replace(`${mark} ${title} · ${facts}`, () => text);
  // The end of `%%agent`'s footer, which the kernel can no longer update.
  const doing = template.content.querySelector(".nbgate-doing");
  if (doing && plain.endsWith(doing.textContent)) plain = plain.slice(0, -doing.textContent.length);
  doing?.remove();
  return { ...data, "text/html": template.innerHTML, "text/plain": plain };
}

export async function showOutcome(cell, id, outcome) {
  style ??= await (await fetch(new URL("../activity.css", import.meta.url))).text();
  if (cell.isDisposed) return;
  const { outputs } = cell.model;
  clearWidget(cell, id);
  if (hasCard(cell, id)) outputs.set(linkAt(cell, id), EMPTY);
  const html = htmlOf(cell);
  const index = html.findIndex((each) => each.includes(` data-nbgate-asked="${id}"`));
  if (index >= 0) {
    outputs.set(index, { ...EMPTY, data: withRow(outputs.get(index).data, id, drawn(outcome)) });
  } else if (!html.some((each) => each.includes(` data-nbgate-ended="${outcome.key}"`))) {
    const { row, text } = drawn(outcome);
    const frame = el("div", { className: "nbgate tex2jax_ignore mathjax_ignore" }, el("style", {}, style), row);
    outputs.add({ ...EMPTY, data: { "text/plain": text, "text/html": frame.outerHTML } });
  }
}
