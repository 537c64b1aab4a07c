// Stop keys that are pressed in a card from reaching JupyterLab, which binds most of them.

const EVENTS = ["keydown", "keypress", "keyup", "beforeinput"];

export function captureKeys(card) {
  // A cell cancels every line break that is typed in it, and the notebook moves the focus on keys.
  for (const name of EVENTS) card.addEventListener(name, (event) => event.stopPropagation());
  // Notebook 7 looks for shortcuts before the card gets the event, starting at the focused element.
  card.addEventListener("focusin", ({ target }) => target.setAttribute("data-lm-suppress-shortcuts", "true"));
  card.addEventListener("keydown", ({ key, isComposing }) => key === "Escape" && !isComposing && card.closest(".jp-Cell")?.focus({ preventScroll: true }));
}
