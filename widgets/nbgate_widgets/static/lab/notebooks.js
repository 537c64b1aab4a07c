// The open notebooks, and where in them a call was made.

export class Notebooks {
  constructor({ app, labShell, tracker }) {
    Object.assign(this, { app, labShell, tracker });
  }

  get current() {
    return this.tracker?.currentWidget ?? null;
  }

  /** Call `listener` when the current notebook, its path or its kernel changes. */
  onCurrentChanged(listener) {
    this.tracker?.currentChanged.connect(listener);
    this.onOpened((panel) => {
      panel.context.pathChanged.connect(listener);
      panel.sessionContext.kernelChanged.connect(listener);
    });
  }

  /** Call `listener` with each notebook, once its cells are loaded. */
  onOpened(listener) {
    const opened = (panel) => panel.context.ready.then(() => panel.isDisposed || listener(panel));
    this.tracker?.forEach(opened);
    this.tracker?.widgetAdded.connect((_, panel) => opened(panel));
  }

  get all() {
    return this.tracker?.filter((panel) => panel.context.isReady) ?? [];
  }

  /** The open views of the notebook that asks. It is found by its kernel, even after a rename. */
  asking(confirmation) {
    const path = this.#pathOf(confirmation);
    return this.all.filter((panel) => panel.context.path === path);
  }

  cellsAsking(confirmation) {
    if (confirmation.route !== "card" || !confirmation.cell) return [];
    const isIt = (cell) => cell.model.id === confirmation.cell && cell.outputArea;
    return this.asking(confirmation).flatMap((panel) => panel.content.widgets.filter(isIt));
  }

  /** Scroll to the cell that asks, if it is in this window. Returns whether it is. */
  async reveal(confirmation) {
    const [cell] = this.cellsAsking(confirmation);
    const panel = cell && this.all.find((each) => each.content.widgets.includes(cell));
    if (!panel) return false;
    this.app.shell.activateById(panel.id);
    panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
    cell.outputHidden = false;
    await panel.content.scrollToCell(cell).catch(() => {});
    requestAnimationFrame(() => {
      const card = cell.node.querySelector(`.nbgate-card[data-confirmation="${CSS.escape(confirmation.confirmation_id)}"]`);
      (card ?? cell.outputArea.node).scrollIntoView({ block: "nearest" });
    });
    return true;
  }

  /** Open the notebook, at the cell that asks if there is one. Notebook 7 opens a browser tab. */
  async open(confirmation) {
    if (await this.reveal(confirmation)) return;
    const panel = await this.app.commands.execute("docmanager:open", { path: this.#pathOf(confirmation) });
    await panel?.revealed;
    await this.reveal(confirmation);
  }

  #pathOf({ kernel, notebook_path: path }) {
    const sessions = [...this.app.serviceManager.sessions.running()];
    const paths = sessions.filter((each) => each.type === "notebook" && kernel && each.kernel?.id === kernel).map((each) => each.path);
    return paths.includes(path) || !paths.length ? path : paths[0];
  }
}
