// The page's state, in memory only. Dispatches "change" after every modification.
//
// A case is one photo, page or pair:
//   photo, reference  File objects; reference is null for a single photo
//   page              { number, count } for a page of a file that has several, or null
//   state             "queued", "uploading", "done", "failed" or "cancelled"
//   response          the service's JSON, if state is "done"
//   error             a RequestError, if state is "failed"

export class CaseStore extends EventTarget {
  /** The newest batch first, and in upload order within a batch. */
  cases = [];
  selectedCase = null;
  isFiltered = false;

  /** Add and return one queued case for each `{ photo, reference }` in `uploads`. */
  addCases(uploads) {
    const cases = uploads.map(({ photo, reference = null }) => (
      { photo, reference, page: null, state: "queued", response: null, error: null }
    ));
    this.cases = [...cases, ...this.cases];
    this.#emitChange();
    return cases;
  }

  setState(cases, state, error = null) {
    for (const screeningCase of cases) Object.assign(screeningCase, { state, error });
    this.#emitChange();
  }

  /** Store `response`. A file with several pages becomes one case per page. */
  setResponse(screeningCase, { pages, ...response }) {
    const [firstCase, ...otherCases] = (pages ?? [{}]).map((pageResponse, index) => ({
      ...screeningCase,
      state: "done",
      response: { ...response, ...pageResponse },
      page: pages && { number: index + 1, count: pages.length },
    }));
    Object.assign(screeningCase, firstCase);
    this.cases = this.cases.toSpliced(this.cases.indexOf(screeningCase) + 1, 0, ...otherCases);
    this.#emitChange();
  }

  selectCase(screeningCase) {
    this.selectedCase = screeningCase;
    this.#emitChange();
  }

  setFilter(isFiltered) {
    this.isFiltered = isFiltered;
    this.#emitChange();
  }

  clearCases() {
    this.cases = [];
    this.selectedCase = null;
    this.isFiltered = false;
    this.#emitChange();
  }

  #emitChange() {
    this.dispatchEvent(new Event("change"));
  }
}
