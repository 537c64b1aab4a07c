// The inbox: shows the view that the URL names, and the count of pending confirmations.

import * as address from "./address.js";
import { Call } from "./call.js";
import { History } from "./history.js";
import { listen } from "./live.js";
import { Policy } from "./policy.js";
import { Sandbox } from "./sandbox.js";
import { Waiting } from "./waiting.js";

const count = document.getElementById("count");
const views = {
  waiting: new Waiting(document.body.dataset.confirmation, counted),
  history: new History(),
  call: new Call(),
  policy: new Policy(),
  sandbox: new Sandbox(),
};
let current = null;

function counted(number) {
  count.hidden = number === 0;
  count.textContent = number;
  updateTitle();
}

function updateTitle() {
  const name = current === views.waiting ? "nbgate" : `${current.title} · nbgate`;
  document.title = count.hidden ? name : `(${count.textContent}) ${name}`;
}

function show() {
  const query = address.query();
  const tab = ["history", "policy", "sandbox"].includes(query.view) ? query.view : "waiting";
  const before = current;
  current = views[tab === "history" && query.call ? "call" : tab];
  // The others are only hidden, so that what was typed into a card is still there.
  for (const view of Object.values(views)) view.element.hidden = view !== current;
  for (const link of document.querySelectorAll(".bar a")) {
    const { view } = link.dataset;
    link.ariaCurrent = view === tab ? "page" : null;
    if (view === "policy" || view === "sandbox") link.href = address.href({ view, workspace: query.workspace });
  }
  if (before && before !== current && !document.activeElement.closest(".bar")) current.heading.focus();
  current.show(query, before === views.call ? before.key : null);
  updateTitle();
}

document.querySelector("main").append(...Object.values(views).map((view) => view.element));
address.follow(show);
show();
listen({ waiting: () => views.waiting.refresh(), calls: () => current.grew?.() });
