// Each view's state is in the URL, so that reload, sharing and the Back button work.

const PAGE = `${document.body.dataset.baseUrl}nbgate/`;
let changed = () => {};

export const query = () => Object.fromEntries(new URLSearchParams(location.search));

/** The query string for `values`: empty, or starting with `?`. */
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
  // Drop the token from the URL, which may be shared. The login is in a cookie by now.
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
