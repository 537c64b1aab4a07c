// How each edited column changed: its commonest changes, and its values before and after.

import { change } from "./exhibits.js";
import { counted, el, revealed } from "./text.js";

const MAX_UNFOLDED = 4;

const cells = (count) => counted(count, "cell");

function histogram({ low, high, before, after }, name) {
  const bars = (counts, side) => {
    const most = Math.max(...counts);
    const bar = (count) => {
      const element = el("span", { title: count.toLocaleString() });
      // A bin with one value must not look empty.
      element.style.height = count ? `max(${(100 * count) / most}%, 2px)` : "0";
      return element;
    };
    return [el("span", {}, side), el("span", { className: `nbgate-bars nbgate-bars-${side}` }, ...counts.map(bar))];
  };
  const label = `${name}, from ${low} to ${high}. Before: ${before.join(", ")}. After: ${after.join(", ")}.`;
  return el(
    "div",
    { className: "nbgate-histogram", role: "img", "aria-label": label },
    ...bars(before, "before"),
    ...bars(after, "after"),
    el("span", { className: "nbgate-axis" }, el("span", {}, revealed(low)), el("span", {}, revealed(high))),
  );
}

function column({ table, name, cells: count, pattern, changes, histogram: counts }) {
  const others = count - changes.reduce((sum, each) => sum + each.count, 0);
  const line = (each) =>
    el("li", {}, ...change(each.was, each.now), each.count > 1 && el("span", { className: "nbgate-muted" }, ` (${cells(each.count)})`));
  return el(
    "li",
    {},
    el(
      "div",
      {},
      el("div", { className: "nbgate-name" }, revealed(table ? `${table}: ${name}` : name)),
      el("div", { className: "nbgate-muted" }, revealed(pattern ? `${cells(count)}, ${pattern}` : cells(count))),
    ),
    el(
      "ul",
      { className: "nbgate-values" },
      ...changes.map(line),
      others > 0 && el("li", { className: "nbgate-muted" }, `and ${others.toLocaleString()} more`),
    ),
    counts && histogram(counts, name),
  );
}

export function columnChanges(columns) {
  const list = (some) => el("ul", { className: "nbgate-columns", "aria-label": "Changed columns" }, ...some.map(column));
  if (columns.length <= MAX_UNFOLDED + 1) return list(columns);
  const rest = columns.slice(MAX_UNFOLDED);
  const more = el("details", {}, el("summary", {}, `${rest.length} more columns`), list(rest));
  return el("div", {}, list(columns.slice(0, MAX_UNFOLDED)), more);
}
