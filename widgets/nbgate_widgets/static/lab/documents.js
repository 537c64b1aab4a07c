// Read and edit the open notebooks for the gate, so that what is not saved yet is seen and kept.

import { joined } from "./outputs.js";

const RETRY_MS = 3000;
const MAX_TEXT = 10_000;
const TEXTS = ["text/plain", "text/markdown"];
const SENT = { error: "has sent that cell to the kernel, which would run its old code whatever the cell then showed. Edit it once it has run, or insert a new cell" };

/** Whether it runs, or waits in the kernel's queue, as after Run All. */
const isSent = (cell) => cell.executionState === "running";

/** An output without its pictures and other bulk, but with their types. */
function brief({ data, text, ename, evalue }) {
  if (ename !== undefined) return { ename, evalue };
  if (!data) return { text: joined(text).slice(0, MAX_TEXT) };
  const start = (mime) => (TEXTS.includes(mime) ? joined(data[mime]).slice(0, MAX_TEXT) : "");
  return { data: Object.fromEntries(Object.keys(data).map((mime) => [mime, start(mime)])) };
}

/** `whole` is the id of a cell that is about to be replaced or deleted. */
function read(notebook, { whole }) {
  if (notebook.cells.some((cell) => cell.getId() === whole && isSent(cell))) return SENT;
  const cells = notebook.cells.map((cell) => {
    const json = { ...cell.toJSON(), id: cell.getId() };
    if (json.id === whole) return json;
    return { cell_type: json.cell_type, id: json.id, source: json.source, outputs: json.outputs?.map(brief) };
  });
  return { cells };
}

function splice(notebook, { splice: { after, index, removed, added } }, model) {
  const at = (id) => notebook.cells.findIndex((cell) => cell.getId() === id);
  if (model.readOnly) return { error: "is read-only" };
  let place = after === null ? 0 : at(after) + 1 || Math.min(index, notebook.cells.length);
  if (removed) {
    place = at(removed.id);
    if (place < 0) return { error: "no longer has that cell" };
    const cell = notebook.getCell(place);
    if (cell.getSource() !== joined(removed.source)) return { error: "has other text in that cell now" };
    if (isSent(cell)) return SENT;
  } else if (at(added.id) >= 0) return { error: "has that cell already" };
  notebook.transact(() => {
    if (removed) notebook.deleteCell(place);
    if (added) notebook.insertCell(place, added);
  });
  return {};
}

const OPERATIONS = { read, splice };

/** `url` is that of the server's WebSocket for documents. */
export function serveDocuments(notebooks, url) {
  let socket;

  function announce() {
    const open = notebooks.all.map((panel) => [panel.context.path, panel.sessionContext.session?.kernel?.id ?? null]);
    if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ open: Object.fromEntries(open) }));
  }

  function answer(request) {
    const model = notebooks.all.find((panel) => panel.context.path === request.path)?.context.model;
    if (!model) return { error: "has just been closed or renamed" };
    try {
      return OPERATIONS[request.op](model.sharedModel, request, model);
    } catch (error) {
      return { error: `could not be handled by its editor (${error.message})` };
    }
  }

  function connect() {
    socket = new WebSocket(url);
    socket.onopen = announce;
    socket.onmessage = ({ data }) => {
      const request = JSON.parse(data);
      socket.send(JSON.stringify({ id: request.id, reply: answer(request) }));
    };
    socket.onclose = () => setTimeout(connect, RETRY_MS);
  }

  connect();
  notebooks.onCurrentChanged(announce);
  notebooks.onOpened((panel) => {
    panel.disposed.connect(() => setTimeout(announce));
    announce();
  });
  // Of two windows with one notebook, the gate uses the one that announced it last.
  window.addEventListener("focus", announce);
}
