// Uploads cases one at a time, so that a large batch does not fill the service's queue.

import { isRetryable } from "./outcomes.js";

export class UploadQueue {
  #store;
  #client;
  #queuedCases = [];
  #abortController = null; // of the active upload

  constructor(store, client) {
    this.#store = store;
    this.#client = client;
  }

  enqueueCases(cases) {
    this.#queuedCases.push(...cases);
    this.#store.setState(cases, "queued");
    if (!this.#abortController) this.#processQueue();
  }

  retryCases() {
    this.enqueueCases(this.#store.cases.filter(isRetryable));
  }

  cancelUploads() {
    this.#abortController?.abort();
    this.#store.setState(this.#queuedCases.splice(0), "cancelled");
  }

  async #processQueue() {
    while (this.#queuedCases.length) {
      const screeningCase = this.#queuedCases.shift();
      this.#abortController = new AbortController();
      const { signal } = this.#abortController;
      this.#store.setState([screeningCase], "uploading");
      try {
        this.#store.setResponse(screeningCase, await this.#client.scoreUpload(screeningCase, signal));
      } catch (error) {
        if (signal.aborted) this.#store.setState([screeningCase], "cancelled");
        else this.#store.setState([screeningCase], "failed", error);
      }
    }
    this.#abortController = null;
  }
}
