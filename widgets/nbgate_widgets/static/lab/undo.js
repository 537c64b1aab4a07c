// The Undo buttons in cells' outputs, which are hidden and do nothing without the plugin.

import { api, get } from "../inbox/server.js";
import { act } from "../outcome.js";
import { el, revealed } from "../text.js";

async function undo(button) {
  const status = el("span", { className: "nbgate-undo-status", role: "status", tabIndex: -1 });
  button.parentElement.querySelector(".nbgate-undo-status")?.remove();
  button.after(status);
  button.disabled = true;
  try {
    await act(api, "undo", await get(`inbox/outcomes/${encodeURIComponent(button.dataset.nbgateCall)}`), button);
    status.append("Undone.");
    status.focus({ preventScroll: true });
    button.parentElement.querySelector(".nbgate-note")?.remove();
    button.remove();
  } catch (error) {
    status.append(revealed(error.message));
    button.disabled = false;
  }
}

export function workUndoButtons() {
  const buttonOf = (event) => event.target.closest?.(".jp-OutputArea button.nbgate-undo[data-nbgate-call]");
  document.addEventListener("click", (event) => buttonOf(event) && event.detail < 2 && undo(buttonOf(event)));
  // Or JupyterLab would take Enter, to edit the cell.
  document.addEventListener("focusin", (event) => buttonOf(event)?.setAttribute("data-lm-suppress-shortcuts", "true"));
}
