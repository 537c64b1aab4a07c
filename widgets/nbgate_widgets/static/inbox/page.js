// The inbox as a page: the view that the URL names, and the count of pending confirmations.

import { el } from "../text.js";
import { href, intercept } from "./address.js";
import { Inbox } from "./inbox.js";
import { listen } from "./live.js";
import { connect, search, setRoot } from "./server.js";
import { Waiting } from "./waiting.js";

const { baseUrl, confirmation, files, root } = document.body.dataset;
connect({ baseUrl, files });
setRoot(root);

const count = el("span", { id: "count", hidden: true });
const waiting = new Waiting(confirmation, showCount);
const inbox = new Inbox(waiting);
const query = () => Object.fromEntries(new URLSearchParams(location.search));

function showCount(number) {
  count.hidden = number === 0;
  count.textContent = number;
  updateTitle();
}

function updateTitle() {
  const name = inbox.current === waiting ? "nbgate" : `${inbox.current.title} · nbgate`;
  document.title = count.hidden ? name : `(${count.textContent}) ${name}`;
}

function show() {
  inbox.show(query());
  updateTitle();
}

function visit(values) {
  if (new URL(href(values), location.href).href !== location.href) history.pushState(null, "", href(values));
  show();
}

const icon = el("img", { src: `${baseUrl}static/nbgate/inbox/icon.svg`, alt: "", width: 20, height: 20 });
inbox.bar.prepend(el("span", { className: "brand" }, icon, el("span", {}, "nbgate")));
if (files) inbox.bar.append(el("a", { className: "leave", href: baseUrl }, "Back to Jupyter"));
inbox.links.waiting.append(" ", count);
document.body.append(inbox.element);

// Drop the token from the URL, which may be shared. The login is in a cookie by now.
const { token, ...rest } = query();
if (token) history.replaceState(null, "", location.pathname + search(rest));
addEventListener("popstate", show);
intercept(inbox.element, visit);
show();
const live = new URL(`${baseUrl}nbgate/inbox/live`, location.href);
live.protocol = live.protocol.replace("http", "ws");
listen(live, { waiting: waiting.refresh, calls: () => inbox.callsChanged() });
