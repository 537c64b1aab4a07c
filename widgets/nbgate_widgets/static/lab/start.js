// Build the plugin's parts, and keep them up to date with the server.

import { isPlainClick } from "../inbox/address.js";
import { listen } from "../inbox/live.js";
import { api, connect, get, oneAtATime, setRoot } from "../inbox/server.js";
import { el } from "../text.js";
import { setUpAgentCells } from "./agents_cells.js";
import { Attention } from "./attention.js";
import { Cells } from "./cells.js";
import { addCommands } from "./commands.js";
import { serveDocuments } from "./documents.js";
import { Notebooks } from "./notebooks.js";
import { Panel } from "./panel.js";
import { Tabs } from "./tabs.js";
import { UndoButtons } from "./undo.js";

const TICK_MS = 400;
const STYLES = ["card.css", "lineage.css", "inbox/inbox.css", "lab/lab.css"];

function addStyles() {
  for (const name of STYLES) {
    // A card in a cell looks for this id before it loads the same file.
    const id = name === "card.css" ? { id: "nbgate-card-style" } : {};
    if (id.id && document.getElementById(id.id)) continue;
    document.head.append(el("link", { ...id, rel: "stylesheet", href: new URL(`../${name}`, import.meta.url) }));
  }
}

function socketUrl(name, { wsUrl, token, appendToken }) {
  const url = new URL(`nbgate/inbox/${name}`, wsUrl.replace(/\/?$/, "/"));
  if (appendToken && token) url.searchParams.set("token", token);
  return url;
}

/** `lab` has the application, its classes, its services (null if absent) and the empty side panel. */
export async function start(lab) {
  const settings = lab.app.serviceManager.serverSettings;
  const baseUrl = settings.baseUrl.replace(/\/?$/, "/");
  connect({ baseUrl, token: settings.token, files: `${baseUrl}${lab.labShell ? "lab/tree" : "notebooks"}/` });
  const server = await get("inbox/server");
  setRoot(server.root);
  addStyles();

  let pending = [];
  const notebooks = new Notebooks(lab);
  const tabs = new Tabs(lab);
  const panel = new Panel(lab, { notebooks, tabs, auditor: server.auditor });
  const cells = new Cells(notebooks);
  const undoButtons = new UndoButtons(server.auditor);
  const goTo = async (confirmation) => {
    const isInCell = confirmation && !panel.isVisible && (await notebooks.reveal(confirmation));
    if (isInCell) cells.update(pending);
    else panel.open(confirmation?.confirmation_id);
  };
  const attention = new Attention(lab, { notebooks, panel, goTo });
  const tick = () => {
    cells.update(pending);
    panel.update(pending);
    attention.update(pending);
    undoButtons.update();
  };
  api.onlist.add((list) => {
    pending = list;
    panel.showProblem("");
    tick();
  });
  addCommands(lab, { panel, tabs, next: () => goTo(attention.waiting[0]), hasNext: () => attention.waiting.length > 0 });
  setUpAgentCells(notebooks);
  serveDocuments(notebooks, socketUrl("documents", settings));
  document.addEventListener("click", (event) => {
    const link = event.target.closest?.(":is(.nbgate-card, .nbgate-inbox, .nbgate-panel) a[data-nbgate-notebook]");
    if (!link || !isPlainClick(event)) return;
    event.preventDefault();
    const id = link.closest(".nbgate-card")?.dataset.confirmation;
    notebooks.open(pending.find((one) => one.confirmation_id === id) ?? { notebook_path: link.dataset.nbgateNotebook });
  });

  // What is in view, and which cells have their cards, changes with no event that covers it all.
  setInterval(tick, TICK_MS);
  listen(socketUrl("live", settings), {
    waiting: oneAtATime(() => api.pending().catch((error) => panel.showProblem(error.message))),
    calls: () => {
      panel.callsChanged();
      tabs.callsChanged();
      undoButtons.callsChanged();
    },
    policy: () => panel.mode.refresh(),
  });
}
