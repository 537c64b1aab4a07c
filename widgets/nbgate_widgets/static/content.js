// The part of a card that is read: what will happen, and then why it asks.

import { asText, block, diffLines, el, revealed } from "./text.js";

const RISKS = {
  L0: "Only reads",
  L1: "Changes the workspace",
  L2: "Outside or unknown effect",
  L3: "Destructive or far-reaching",
};

export function riskBadge({ kind, risk_level: risk }) {
  if (kind === "question" || kind === "consent") return null;
  return el("span", { className: `nbgate-risk nbgate-${risk}` }, `${risk} · ${RISKS[risk]}`);
}

export function warnings(confirmation) {
  return confirmation.warnings.map((text) => el("p", { className: "nbgate-warning" }, revealed(text)));
}

function argumentList({ arguments: values, missing }) {
  const list = el("dl", { className: "nbgate-arguments" });
  for (const [name, value] of Object.entries(values)) {
    if (missing.includes(name)) continue;
    list.append(el("dt", {}, revealed(name)), el("dd", {}, block(asText(value), name)));
  }
  return list;
}

export function effect(confirmation) {
  const list = argumentList(confirmation);
  if (!confirmation.diff) return el("div", {}, list.childElementCount > 0 && list);
  const all = el("details", {}, el("summary", {}, "All arguments"), list);
  return el("div", {}, block(confirmation.diff, "Changes", diffLines), all);
}

export function why({ reason, rule, findings, notes, agent, notebook, workspace }, inCell) {
  const muted = (text) => el("div", { className: "nbgate-muted" }, revealed(text));
  const items = findings.map(({ label, risk }) => el("li", {}, revealed(`${label} (${risk})`)));
  return el(
    "div",
    { className: "nbgate-why" },
    el("div", {}, revealed(reason)),
    rule && muted(`Rule ${rule.id}, at ${rule.file}:${rule.line}`),
    items.length > 1 &&
      el("details", {}, el("summary", {}, `${items.length} actions ask`), el("ul", {}, ...items)),
    ...notes.map(muted),
    agent && muted(`Agent: ${agent}`),
    !inCell && muted(`From ${notebook ?? workspace}`),
  );
}

export function timeLeft(seconds) {
  if (seconds >= 7200) return `${Math.floor(seconds / 3600)} h left`;
  return seconds >= 120 ? `${Math.floor(seconds / 60)} min left` : `${Math.ceil(seconds)} s left`;
}

export function ending({ state, ending }) {
  return {
    approved: "Approved.",
    rejected: "Rejected. Nothing ran.",
    expired: "Expired. Nobody answered in time, and nothing ran.",
    cancelled: `Cancelled. ${ending} Nothing ran.`,
  }[state];
}
