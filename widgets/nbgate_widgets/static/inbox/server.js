// The inbox's requests to the server.

import { Api } from "../api.js";
import { search } from "./address.js";

const SHARED_MS = 900;

class SharingApi extends Api {
  #list = null;
  #listedAt = 0;
  onlist = () => {};

  pending() {
    this.#listedAt = performance.now();
    const list = super.pending();
    this.#list = list;
    list.then((pending) => list === this.#list && this.onlist(pending), () => {});
    return list;
  }

  /** Each card polls separately, so one request for the pending list is shared between them. */
  async confirmation(id, query) {
    if (query !== "brief") return super.confirmation(id, query);
    const isFresh = this.#list && performance.now() - this.#listedAt < SHARED_MS;
    const listed = (await (isFresh ? this.#list : this.pending())).find((one) => one.confirmation_id === id);
    const isStable = listed && !listed.summarising && listed.review?.stand !== "reviewing";
    return isStable ? listed : super.confirmation(id, query);
  }
}

export const api = new SharingApi(document.body.dataset.baseUrl);
export const get = (path, query = {}) => api.request("GET", path + search(query));
export const post = (path, body, query = {}) => api.request("POST", path + search(query), JSON.stringify(body));
