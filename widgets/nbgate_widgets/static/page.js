// The card that the address names, and every other that waits, as they come.

import { Api } from "./api.js";
import { Card } from "./card.js";

const POLL_MS = 500;
const KEPT_SETTLED = 3;

const { baseUrl, confirmation } = document.body.dataset;
const api = new Api(baseUrl);
const list = document.getElementById("cards");
const status = document.getElementById("status");
const known = new Set();

function add(id) {
  if (known.has(id)) return;
  known.add(id);
  const settled = [...list.querySelectorAll(".nbgate-settled")];
  // Only while nothing waits, or a card could move under the pointer.
  if (settled.length === list.childElementCount) settled.slice(0, -KEPT_SETTLED).forEach((old) => old.remove());
  list.append(new Card(api, id).element);
}

async function refresh() {
  try {
    const pending = await api.pending();
    pending.forEach((one) => add(one.confirmation_id));
    document.title = pending.length ? `(${pending.length}) nbgate` : "nbgate";
    status.textContent = pending.length ? "" : "Nothing is waiting. New calls appear here as they come.";
  } catch (error) {
    status.textContent = error.message;
  }
  setTimeout(refresh, POLL_MS);
}

if (confirmation) add(confirmation);
refresh();
