// The server's API, with the page's own login. The kernel is never involved in an answer.

const CONFIRMATIONS = "api/safety/confirmations";

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export class Api {
  constructor(baseUrl, token) {
    this.root = `${baseUrl}nbgate/`;
    this.token = token;
  }

  pending() {
    return this.request("GET", `${CONFIRMATIONS}?brief`);
  }

  confirmation(id, query) {
    return this.request("GET", `${CONFIRMATIONS}/${encodeURIComponent(id)}?${query}`);
  }

  answer(id, verb, json) {
    return this.request("POST", `${CONFIRMATIONS}/${encodeURIComponent(id)}/${verb}?via=card`, json);
  }

  async request(method, path, body) {
    const response = await this.#fetch(method, path, body);
    return response.text().then(parse).catch(() => ({}));
  }

  async file(path) {
    return (await this.#fetch("GET", path)).blob();
  }

  async #fetch(method, path, body) {
    const headers = { "Content-Type": "application/json" };
    const xsrf = document.cookie.match(/(?:^|;\s*)_xsrf=([^;]*)/);
    if (xsrf) headers["X-XSRFToken"] = xsrf[1];
    if (this.token) headers.Authorization = `token ${this.token}`;
    let response;
    try {
      response = await fetch(this.root + path, { method, headers, body, cache: "no-store" });
    } catch {
      throw new ApiError(0, "The server cannot be reached.");
    }
    if (response.ok) return response;
    const reply = await response.text().then(parse).catch(() => ({}));
    const message = reply.error_message ?? `The server answered ${response.status}. You may need to log in again.`;
    throw new ApiError(response.status, message);
  }
}

// A JavaScript number would round a 19-digit id, and the card must show the one that will be used.
export function parse(json) {
  return JSON.parse(json, (_, value, context) => {
    const rounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return rounded && context?.source && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  });
}
