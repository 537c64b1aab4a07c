// One workspace's policy: its mode, its files, what has been remembered, and its tools.

import { RISKS } from "../content.js";
import { counted, el, revealed } from "../text.js";
import { action, code, facts, moment, muted, note, notice, part, place, short, state, table, View } from "./parts.js";
import { Picker } from "./picker.js";
import { get, post, root } from "./server.js";

const MAX_RULES = 200;
export const MODES = {
  readonly: "Tools can only read.",
  ask: "Reads go ahead. Anything else asks first.",
  auto: "Reads, and changes that can be undone, go ahead.",
  unrestricted: "Only rules ask or deny.",
};
const ROLES = { preset: "Preset", operator: "Operator", user: "You", workspace: "Workspace", above: "A folder above" };
const SCOPES = { run: "Until its run ends", kernel: "Until its kernel restarts", workspace: "From now on" };

function mode({ mode: { mode: name, max_mode: cap, source }, switches, workspace }, chosen) {
  const folder = !chosen ? root : chosen.startsWith("/") ? chosen : `${root}/${chosen}`;
  const switched = Object.entries(switches).map(([notebook, to]) => el("div", {}, revealed(`${short(notebook)}: `), el("strong", {}, to)));
  return part(
    "Mode",
    facts({
      Workspace: folder.replace(/\/+$/, "") !== workspace && el("span", {}, code(short(workspace)), muted(" · A kernel in the chosen folder works in this one.")),
      "In force": el("span", {}, el("strong", {}, name), muted(` · ${MODES[name]}`)),
      "Set by": short(source),
      Limit: cap !== "unrestricted" && `The operator allows no mode above ${cap}.`,
      "Switched in": switched.length > 0 && el("div", {}, ...switched),
    }),
  );
}

function layers({ layers: files, notices, trust }) {
  const columns = {
    File: ({ file, role }) => revealed(role === "preset" ? file.replace(/^preset (.*)/, "The $1 preset") : short(file)),
    Layer: ({ role }) => ROLES[role],
    Rules: ({ rules }) => counted(rules, "rule"),
    "In force": (layer) => (layer.only_tightens ? "Only its deny and ask rules, private data and a stricter mode" : "In full"),
  };
  const otherNotices = notices.filter((text) => !(trust && text.startsWith(`${trust.file} is not trusted`)));
  return part("Layers", table("Layers", columns, files), ...otherNotices.map((text) => notice(text, "barred")));
}

function rules({ rules: inForce, workspace }) {
  if (!inForce.length) return part("Rules", note("No rule is in force, so the mode alone decides."));
  const columns = {
    Decision: ({ decision }) => state(decision),
    Matches: ({ conditions, folder }) => el("span", {}, code(conditions), folder !== workspace && muted(` from ${short(folder)}`)),
    Why: ({ id, is_named: isNamed, reason }) => el("span", {}, isNamed && el("strong", {}, revealed(`${id} `)), muted(reason)),
    "Set in": (rule) => revealed(place(rule)),
  };
  const first = table("Rules in force", columns, inForce.slice(0, MAX_RULES));
  const showAll = ({ target }) => {
    first.replaceWith(table("Rules in force", columns, inForce));
    target.remove();
  };
  return part("Rules", first, inForce.length > MAX_RULES && action(`Show all ${counted(inForce.length, "rule")}`, showAll));
}

function privateData({ private: tables }) {
  const names = (list) => el("span", {}, ...list.flatMap((name, n) => [n > 0 && ", ", code(name)]));
  const columns = {
    Data: ({ paths, source }) => (paths.length ? names(paths) : el("span", {}, "The source ", names(source))),
    Columns: (each) => (each.columns.length ? names(each.columns) : muted("Any")),
    "The model gets": ({ share }) => (share === "ask" ? "Only output that you approve" : "Placeholders for their values"),
    "Set in": (each) => revealed(place(each)),
  };
  return tables.length > 0 && part("Private data", table("Private data", columns, tables));
}

function tools({ tools: infos }) {
  const about = ({ description, source }) => (source ? description.split(/\n|(?<=\.) /, 1)[0] : "Declared, but not registered.");
  const columns = {
    Tool: ({ name }) => code(name),
    Risk: ({ risk_level: risk }) => el("span", { className: `risk risk-${risk}` }, `${RISKS[risk]} · ${risk}`),
    "Usual call": ({ decision }) => state(decision),
    "What it does": (info) => muted(about(info)),
  };
  return part("Tools", table("Tools", columns, infos));
}

export class Policy extends View {
  #where = {};

  constructor() {
    super("Policy");
    this.picker = new Picker("policy");
    this.head.after(this.picker.element);
  }

  show({ workspace }) {
    this.#where = { workspace };
    this.picker.set(workspace);
    return this.#load();
  }

  #load() {
    const where = this.#where;
    return this.load(get("inbox/policy", where), (policy) => [
      ...policy.mode.problems.map((text) => notice(text, "bad")),
      mode(policy, where.workspace),
      policy.trust && this.#trust(policy.trust, where),
      layers(policy),
      rules(policy),
      privateData(policy),
      this.#grants(policy.grants, where),
      tools(policy),
    ]);
  }

  #button(label, path, body, where, done, more) {
    const request = () => post(`inbox/policy/${path}`, body, where).then(() => done);
    return this.act(label, request, () => this.#load(), more);
  }

  #trust({ file, sha256, trusted, loosens }, where) {
    const list = el("ul", { className: "entries" }, ...loosens.map((line) => el("li", {}, revealed(line))));
    const said = trusted ? " is trusted as it now stands." : " is not trusted.";
    const why = !loosens.length ? " It holds nothing that needs trust." : trusted ? " That puts these in force:" : " These are ignored until it is:";
    const button = trusted
      ? this.#button("Withdraw trust", "trust", { sha256: null }, where, "The file is no longer trusted.")
      : loosens.length > 0 && this.#button("Trust this file", "trust", { sha256 }, where, "The file is trusted, until it changes.");
    return part("Workspace file", el("p", {}, code(short(file)), said, why), loosens.length > 0 && list, button);
  }

  #grants(grants, where) {
    if (!grants.length) return part("Grants", note("No approval is remembered here."));
    const revoke = (label, some, more) => {
      const body = { grant_ids: some.map((grant) => grant.grant_id) };
      return this.#button(label, "revoke", body, where, `Revoked ${counted(some.length, "grant")}.`, more);
    };
    const columns = {
      Allows: ({ permit }) => revealed(permit.label),
      Lasts: ({ scope }) => SCOPES[scope],
      When: (grant) => moment(grant.created_at),
      Revoke: (grant) => revoke("Revoke", [grant], { "aria-label": `Revoke: ${grant.permit.label}` }),
    };
    return part("Grants", table("Grants", columns, grants), grants.length > 1 && revoke(`Revoke all ${grants.length}`, grants));
  }
}
