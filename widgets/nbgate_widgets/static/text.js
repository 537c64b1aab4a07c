// Building blocks that only ever make text nodes, so nothing from a model can become markup.

const INVISIBLE = /((?![\t\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const PIECE = 100_000;

export function el(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") node.setAttribute(name, value);
    // As a property, a handler that happened to return false would swallow the key or the click.
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node[name] = value;
  }
  node.append(...children.filter(Boolean));
  return node;
}

/** The text, with invisible and bidirectional control characters made visible. */
export function revealed(text) {
  const fragment = document.createDocumentFragment();
  for (const [index, part] of text.split(INVISIBLE).entries()) {
    if (index % 2 === 0) {
      fragment.append(part);
      continue;
    }
    const code = part.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    fragment.append(el("span", { className: "nbgate-invisible" }, part === "\r" ? "CR" : `U+${code}`));
  }
  return fragment;
}

/** Code, from the `[kind, text]` pieces that the server has split it into. */
export function coloured(pieces) {
  const fragment = document.createDocumentFragment();
  fragment.append(...pieces.map(([kind, text]) => (kind ? el("span", { className: `nbgate-token-${kind}` }, revealed(text)) : revealed(text))));
  return fragment;
}

/** A sentence with one quotation in backticks, which is set as code. Any other is left as it is. */
export function withCode(text) {
  const [before, quoted, after, ...more] = text.split("`");
  if (after === undefined || more.length) return revealed(text);
  return el("span", {}, revealed(before), el("code", {}, revealed(quoted)), revealed(after));
}

/** A scrolling block. A huge text is drawn a piece at a time, so that the page stays usable. */
export function block(text, label, draw = revealed) {
  const pre = el("pre", { tabIndex: 0, role: "group", "aria-label": label });
  const more = el("button", { type: "button", className: "nbgate-quiet" });
  const size = el("span", { className: "nbgate-muted" });
  let shown = 0;
  more.onclick = () => {
    const lineEnd = text.indexOf("\n", shown + PIECE) + 1;
    const end = lineEnd && lineEnd < shown + 2 * PIECE ? lineEnd : shown + 2 * PIECE;
    pre.append(draw(text.slice(shown, end), shown === 0));
    shown = Math.min(end, text.length);
    more.hidden = shown === text.length;
    more.textContent = `Show more (${(text.length - shown).toLocaleString()} characters left)`;
  };
  more.onclick();
  // Scroll bars can be hidden, and a command's last line may be the one that matters.
  new ResizeObserver(() => {
    const lines = text.replace(/\n$/, "").split("\n").length;
    const cut = pre.scrollHeight > pre.clientHeight + 1;
    size.textContent = cut ? `Scroll to see all ${lines > 1 ? `${lines.toLocaleString()} lines` : "of it"}. ` : "";
  }).observe(pre);
  return el("div", { className: "nbgate-block" }, pre, size, more);
}

/** A collapsed section, whose content is drawn when it is first opened. */
export function folded(label, draw) {
  const details = el("details", {}, el("summary", {}, label));
  details.addEventListener("toggle", () => details.append(draw()), { once: true });
  return details;
}

export function diffLines(text, atStart) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk", "\\": "hunk" };
  const fragment = document.createDocumentFragment();
  text.replace(/\n$/, "").split("\n").forEach((line, index) => {
    const names = atStart && index < 2 && /^(---|\+\+\+) /.test(line);
    const kind = names ? "hunk" : (kinds[line[0]] ?? "same");
    fragment.append(el("span", { className: `nbgate-line nbgate-${kind}` }, revealed(`${line}\n`)));
  });
  return fragment;
}

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function asText(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}
