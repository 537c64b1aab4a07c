// What a call read, and the calls that wrote those files, as a small graph.

import { el, revealed } from "../text.js";
import { href } from "./address.js";
import { moment } from "./parts.js";

const remark = (text, more = "") => el("span", { className: `nbgate-remark${more}` }, revealed(text));

function file({ path, note, change, out_of_date: isOutOfDate, writer }) {
  const stale = change || isOutOfDate ? " nbgate-stale" : "";
  const name = el("code", { className: `nbgate-node${stale}` }, revealed(path));
  const written = writer && el("ul", { "aria-label": "Written by" }, call(writer, true));
  return el("li", {}, name, " ", note && remark(note, stale), written);
}

function call({ key, tool, code, approval, created_at: when, sources, notes }, isEarlier) {
  const title = isEarlier
    ? [el("a", { href: href({ view: "history", call: key }) }, revealed(tool)), " ", remark(`${approval} · `), moment(when), el("pre", {}, revealed(code))]
    : [el("b", {}, "This call")];
  const step = el("div", { className: "nbgate-step" }, ...title, ...notes.map((text) => el("div", {}, remark(text))));
  return el("li", {}, step, sources.length > 0 && el("ul", { "aria-label": "It read" }, ...sources.map(file)));
}

export const fileGraph = (lineage) => el("ul", { className: "nbgate-lineage", "aria-label": "Lineage" }, file(lineage));
export const callGraph = (lineage) => el("ul", { className: "nbgate-lineage", "aria-label": "Lineage" }, call(lineage, false));
