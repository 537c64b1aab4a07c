// The pieces that the views share. Like the card's, they only ever make text nodes.

import { rulePlace } from "../content.js";
import { el, revealed } from "../text.js";
import { root } from "./server.js";

let serial = 0;

export const TONES = {
  __proto__: null,
  ok: "good", allow: "good", approved: "good",
  denied: "barred", deny: "barred", rejected: "barred", warning: "barred",
  error: "bad", unknown: "bad", failed: "bad",
  applied: "good", overruled: "open",
  waiting: "open", running: "open", pending: "open", ask: "open",
};

export const muted = (text) => el("span", { className: "muted" }, revealed(text));
export const code = (text) => el("code", {}, revealed(text));
export const note = (...parts) => el("p", { className: "muted" }, ...parts);
export const state = (word) => el("span", { className: `state tone-${TONES[word] ?? "none"}` }, revealed(word));

export function action(label, onclick, more = {}) {
  return el("button", { type: "button", className: "action", onclick, ...more }, label);
}

export function notice(text, tone) {
  return el("p", { className: `notice tone-${tone}` }, revealed(text));
}

export function field(label, control) {
  control.id = `field-${++serial}`;
  return el("div", { className: "field" }, el("label", { htmlFor: control.id }, label), control);
}

/** A path from the server's root folder, as JupyterLab shows it. */
export function short(path) {
  return path.startsWith(`${root}/`) ? path.slice(root.length + 1) : path;
}

export const place = (rule) => rulePlace(rule, short);

export function moment(iso, { inFull = false, timeStyle = "medium" } = {}) {
  const date = new Date(iso);
  if (Number.isNaN(date.getTime())) return revealed(iso);
  const isToday = date.toDateString() === new Date().toDateString();
  const full = date.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const dated = date.toLocaleString([], { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  return el("time", { dateTime: iso, title: full }, inFull ? full : isToday ? date.toLocaleTimeString([], { timeStyle }) : dated);
}

export function took(ms) {
  if (!ms) return "";
  if (ms < 1000) return `${Math.max(1, Math.round(ms))} ms`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.round(ms / 60_000)} min`;
}

/** `columns` maps a heading to its cell in a row. On a phone, each row wraps like a sentence. */
export function table(label, columns, rows) {
  const shown = Object.entries(columns).filter(([, cell]) => cell);
  const named = (heading) => `column-${heading.toLowerCase().replaceAll(" ", "-")}`;
  // The roles are spelt out, since a table that is not displayed as one loses them.
  const head = shown.map(([heading]) => el("th", { scope: "col", role: "columnheader", className: named(heading) }, heading));
  const cells = (row) => shown.map(([heading, cell]) => el("td", { role: "cell", className: named(heading) }, cell(row)));
  return el(
    "table",
    { className: "listing", role: "table", "aria-label": label },
    el("thead", {}, el("tr", { role: "row" }, ...head)),
    el("tbody", {}, ...rows.map((row) => el("tr", { role: "row" }, ...cells(row)))),
  );
}

export function facts(entries) {
  const pair = ([name, value]) => [el("dt", {}, name), el("dd", {}, typeof value === "string" ? revealed(value) : value)];
  return el("dl", { className: "facts" }, ...Object.entries(entries).filter(([, value]) => value).flatMap(pair));
}

export function part(title, ...content) {
  return el("section", { className: "part" }, el("h2", {}, title), ...content);
}

/** A heading, a line for what has happened or gone wrong, and a body that is loaded. */
export class View {
  #latestLoad = 0;

  constructor(title, ...tools) {
    this.title = title;
    this.heading = el("h1", { tabIndex: -1 }, title);
    this.head = el("div", { className: "head" }, this.heading, ...tools);
    this.message = el("div", { className: "message", role: "status", tabIndex: -1 });
    this.body = el("div", { className: "body" });
    this.element = el("div", { className: "view", hidden: true }, this.head, this.message, this.body);
  }

  say(text, tone = "good") {
    this.message.replaceChildren(...(text ? [notice(text, tone)] : []));
  }

  /** Draw the result of `request`, unless a later load has begun. Returns whether it was drawn. */
  async load(request, draw) {
    const loadId = ++this.#latestLoad;
    this.body.ariaBusy = "true";
    this.say("");
    try {
      const reply = await request;
      if (loadId !== this.#latestLoad) return false;
      this.body.replaceChildren(...draw(reply).filter(Boolean));
      return true;
    } catch (error) {
      if (loadId !== this.#latestLoad) return false;
      this.body.replaceChildren();
      this.say(error.message, "bad");
      return false;
    } finally {
      if (loadId === this.#latestLoad) this.body.ariaBusy = null;
    }
  }

  /** A button that sends a request once, reloads the view, and reports the outcome. */
  act(label, request, reload, more) {
    const onclick = async ({ target, detail }) => {
      // The second half of a double click would land on whatever has taken this button's place.
      if (detail > 1) return;
      target.disabled = true;
      const [text, tone] = await request(target).then((said) => [said, "good"], (error) => [error.message, "bad"]);
      await reload();
      this.say(text, tone);
      this.message.focus();
    };
    return action(label, onclick, more);
  }
}
