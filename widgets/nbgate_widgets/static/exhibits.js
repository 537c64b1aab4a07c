// Sample rows and images.

import { el, revealed } from "./text.js";

function cell(now, was) {
  if (was === null || was === undefined) return el("td", {}, revealed(now));
  const shown = (text) => revealed(text || "(empty)");
  return el("td", {}, el("del", {}, shown(was)), " → ", el("ins", {}, shown(now)));
}

export function sampleTable({ kind, caption, columns, rows }) {
  const table = el(
    "table",
    { "aria-label": caption },
    el("thead", {}, el("tr", {}, ...columns.map((name) => el("th", { scope: "col" }, revealed(name))))),
    el("tbody", {}, ...rows.map(({ cells, was }) => el("tr", {}, ...cells.map((now, n) => cell(now, was[n]))))),
  );
  const frame = { className: `nbgate-rows nbgate-rows-${kind}`, tabIndex: 0, role: "group", "aria-label": caption };
  return el("figure", {}, el("figcaption", {}, revealed(caption)), el("div", frame, table));
}

// A canvas needs no URL, so no page's content security policy has to allow one.
function picture(png, label) {
  const bytes = Uint8Array.from(atob(png), (char) => char.charCodeAt(0));
  const header = new DataView(bytes.buffer);
  const size = { width: header.getUint32(16), height: header.getUint32(20) };
  const canvas = el("canvas", { ...size, role: "img", "aria-label": label });
  createImageBitmap(new Blob([bytes], { type: "image/png" })).then(
    (bitmap) => canvas.getContext("2d").drawImage(bitmap, 0, 0),
    () => canvas.replaceWith("The image cannot be drawn."),
  );
  return canvas;
}

export function thumbnails(images, name) {
  const figure = ({ side, png }) =>
    el("figure", {}, el("figcaption", {}, side === "before" ? "Before" : "After"), picture(png, `${name}, ${side}`));
  return el("div", { className: "nbgate-images" }, ...images.map(figure));
}
