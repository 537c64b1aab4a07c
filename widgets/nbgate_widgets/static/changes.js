// Draw a change set, with whatever would be lost listed first.

import { columnChanges } from "./columns.js";
import { thumbnails } from "./exhibits.js";
import { sampleRows } from "./rows.js";
import { block, diffLines, el, folded, revealed } from "./text.js";

const FATES = { deleted: "Deleted", modified: "Changed", renamed: "Renamed", added: "Added" };
const MAX_LOSSES = 4;
const MAX_UNFOLDED = 5;

const factsWithTone = (section, tone) => section.facts.filter((fact) => fact.tone === tone).map((fact) => fact.text);
const items = (className, texts) =>
  texts.length > 0 && el("ul", { className }, ...texts.map((text) => el("li", {}, revealed(text))));

/** A file whose summary has not come yet must not look safe. */
function lossFacts(section) {
  const isUnknown = section.awaits !== null && section.fate === "modified";
  const known = factsWithTone(section, "loss");
  return isUnknown && !known.length ? ["Not compared yet"] : known;
}

/** A line for each file or folder that would lose something. Those that lose most are first. */
export function losses({ sections }) {
  const losing = sections.filter((section) => section.fate === "deleted" || lossFacts(section).length);
  const lines = losing.map((section) => {
    const what = lossFacts(section).join(". ");
    return `${section.name}: ${section.fate === "deleted" ? `deleted${what && `. ${what}`}` : what}`;
  });
  const rest = lines.length - MAX_LOSSES;
  return rest > 1 ? [...lines.slice(0, MAX_LOSSES), `and ${rest} more, below`] : lines;
}

function contents(section, unfolded, origin) {
  const { name, source, columns, samples, members, count, unified } = section;
  const diff = () => block(unified.replace(/^--- .*\n\+\+\+ .*\n/, ""), "Changes", diffLines);
  const rows = (sample) => sampleRows(sample, origin && { ...origin, source });
  const tables = () => el("div", { className: "nbgate-stack" }, columns.length > 0 && columnChanges(columns), ...samples.map(rows));
  const others = count > members.length ? [`and ${(count - members.length).toLocaleString()} more`] : [];
  const names = () => items("nbgate-names", [...members, ...others]);
  const open = unfolded && section.fate !== "deleted";
  const diffFirst = open && !section.summarised && section.awaits === null;
  return [
    samples.length + columns.length > 0 && (unfolded ? tables() : folded("Sample rows", tables)),
    section.thumbnails.length > 0 && thumbnails(section.thumbnails, name),
    members.length > 0 && folded("Names", names),
    unified && (diffFirst ? diff() : folded("As text", diff)),
  ];
}

function label({ fate, name }) {
  return [el("span", { className: `nbgate-fate nbgate-fate-${fate}` }, FATES[fate]), " ", el("span", { className: "nbgate-name" }, revealed(name))];
}

const head = (...parts) => el("div", { className: "nbgate-file-head" }, ...parts);
const lost = (section) => items("nbgate-facts nbgate-lost", factsWithTone(section, "loss"));
const facts = (section) => items("nbgate-facts", factsWithTone(section, "plain"));

function details(section, unfolded, origin) {
  return [
    section.awaits !== null && el("p", { className: "nbgate-muted nbgate-awaited" }, "A summary is on its way…"),
    items("nbgate-facts nbgate-muted", factsWithTone(section, "note")),
    ...contents(section, unfolded, origin),
  ].filter(Boolean);
}

/** With only one file, the card's headline already names it. */
function soleFile(section, origin) {
  return el("div", { className: "nbgate-file" }, items("nbgate-losses", lossFacts(section)), facts(section), ...details(section, true, origin));
}

function drawn(section, unfolded, origin) {
  const title = el("h3", {}, ...label(section));
  if (section.quiet) return el("div", { className: "nbgate-file nbgate-muted" }, head(title, facts(section)));
  return el("div", { className: "nbgate-file" }, head(title, lost(section), facts(section)), ...details(section, unfolded, origin));
}

/** A line for the list of checkboxes, which stands above all the files' details, and those details. */
function fileWithCheckbox(section, unfolded, origin, choices) {
  const { box, note, lines } = choices.of(section);
  const name = el("span", { className: "nbgate-pick" }, el(box ? "label" : "span", {}, box, ...label(section)));
  const more = section.quiet ? [] : details(section, unfolded, origin);
  const aside = note && el("span", { className: "nbgate-muted nbgate-aside" }, revealed(note));
  const line = el("li", { className: section.quiet ? "nbgate-muted" : "" }, head(name, lost(section), !more.length && facts(section), aside), ...lines);
  const title = el("h3", { className: "nbgate-name" }, revealed(section.name));
  return { line, body: more.length > 0 && el("div", { className: "nbgate-file" }, head(title, facts(section)), ...more) };
}

export class Changes {
  #drawn = new Map();

  /**
   * `origin` has the `api`, and the `id` of the confirmation or the call, to fetch more rows by.
   * `choices` gives each file its checkbox, if there are any.
   */
  constructor(diff, origin, choices = null) {
    this.origin = origin;
    this.choices = choices;
    this.element = el("div", { className: "nbgate-changes", tabIndex: 0, role: "group", "aria-label": "What changes" });
    // Scroll bars can be hidden, so a button shows that there is more to approve than is in view.
    this.more = el("button", { type: "button", className: "nbgate-more", hidden: true }, "Show all");
    const unclip = () => {
      this.element.classList.add("nbgate-whole");
      this.release();
    };
    this.element.addEventListener("nbgate-unclip", unclip);
    this.more.onclick = () => {
      unclip();
      this.element.focus({ preventScroll: true });
    };
    this.observer = new ResizeObserver(() => {
      this.more.hidden = true;
      this.more.hidden = this.element.scrollHeight <= this.element.clientHeight + 1;
    });
    this.#draw(diff);
  }

  /** The box keeps its height until `release`, so that no button moves under the pointer. */
  replace(diff) {
    this.element.style.height = `${this.element.getBoundingClientRect().height}px`;
    const focused = document.activeElement;
    const hadFocus = this.element.contains(focused);
    this.#draw(diff);
    this.element.scrollTop = 0;
    if (hadFocus) (focused.isConnected ? focused : this.element).focus({ preventScroll: true });
  }

  /** Let the box resize again. Returns whether its height was being held. */
  release() {
    if (!this.element.style.height) return false;
    this.element.style.height = "";
    return true;
  }

  abandon() {
    for (const line of this.element.querySelectorAll(".nbgate-awaited")) line.textContent = "Its summary was not ready.";
  }

  #draw(diff) {
    const { sections } = diff;
    const prominent = sections.filter((section) => !section.quiet);
    const alone = !this.choices && prominent.length === 1 && diff.headline.endsWith(` ${prominent[0].name}`);
    // Reuse the sections that have not changed, so that they stay folded or open.
    const kept = this.#drawn;
    const unfolded = prominent.length <= MAX_UNFOLDED;
    const make = (section) => {
      if (this.choices) return fileWithCheckbox(section, unfolded, this.origin, this.choices);
      return { body: alone && !section.quiet ? soleFile(section, this.origin) : drawn(section, unfolded, this.origin) };
    };
    this.#drawn = new Map();
    for (const section of sections) {
      let key = JSON.stringify(section);
      // Long names are shortened, so two can look alike.
      while (this.#drawn.has(key)) key += "+";
      this.#drawn.set(key, kept.get(key) ?? make(section));
    }
    const files = [...this.#drawn.values()];
    const parts = [
      !alone && items("nbgate-losses", losses(diff)),
      this.choices && el("ul", { className: "nbgate-picks", "aria-label": "Files" }, ...files.map((file) => file.line)),
      ...files.map((file) => file.body),
      diff.unified && block(diff.unified, "Changes", diffLines),
    ];
    this.element.replaceChildren(...parts.filter(Boolean), this.more);
    this.observer.disconnect();
    for (const part of [this.element, ...parts.filter(Boolean)]) this.observer.observe(part);
    this.element.classList.toggle("nbgate-awaiting", !diff.complete);
    this.element.classList.toggle("nbgate-several", !alone);
  }
}
