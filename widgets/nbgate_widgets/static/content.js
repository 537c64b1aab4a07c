// The card's text: what will happen, and then why it asks.

import { pictures } from "./exhibits.js";
import { notebookLink } from "./links.js";
import { asText, block, coloured, diffLines, el, revealed, withCode } from "./text.js";

export const RISKS = {
  L0: "Only reads",
  L1: "Changes the workspace",
  L2: "Outside or unknown effect",
  L3: "Destructive or far-reaching",
};

// The gate sends no more than this.
const MAX_FINDINGS = 200;

const STAGES = {
  changes: "This has already run, on a private copy. Approve applies its changes to your files.",
  write: "This is running, and is paused at the write. Approve allows that path.",
};
const CALLERS = {
  mcp: "an MCP client",
  http: "the HTTP API",
  nobody: "an unattended notebook or script",
  prompt: "a terminal or an editor",
};
const FILE_TOOLS = ["write_file", "edit_file"];

export function riskBadge({ kind, risk_level: risk }) {
  if (["question", "consent", "share", "elicitation"].includes(kind)) return null;
  return el("span", { className: `nbgate-risk nbgate-${risk}` }, `${RISKS[risk]} · ${risk}`);
}

export function warnings(confirmation) {
  return confirmation.warnings.map((text) => el("p", { className: "nbgate-warning" }, revealed(text)));
}

export function argumentList({ arguments: values, missing = [], highlighted = {} }) {
  const list = el("dl", { className: "nbgate-arguments" });
  for (const [name, value] of Object.entries(values)) {
    if (missing.includes(name)) continue;
    const draw = Object.hasOwn(highlighted, name) ? () => coloured(highlighted[name]) : revealed;
    list.append(el("dt", {}, revealed(name)), el("dd", {}, block(asText(value), name, draw)));
  }
  return list;
}

/** `changes` is the drawn change set, if there is one. */
export function effect(confirmation, changes) {
  const { diff, kind, tool } = confirmation;
  const list = argumentList(confirmation);
  if (kind === "share") {
    const stage = el("p", { className: "nbgate-muted" }, "This has already run. Approve lets the model, and whoever serves it, read all of the above.");
    const output = block(confirmation.output, "Output");
    return el("div", { className: "nbgate-stack" }, output, confirmation.pictures.length > 0 && pictures(confirmation.pictures), stage, list);
  }
  const drawn = changes ?? (diff && block(diff, "Changes", diffLines));
  if (kind === "draft") return el("div", { className: "nbgate-stack" }, drawn);
  // A file tool's arguments only repeat its diff. A program's show what else it may have done.
  const stage = !FILE_TOOLS.includes(tool) && !confirmation.draft && STAGES[kind];
  if (stage) return el("div", { className: "nbgate-stack" }, drawn, el("p", { className: "nbgate-muted" }, stage), list);
  // For `use_variables`, the title and the warnings already name the variables.
  if (!drawn && !(tool === "use_variables" && confirmation.warnings.length)) return el("div", {}, list.childElementCount > 0 && list);
  return el("div", {}, drawn, el("details", {}, el("summary", {}, "All arguments"), list));
}

/** Where a call with no notebook came from. */
export function origin({ script, workspace, route }) {
  if (!script || route === "mcp") return route ? `${CALLERS[route] ?? "a kernel"} in ${workspace}` : workspace;
  const name = script.startsWith(`${workspace}/`) ? script.slice(workspace.length + 1) : script;
  return `${name}${route === "nobody" ? ", unattended," : ""} in ${workspace}`;
}

export function asker(confirmation, api) {
  const { notebook, notebook_path: path, route } = confirmation;
  const name = notebook ? [notebookLink(api, notebook, path), route === "nobody" && ", unattended"] : [revealed(origin(confirmation))];
  return el("div", { className: "nbgate-muted nbgate-asker" }, "From ", ...name);
}

/** Where a rule is written. A preset's file is nbgate's own, so it goes by its name. */
export function rulePlace({ file, line }, shorten) {
  return file.startsWith("preset ") ? `the ${file.slice("preset ".length)} preset, line ${line}` : `${shorten(file)}:${line}`;
}

export function why({ reason, rule, findings, notes, agent, workspace }) {
  const fromRoot = (file) => (file.startsWith(`${workspace}/`) ? file.slice(workspace.length + 1) : file);
  const muted = (text) => el("div", { className: "nbgate-muted" }, revealed(text));
  const items = findings.map(({ label, risk }) => el("li", {}, revealed(`${label} (${risk})`)));
  return el(
    "div",
    { className: "nbgate-why" },
    el("div", {}, withCode(reason)),
    rule && muted(`Rule ${rule.id}, in ${rulePlace(rule, fromRoot)}`),
    items.length > 1 &&
      el("details", {}, el("summary", {}, `${items.length < MAX_FINDINGS ? "" : "At least "}${items.length} actions ask`), el("ul", {}, ...items)),
    ...notes.map(muted),
    agent && muted(`Agent: ${agent}`),
  );
}

export function timeLeft(seconds) {
  if (seconds >= 7200) return `${Math.floor(seconds / 3600)} h left`;
  return seconds >= 120 ? `${Math.floor(seconds / 60)} min left` : `${Math.ceil(seconds)} s left`;
}

/** The sentence for a confirmation that ended without approval. */
export function notApproved(state, ending) {
  return { rejected: "Rejected.", expired: "Expired. Nobody answered in time.", cancelled: `Cancelled. ${ending}` }[state];
}

/** The parts of the status line, as text or elements. */
export function ending({ state, ending, answer, call_id: call }, kind) {
  const apply = () => el("code", {}, revealed(`%tool apply ${call}`));
  if (answer?.only) return ["Approved for the ticked files. Any others are kept for ", apply(), "."];
  if (state === "approved") return ["Approved."];
  const outcome = {
    changes: ["Nothing was applied. The changes are kept for ", apply()],
    write: ["The write failed."],
    share: ["The model did not get this output."],
    access: ["The program did not get this access."],
  };
  return [revealed(`${notApproved(state, ending)} `), ...(outcome[kind] ?? ["Nothing ran."])];
}
