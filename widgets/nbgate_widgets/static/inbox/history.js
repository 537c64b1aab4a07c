// Past calls, a page at a time.

import { el, revealed } from "../text.js";
import { href } from "./address.js";
import { chart } from "./chart.js";
import { Filters, filtersOf } from "./filters.js";
import { action, moment, muted, short, state, table, took, View } from "./parts.js";
import { get } from "./server.js";

export class History extends View {
  #query = {};
  #page = null;
  #charted = null;
  #choices = null;

  constructor() {
    super("History");
    this.filters = new Filters();
    this.chart = el("div", { className: "chart-place" });
    // New rows wait for a click, since adding them would move other rows under the pointer.
    this.newer = action("Show new calls", () => this.#reload(), { hidden: true });
    this.head.append(this.newer);
    this.head.after(this.filters.element, this.chart);
  }

  /** `cameFrom` is the key of the call that was open until now. */
  async show(query, cameFrom) {
    const where = filtersOf(query);
    const turned = this.body.contains(document.activeElement);
    this.#query = { ...where, before: query.before, after: query.after };
    this.newer.hidden = true;
    this.filters.set(where);
    if (!turned) this.#offerChoices();
    if (!turned) this.#drawChart(where);
    const request = Promise.all([get("api/tools/calls", this.#query), this.#choices]);
    await this.load(request, ([page, choices]) => this.#draw(page, choices?.is_auditor));
    if (turned) this.heading.focus();
    if (cameFrom) this.body.querySelector(`[data-key="${CSS.escape(cameFrom)}"]`)?.focus();
  }

  async grew() {
    if (!this.#page || this.#page.newer !== null || !this.newer.hidden) return;
    const query = this.#query;
    const latest = await get("api/tools/calls", { ...filtersOf(query), limit: 1 }).catch(() => null);
    if (query !== this.#query || !latest?.calls.length || latest.calls[0].seq === this.#page.calls[0]?.seq) return;
    if (this.#page.calls.length) this.newer.hidden = false;
    else if (!this.filters.element.contains(document.activeElement)) this.show(query);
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

  async #drawChart(where) {
    const request = get("inbox/chart", where).catch(() => null);
    this.#charted = request;
    const reply = await request;
    if (request === this.#charted) this.chart.replaceChildren(...(reply ? [chart(reply)] : []));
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
      Call: (call) => el("a", opens(call), revealed(call.summary || call.tool)),
      Status: (call) => state(call.status),
      User: isAuditor && ((call) => revealed(call.user ?? "")),
      Tool: (call) => revealed(call.tool),
      "Decided by": (call) => call.decider && revealed(call.decider),
      From: (call) => (call.notebook || call.run_name) && muted([call.notebook && short(call.notebook), call.run_name].filter(Boolean).join(" · ")),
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
