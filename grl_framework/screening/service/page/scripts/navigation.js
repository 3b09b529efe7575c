// Moves between the case list and a case, of which a narrow screen shows only one, and guards page unloads.

export function initialiseNavigation(store) {
  let selectedPendingCase = null;

  function openCase(screeningCase) {
    store.selectCase(screeningCase);
    document.body.dataset.view = "case";
    document.querySelector("#case-heading").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  function showList() {
    document.body.dataset.view = "list";
    const selectedRow = document.querySelector("#case-list li:not([hidden]) [aria-current=true]");
    (selectedRow ?? document.querySelector("#cases-heading")).focus();
  }

  function showNewCases(cases) {
    store.setFilter(false);
    if (cases.length === 1) {
      openCase(cases[0]);
    } else {
      store.selectCase(cases[0]);
      showList();
    }
  }

  document.querySelector("#back").addEventListener("click", showList);
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && store.selectedCase) showList();
  });
  store.addEventListener("change", () => {
    // The first page's result must not hide those of the other pages.
    const hasNewPages = store.selectedCase?.page && selectedPendingCase === store.selectedCase;
    selectedPendingCase = store.selectedCase?.state === "done" ? null : store.selectedCase;
    if (hasNewPages || !store.cases.length) document.body.dataset.view = "list";
  });
  // Cases contain face images, so they are not written to the browser's storage and an unload loses them.
  addEventListener("beforeunload", (event) => {
    if (store.cases.length) event.preventDefault();
  });
  return { openCase, showNewCases };
}
