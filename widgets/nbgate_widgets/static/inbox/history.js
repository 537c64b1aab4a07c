// Past calls, a page at a time.

import { notebookLink } from "../links.js";
import { el, revealed } from "../text.js";
import { href } from "./address.js";
import { chart } from "./chart.js";
import { Filters, filtersOf } from "./filters.js";
import { fileGraph } from "./lineage.js";
import { action, moment, muted, note, part, short, state, table, took, View } from "./parts.js";
import { api, get, oneAtATime, sleep } from "./server.js";

const MAX_FILES = 2;
const PACE_MS = 500;

function files({ files: changed, file_count: count, workspace }) {
  const link = ({ path, kind }) => {
    if (kind === "rows") return el("div", {}, revealed(path));
    const address = href({ view: "history", path: short(path.startsWith("/") ? path : `${workspace}/${path}`) });
    return el("div", {}, el("a", { href: address, className: kind, title: `${kind}. Show this file's history` }, revealed(path)));
  };
  const named = changed.slice(0, count > MAX_FILES + 1 ? MAX_FILES : MAX_FILES + 1);
  return count > 0 && el("div", {}, ...named.map(link), count > named.length && muted(`and ${(count - named.length).toLocaleString()} more`));
}

function from({ notebook, notebook_path: path, script, run_name: run }) {
  const file = notebook ? notebookLink(api, notebook, path) : script && revealed(short(script));
  return (file || run) && el("span", {}, file, file && run && " · ", run && revealed(run));
}

export class History extends View {
  #query = {};
  #page = null;
  #loading = null;
  #charted = null;
  #choices = null;

  constructor() {
    super("History");
    this.filters = new Filters();
    this.chart = el("div", { className: "chart-place" });
    this.lineage = el("div", { className: "message" });
    // New rows wait for a click if adding them would move other rows under the pointer.
    this.newer = action("Show new calls", () => this.#reload(), { hidden: true });
    this.head.append(this.newer);
    this.head.after(this.filters.element, this.chart, this.lineage);
    this.body.addEventListener("pointerleave", () => this.newer.hidden || this.update());
  }

  /** `cameFrom` is the key of the call that was open until now. */
  async show(query, cameFrom) {
    const where = filtersOf(query);
    const isPaging = this.body.contains(document.activeElement);
    this.#query = { ...where, before: query.before, after: query.after };
    this.newer.hidden = true;
    this.filters.set(where);
    if (!isPaging) this.#offerChoices();
    if (!isPaging) this.#drawOverview(where);
    this.#page = null;
    const request = Promise.all([get("api/tools/calls", this.#query), this.#choices]);
    this.#loading = this.load(request, ([page, choices]) => this.#draw(page, choices?.is_auditor));
    await this.#loading;
    if (isPaging) this.heading.focus();
    if (cameFrom) this.body.querySelector(`[data-key="${CSS.escape(cameFrom)}"]`)?.focus();
  }

  update = oneAtATime(async () => {
    await this.#loading;
    const query = this.#query;
    const page = await get("api/tools/calls", query).catch(() => null);
    const choices = await this.#choices;
    if (query !== this.#query || !page || JSON.stringify(page) === JSON.stringify(this.#page)) return;
    this.#redraw(page, choices?.is_auditor);
    await sleep(PACE_MS);
  });

  #redraw(page, isAuditor) {
    const shown = this.#page?.calls ?? [];
    const isHeld = shown.length > 0 && page.calls[0]?.key !== shown[0].key && this.body.matches(":hover");
    const current = (old) => page.calls.find((call) => call.key === old.key) ?? old;
    const focused = this.body.contains(document.activeElement) && document.activeElement.href;
    this.newer.hidden = !isHeld;
    if (!this.#page) this.say("");
    this.body.replaceChildren(...this.#draw(isHeld ? { ...this.#page, calls: shown.map(current) } : page, isAuditor).filter(Boolean));
    if (focused) [...this.body.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
    if (!isHeld) this.#drawOverview(filtersOf(this.#query));
  }

  /**
   * Load the filters' choices. Only the first load is awaited, to learn if rows need a user column.
   */
  #offerChoices() {
    const request = get("inbox/choices").catch(() => null);
    this.#choices ??= request;
    request.then((choices) => {
      if (!choices) return;
      this.#choices = request;
      this.filters.offer(choices);
    });
  }

  #reload() {
    this.heading.focus();
    this.show(filtersOf(this.#query));
  }

  /** Above the list goes a chart of the calls or, for one file, its lineage. */
  async #drawOverview(where) {
    const { path } = where;
    const request = path ? get("inbox/lineage", { path }).catch((error) => error) : get("inbox/chart", where).catch(() => null);
    this.#charted = request;
    this.chart.hidden = Boolean(path);
    this.lineage.hidden = !path;
    const reply = await request;
    if (request !== this.#charted) return;
    if (path) this.lineage.replaceChildren(part("How it came to be", reply instanceof Error ? note(revealed(reply.message)) : fileGraph(reply)));
    else this.chart.replaceChildren(...(reply ? [chart(reply)] : []));
  }

  #draw(page, isAuditor) {
    this.#page = page;
    const where = { view: "history", ...filtersOf(this.#query) };
    const link = (label, values) => el("a", { className: "action", href: href({ ...where, ...values }) }, label);
    const pager = [
      page.newer !== null && link("Newest", {}),
      page.newer !== null && link("Newer", { after: page.newer }),
      page.older !== null && link("Older", { before: page.older }),
    ];
    return [
      page.calls.length ? this.#table(page.calls, isAuditor) : this.#nothing(),
      pager.some(Boolean) && el("nav", { className: "pager", "aria-label": "Pages" }, ...pager),
    ];
  }

  #table(calls, isAuditor) {
    const opens = ({ key }) => ({ href: href({ view: "history", ...this.#query, call: key }), "data-key": key });
    const columns = {
      Call: (call) => el("a", opens(call), revealed(call.title)),
      Status: (call) => state(call.since ?? call.status),
      Files: calls.some((call) => call.file_count) && files,
      User: isAuditor && ((call) => revealed(call.user ?? "")),
      Tool: (call) => revealed(call.tool),
      "Decided by": (call) => call.decider && revealed(call.decider),
      From: from,
      Took: (call) => took(call.duration_ms),
      When: (call) => moment(call.created_at),
    };
    return table("Calls", columns, calls);
  }

  #nothing() {
    if (!Object.values(this.#query).some(Boolean)) return el("p", { className: "empty" }, "No calls yet.");
    return el("p", { className: "empty" }, "No call matches. ", el("a", { href: href({ view: "history" }) }, "Clear the filters"));
  }
}
