// Mark the cells that an agent wrote, and handle the "Insert as a cell" buttons in cells' outputs.

import { onOutputButton } from "./outputs.js";

function mark(panel) {
  for (const cell of panel.content.widgets) cell.node.classList.toggle("nbgate-agents-cell", Boolean(cell.model?.getMetadata("nbgate")));
}

function insert(button, notebooks) {
  const panel = notebooks.all.find((each) => each.node.contains(button));
  const index = panel?.content.widgets.findIndex((cell) => cell.node.contains(button)) ?? -1;
  if (index < 0 || panel.context.model.readOnly) return;
  const { nbgateSource: source, nbgateCall: call_id } = button.dataset;
  panel.context.model.sharedModel.insertCell(index + 1, { cell_type: "code", source, metadata: { nbgate: { agent: "", call_id } } });
  panel.content.activeCellIndex = index + 1;
  panel.content.scrollToItem(index + 1).catch(() => {});
}

export function setUpAgentCells(notebooks) {
  notebooks.onOpened((panel) => {
    mark(panel);
    panel.context.model.cells.changed.connect(() => requestAnimationFrame(() => panel.isDisposed || mark(panel)));
  });
  onOutputButton("button.nbgate-insert[data-nbgate-source]", (button) => insert(button, notebooks));
}
