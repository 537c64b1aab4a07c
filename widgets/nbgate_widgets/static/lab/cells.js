// Put a waiting card back into a cell that has lost it, and the call's outcome once it ends.
//
// A kernel's output goes to the request that ran the cell. A reload or a second run drops that
// request, and after outputs are cleared, updates to them go nowhere.

import { Card } from "../card.js";
import { api, get, oneAtATime, sleep } from "../inbox/server.js";
import { el } from "../text.js";
import * as outputs from "./outputs.js";

/** How long a kernel gets to show a new card itself. */
const GRACE_MS = 1200;
const POLL_MS = 350;
const SLOWEST_POLL_MS = 3000;

const isRunning = ({ outputArea: { future } }) => Boolean(future) && !future.isDisposed;

/** One confirmation in one cell, from when it is first seen until the cell shows its outcome. */
class Followed {
  since = performance.now();
  card = null;
  polls = 0;
  /** Whether the kernel's own row for the call is gone, or can no longer be updated. */
  isCutOff = false;

  constructor(id, cell) {
    Object.assign(this, { id, cell });
  }

  restore() {
    outputs.clearWidget(this.cell, this.id);
    this.card = new Card(api, this.id, { inCell: true });
    this.holder = el("div", { className: "nbgate-restored" }, this.card.element);
    this.cell.outputArea.node.append(this.holder);
  }

  withdraw() {
    this.card?.dispose();
    this.holder?.remove();
    this.card = null;
  }
}

export class Cells {
  #followed = new Set();
  #pending = new Set();

  constructor(notebooks) {
    this.notebooks = notebooks;
    notebooks.onOpened((panel) => {
      for (const cell of panel.content.widgets.filter((each) => each.outputArea)) {
        for (const id of outputs.unfinished(cell)) this.#follow(id, cell);
      }
    });
  }

  update(pending) {
    this.#pending = new Set(pending.map((one) => one.confirmation_id));
    for (const confirmation of pending) {
      for (const cell of this.notebooks.cellsAsking(confirmation)) this.#keepCard(this.#follow(confirmation.confirmation_id, cell));
    }
    for (const each of this.#followed) if (each.cell.isDisposed) this.#forget(each);
    if (this.#answered().length) this.#concludeAll();
  }

  #follow(id, cell) {
    const followed = [...this.#followed].find((each) => each.id === id && each.cell === cell) ?? new Followed(id, cell);
    this.#followed.add(followed);
    return followed;
  }

  #forget(followed) {
    followed.withdraw();
    this.#followed.delete(followed);
  }

  #keepCard(followed) {
    const { cell, id } = followed;
    const isLive = this.#isLive(cell);
    followed.isCutOff = !isLive || !outputs.hasKernelsRow(cell);
    if (isLive && outputs.hasCard(cell, id)) followed.withdraw();
    else if (!followed.card && followed.isCutOff && (!isLive || performance.now() - followed.since > GRACE_MS)) followed.restore();
  }

  /** Whether output still reaches the cell, through this view of its notebook or another. */
  #isLive(cell) {
    const views = this.notebooks.all.flatMap((panel) => panel.content.widgets.filter((each) => each.model === cell.model));
    return views.some(isRunning);
  }

  #answered() {
    return [...this.#followed].filter(({ id }) => !this.#pending.has(id));
  }

  #concludeAll = oneAtATime(async () => {
    // In turn, so that a call which asked twice gets one row.
    for (const followed of this.#answered()) await this.#conclude(followed);
    // A call may run on for hours.
    const pauses = this.#answered().map((each) => POLL_MS + 50 * each.polls++);
    const pause = pauses.length ? Math.min(...pauses, SLOWEST_POLL_MS) : 0;
    await sleep(pause);
  });

  async #conclude(followed) {
    const { cell, id } = followed;
    if (cell.isDisposed) return;
    if (!followed.isCutOff && !outputs.unfinished(cell).includes(id)) return this.#forget(followed);
    if (!followed.isCutOff && this.#isLive(cell)) return;
    try {
      const outcome = await get(`inbox/outcomes/${encodeURIComponent(id)}`);
      if (outcome.asks_again && !this.#pending.has(id)) followed.withdraw();
      if (!outcome.is_final) return;
      await outputs.showOutcome(cell, id, outcome);
    } catch (error) {
      // A 404 means that the notebook was run with another store. Other errors are retried.
      if (error.status !== 404) return;
    }
    this.#forget(followed);
  }
}
