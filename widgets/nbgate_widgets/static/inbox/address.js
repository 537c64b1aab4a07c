// Whatever a view shows is in the address, so that it can be reloaded, shared and gone back to.

const PAGE = `${document.body.dataset.baseUrl}nbgate/`;
let changed = () => {};

export const query = () => Object.fromEntries(new URLSearchParams(location.search));

/** With `?`, or empty. */
export function search(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0)));
  return text && `?${text}`;
}

export const href = (values) => PAGE + search(values);

export function go(values) {
  visit(href(values));
}

function visit(url) {
  if (new URL(url, location.href).href !== location.href) history.pushState(null, "", url);
  changed();
}

export function follow(listener) {
  changed = listener;
  // The login is in a cookie by now, and an address that is shared must not carry it.
  const { token, ...rest } = query();
  if (token) history.replaceState(null, "", location.pathname + search(rest));
  addEventListener("popstate", listener);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const isPlain = !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
    if (!isPlain || link?.pathname !== new URL(PAGE, location.href).pathname) return;
    event.preventDefault();
    visit(link.href);
  });
}
