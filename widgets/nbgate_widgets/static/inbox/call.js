// One past call in full, with Undo, Apply and Overrule.

import { Changes } from "../changes.js";
import { Choices } from "../choices.js";
import { argumentList, origin, RISKS } from "../content.js";
import { notebookLink } from "../links.js";
import { act } from "../outcome.js";
import { block, counted, diffLines, el, folded, revealed } from "../text.js";
import { href } from "./address.js";
import { filtersOf } from "./filters.js";
import { callGraph } from "./lineage.js";
import { code, facts, moment, muted, note, notice, part, place, state, table, took, View } from "./parts.js";
import { api, get, oneAtATime, post, sleep } from "./server.js";

const PACE_MS = 1000;
const MAX_NAMES = 200;
const ROUTES = { card: "On its card", http: "Over HTTP", cli: "On the command line", prompt: "At a prompt", reviewer: "By the reviewer", overrule: "By overruling the reviewer" };
const LINKS = {
  "later undo": "Undone", "later apply": "Applied", "later overrule": "Made again",
  "earlier undo": "Undoes", "earlier apply": "Applies", "earlier overrule": "Overrules",
};
const CHOOSING = {
  Undo: { does: "Undo restores", rest: "The others can be undone later." },
  Apply: { does: "Apply takes", rest: "The others stay kept." },
};
const USER_ACTIONS = ["undo", "apply"];

const sheet = (...content) => el("div", { className: "nbgate-sheet" }, ...content);
const filtered = (name, value, label = value) => el("a", { href: href({ view: "history", [name]: value }) }, revealed(label));
const ruleOf = (rule) => `${rule.id}, in ${place(rule)}`;

/** The calls that undid, applied or overruled this one, and those that it did that to. */
function links({ linked, since }) {
  const line = ({ key, when, summary: text, created_at: at, is_undone: isUndone }) => {
    const link = el("a", { href: href({ view: "history", call: key }) }, when === "later" ? moment(at, { inFull: true }) : revealed(text));
    return el("div", {}, link, when === "later" && isUndone && muted(", and that was undone"));
  };
  const groups = Map.groupBy(linked, ({ kind, when }) => LINKS[`${when} ${kind}`] ?? kind);
  const entries = [...groups].map(([label, calls]) => [label, el("div", {}, ...calls.map(line))]);
  return { Overruled: since === "overruled" && "By you", ...Object.fromEntries(entries) };
}

function summary(past) {
  const { record, original, since } = past;
  const { caller, route, decider, risk_level: risk, result } = record;
  const isUserAction = USER_ACTIONS.includes(record.tool) && !record.verdict;
  const notebook = caller.notebook && el("span", {}, notebookLink(api, caller.notebook, past.notebook_path), " · ", filtered("notebook", caller.notebook, "its calls"));
  const first = original && el("a", { href: href({ view: "history", call: original.key }) }, "the call of ", moment(original.created_at, { inFull: true }));
  return facts({
    Status: el("span", {}, state(record.status), Boolean(result?.exit_code) && muted(` with exit code ${result.exit_code}`), since && muted(`, and ${since} since`)),
    ...links(past),
    Replayed: first ? el("span", {}, "It did not run again. Its result is that of ", first, ".") : result?.replayed && "From an earlier call",
    When: el("span", {}, moment(record.created_at, { inFull: true }), Boolean(record.duration_ms) && muted(`, for ${took(record.duration_ms)}`)),
    User: record.user,
    Tool: el("span", {}, filtered("tool", record.tool), risk && muted(` · ${RISKS[risk]} · ${risk}`)),
    "Decided by": decider && el("span", {}, decider, muted(record.reason && ` · ${record.reason}`)),
    Rule: record.verdict?.rule ? ruleOf(record.verdict.rule) : record.rule,
    From: notebook || (isUserAction ? record.workspace : origin({ workspace: record.workspace || caller.start, script: caller.script, route })),
    Agent: record.agent,
    Run: filtered("run", record.run_name ?? record.run_id),
    Id: code(record.call_id),
  });
}

function output({ result }) {
  if (!result) return null;
  const streams = [["Standard output", result.stdout], ["Standard error", result.stderr]];
  const others = streams.filter(([, text]) => text && !result.text.includes(text.trimEnd()));
  const artifact = ({ name, size, path }) => note(revealed(`${name}, ${counted(size, "byte")}, is kept in `), code(path));
  return part(
    "Output",
    sheet(block(result.text, "Output"), ...others.map(([label, text]) => folded(label, () => block(text, label)))),
    ...result.artifacts.map(artifact),
  );
}

function names(changes) {
  const lines = changes.slice(0, MAX_NAMES).map(({ kind, path }) => `${kind.padEnd(9)}${revealed(path).textContent.replaceAll("\n", "U+000A")}`);
  if (changes.length > MAX_NAMES) lines.push(`and ${(changes.length - MAX_NAMES).toLocaleString()} more`);
  return block(lines.join("\n"), "Files");
}

function drawing(shown, key) {
  const drawn = new Changes(shown, { api, id: key });
  drawn.abandon();
  return el("div", { className: "nbgate-stack" }, el("strong", {}, revealed(shown.headline)), drawn.element);
}

function changes({ record: { key, result }, confirmations, remains, since }) {
  const [made, { kept }] = [result?.changes ?? [], remains];
  const asked = confirmations.findLast((one) => one.shown);
  const paths = (list) => JSON.stringify(list.map(({ path }) => path).sort());
  // The card's preview is still accurate only if the call was not edited and wrote nothing after
  // it.
  const onCard = (list) => asked?.shown.complete && !asked.answer?.arguments && paths(asked.changes) === paths(list) && asked.shown;
  const tables = result?.details.tables ?? [];
  const drawn = (list, shown, text) => sheet(shown ? drawing(shown, key) : text ? block(text, "Changes", diffLines) : names(list));
  // A write to a server is committed only if it did what its last card showed.
  const rows = tables.length > 0 && (asked && !asked.answer?.arguments ? drawing(asked.shown, key) : block(tables.join("\n"), "Tables"));
  return [
    made.length > 0 && part(remains.undone ? "Changes, since undone" : "Changes", drawn(made, onCard(made), result.diff)),
    remains.undone_part.length > 0 && part("Of those, since undone", sheet(names(remains.undone_part))),
    kept.length > 0 && part("Kept changes", note("The call did not apply these."), drawn(kept, remains.shown ?? onCard(kept))),
    tables.length > 0 && part(remains.undone ? "Rows, since undone" : "Rows", sheet(rows)),
    !made.length && !kept.length && !tables.length && asked && part(since === "applied" ? "Changes, since applied" : "Proposed changes", sheet(drawing(asked.shown, key))),
  ];
}

function reads({ lineage, record: { result } }) {
  if (lineage?.sources.length || lineage?.notes.length) return part("What it read", callGraph(lineage));
  const paths = result?.reads ?? [];
  return paths.length > 0 && part("What it read", sheet(names(paths.map((path) => ({ kind: "read", path })))));
}

function review({ reviews }) {
  const lines = (each) => el("div", { className: "review" }, ...each.map((line) => el("div", {}, revealed(line))));
  return reviews.length > 0 && part("Review", ...reviews.map(lines));
}

function actions({ verdict }) {
  if (!verdict?.findings.length) return null;
  const why = ({ reason, rules }) => el("span", {}, revealed(reason), ...rules.map((rule) => el("div", {}, muted(`Rule ${ruleOf(rule)}`))));
  const columns = { Action: ({ label }) => revealed(label), Risk: ({ risk }) => risk, Decision: ({ decision }) => state(decision), Why: why };
  return part(`What policy said, in ${verdict.mode} mode`, table("Actions", columns, verdict.findings));
}

function answer({ answer: given, ending }) {
  if (!given) return revealed(ending);
  // A server with only a token makes up a name for each login.
  const by = /^[0-9a-f]{32}$/.test(given.by) ? "" : given.by;
  const how = [ROUTES[given.route] ?? given.route, by && `by ${by}`].filter(Boolean).join(", ");
  const more = [given.arguments && "with edits", given.only && `for only ${counted(given.only.length, "path")}`, given.remember && `remembered for the ${given.remember}`, given.stop && "and the run was stopped"];
  return el("span", {}, muted([how, ...more].filter(Boolean).join(", ")), given.reason && el("div", {}, revealed(given.reason)));
}

function questions({ confirmations, is_own: isOwn }) {
  if (!confirmations.length) return null;
  const settled = (one) => (one.state === "pending" && isOwn ? el("a", { href: href({}) }, "Answer it") : answer(one));
  const columns = { Question: (one) => revealed(one.summary), Status: (one) => state(one.state), Answer: settled, When: (one) => moment(one.created_at) };
  return part("Confirmations", table("Confirmations", columns, confirmations));
}

async function change(verb, record, button, paths) {
  const { result } = await act(api, verb, record, button, paths);
  return `${verb === "undo" ? "Undone" : "Applied"}. ${result.text.replace(/^Applied:\n/, "")}`;
}

async function overrule(record, button) {
  const { then, waiting } = await post(`inbox/calls/${encodeURIComponent(record.call_id)}/overrule`, { run_id: record.run_id });
  if (then === "apply") return `Overruled. ${await change("apply", record, button)}`;
  return then === "wait" ? waiting : "Overruled. The call is being made again, as a new entry in History.";
}

export class Call extends View {
  #loading = null;
  #isActing = false;
  #drawn = "";

  constructor() {
    super("Call");
    this.back = el("a", { className: "back" }, "History");
    this.buttons = el("div", { className: "buttons" });
    this.head.append(this.buttons);
    this.element.prepend(this.back);
  }

  show(query) {
    this.key = query.call;
    this.back.href = href({ view: "history", ...filtersOf(query), before: query.before, after: query.after });
    this.heading.textContent = "Call";
    this.heading.focus();
    (this.element.closest(".nbgate-tab") ?? window).scrollTo(0, 0);
    this.body.replaceChildren(note("Loading…"));
    return this.#load();
  }

  #fetch() {
    return get(`inbox/calls/${encodeURIComponent(this.key)}`);
  }

  #load(request = this.#fetch()) {
    this.buttons.replaceChildren();
    this.#loading = this.load(request, (past) => this.#draw(past));
    return this.#loading;
  }

  update = oneAtATime(async () => {
    await this.#loading;
    const { key } = this;
    const past = await this.#fetch().catch(() => null);
    if (past && key === this.key && !this.#isActing && JSON.stringify(past) !== this.#drawn) {
      const said = [...this.message.childNodes];
      await this.#load(past);
      this.message.replaceChildren(...said);
    }
    await sleep(PACE_MS);
  });

  #draw(past) {
    const { record, remains } = past;
    this.#drawn = JSON.stringify(past);
    this.heading.replaceChildren(revealed(past.title));
    const lists = [
      remains.in_effect && this.#offerChange("Undo", record, remains.undo_choices),
      remains.kept.length > 0 && this.#offerChange("Apply", record, remains.apply_choices),
    ];
    if (past.can_overrule) this.#offer("Overrule the reviewer", (button) => overrule(record, button));
    return [
      !past.is_own && notice("This is another user's call, so it can only be read.", "open"),
      summary(past),
      ...lists,
      ...changes(past),
      reads(past),
      Object.keys(record.arguments).length > 0 && part("Arguments", sheet(argumentList({ ...record, highlighted: past.highlighted }))),
      output(record),
      actions(record),
      review(past),
      questions(past),
    ];
  }

  /** Add the button. With several files, returns the checkboxes that narrow it. */
  #offerChange(label, record, given) {
    const choices = given.length > 0 ? new Choices(given, CHOOSING[label]) : null;
    const button = this.#offer(label, (pressed) => change(label.toLowerCase(), record, pressed, choices?.only));
    choices?.element.addEventListener("input", () => (button.disabled = choices.isEmpty));
    return choices && part(`Files to ${label.toLowerCase()}`, sheet(choices.list()));
  }

  #offer(label, request) {
    const send = (button) => {
      this.#isActing = true;
      return request(button);
    };
    const reload = () => this.#load().finally(() => (this.#isActing = false));
    return this.buttons.appendChild(this.act(label, send, reload));
  }
}
