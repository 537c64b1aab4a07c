// Each view's state is a query, which the inbox's page keeps in its URL.

import { api, search } from "./server.js";

export const href = (values) => api.root + search(values);

/** Show another view in the inbox that holds `element`. */
export function go(element, values) {
  element.dispatchEvent(new CustomEvent("nbgate-go", { bubbles: true, detail: values }));
}

export const isPlainClick = (event) => !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);

/** Call `visit` with the query, whenever a link or `go` inside `element` opens a view. */
export function intercept(element, visit) {
  element.addEventListener("nbgate-go", ({ detail }) => visit(detail));
  element.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!isPlainClick(event) || link?.pathname !== new URL(api.root, location.href).pathname) return;
    event.preventDefault();
    visit(Object.fromEntries(new URLSearchParams(link.search)));
  });
}
