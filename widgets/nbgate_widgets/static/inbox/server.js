// The inbox's connection to the server. The page or the JupyterLab plugin opens it, once.

import { Api } from "../api.js";

const SHARED_MS = 900;

class SharingApi extends Api {
  #list = null;
  #listedAt = 0;
  /** Functions that are given each new list of the pending confirmations. */
  onlist = new Set();

  pending() {
    this.#listedAt = performance.now();
    const list = super.pending();
    this.#list = list;
    const tell = (pending) => {
      if (list === this.#list) for (const listener of this.onlist) listener(pending);
    };
    list.then(tell, () => {});
    return list;
  }

  /** Each card polls separately, so one request for the pending list is shared between them. */
  async confirmation(id, query) {
    if (query !== "brief") return super.confirmation(id, query);
    const isFresh = this.#list && performance.now() - this.#listedAt < SHARED_MS;
    const listed = (await (isFresh ? this.#list : this.pending())).find((one) => one.confirmation_id === id);
    const isStable = listed && !listed.summarising && awaitsUser(listed);
    return isStable ? listed : super.confirmation(id, query);
  }
}

export let api;
/** The server's root folder. */
export let root;

/** `files` is the URL prefix of a link that opens a notebook. */
export function connect({ baseUrl, token, files }) {
  api = Object.assign(new SharingApi(baseUrl, token), { files });
}

export function setRoot(folder) {
  root = folder;
}

/** The query string for `values`: empty, or starting with `?`. */
export function search(values) {
  const text = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0)));
  return text && `?${text}`;
}

export const get = (path, query = {}) => api.request("GET", path + search(query));
export const post = (path, body, query = {}) => api.request("POST", path + search(query), JSON.stringify(body));

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A call that is being reviewed does not need a person yet. */
export const awaitsUser = (confirmation) => confirmation.review?.stand !== "reviewing";

/** Wrap an async function, so that calls made while it runs lead to one more run afterwards. */
export function oneAtATime(work) {
  let isRunning = false;
  let isDue = false;
  return async () => {
    isDue = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isDue) {
        isDue = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}
