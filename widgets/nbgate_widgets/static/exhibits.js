// Sample rows and images.

import { el, revealed } from "./text.js";

/** An old value and its new one. */
export function change(was, now) {
  const shown = (text) => revealed(text || "(empty)");
  return [el("del", {}, shown(was)), " → ", el("ins", {}, shown(now))];
}

function cell(now, was) {
  return el("td", {}, ...(was === null || was === undefined ? [revealed(now)] : change(was, now)));
}

export function rowTable({ kind, columns, rows }, label, { numbered = false } = {}) {
  const heading = (name) => el("th", { scope: "col" }, revealed(name));
  const row = ({ number, cells, was }) =>
    el("tr", {}, numbered && el("th", { scope: "row" }, number.toLocaleString()), ...cells.map((now, n) => cell(now, was[n])));
  const table = el(
    "table",
    { "aria-label": label },
    el("thead", {}, el("tr", {}, numbered && heading("Row"), ...columns.map(heading))),
    el("tbody", {}, ...rows.map(row)),
  );
  return el("div", { className: `nbgate-rows nbgate-rows-${kind}`, tabIndex: 0, role: "group", "aria-label": label }, table);
}

// A canvas needs no URL, so no page's content security policy has to allow one.
function picture(data, label, type = "image/png") {
  const bytes = Uint8Array.from(atob(data), (char) => char.charCodeAt(0));
  const header = new DataView(bytes.buffer);
  // With its size known at once, nothing moves when it is drawn.
  const isSized = type === "image/png" && bytes.length >= 24;
  const size = isSized ? { width: header.getUint32(16), height: header.getUint32(20) } : {};
  const canvas = el("canvas", { ...size, role: "img", "aria-label": label });
  createImageBitmap(new Blob([bytes], { type })).then(
    (bitmap) => {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
      canvas.getContext("2d").drawImage(bitmap, 0, 0);
    },
    () => canvas.replaceWith("The image cannot be drawn."),
  );
  return canvas;
}

export function pictures(drawn) {
  const figure = ({ mime, data, caption }) => el("figure", {}, el("figcaption", {}, revealed(caption)), picture(data, caption, mime));
  return el("div", { className: "nbgate-stack" }, ...drawn.map(figure));
}

export function thumbnails(images, name) {
  const figure = ({ side, png }) =>
    el("figure", {}, el("figcaption", {}, side === "before" ? "Before" : "After"), picture(png, `${name}, ${side}`));
  return el("div", { className: "nbgate-images" }, ...images.map(figure));
}
