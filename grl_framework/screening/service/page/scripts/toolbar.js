// The progress, counts and controls above the case list.

import { downloadCsv } from "./csv-export.js";
import { createElement, setText } from "./dom.js";
import { OUTCOMES, getOutcome, isRetryable, needsAttention } from "./outcomes.js";

const section = document.querySelector("#cases");
const filterCheckbox = section.querySelector("#filter input");
const [cancelButton, retryButton, exportButton, clearButton] = ["#cancel", "#retry", "#export", "#clear"].map(
  (selector) => section.querySelector(selector),
);

export function initialiseToolbar(store, queue) {
  cancelButton.addEventListener("click", () => queue.cancelUploads());
  retryButton.addEventListener("click", () => queue.retryCases());
  exportButton.addEventListener("click", () => downloadCsv(store.cases));
  filterCheckbox.addEventListener("change", () => store.setFilter(filterCheckbox.checked));
  clearButton.addEventListener("click", () => {
    if (confirm("Remove all cases from this page? Results that were not exported are lost.")) store.clearCases();
  });
  store.addEventListener("change", () => renderToolbar(store));
}

function renderToolbar({ cases, isFiltered }) {
  const casesByOutcome = Object.groupBy(cases, getOutcome);
  const pendingCount = casesByOutcome.pending?.length ?? 0;
  const checkedCount = cases.filter(({ state }) => state === "done").length;
  const retryableCount = cases.filter(isRetryable).length;
  const focusedElement = document.activeElement;

  section.hidden = !cases.length;
  setText(section.querySelector("#progress-text"), `${checkedCount} of ${cases.length} checked`);
  Object.assign(section.querySelector("progress"), { max: cases.length || 1, value: checkedCount });
  section.querySelector("#counts").replaceChildren(
    ...Object.keys(OUTCOMES)
      .filter((outcome) => outcome in casesByOutcome)
      .map((outcome) => createCount(outcome, casesByOutcome[outcome].length)),
  );
  filterCheckbox.checked = isFiltered;
  setText(section.querySelector("#filter span"), `Needs attention (${cases.filter(needsAttention).length})`);
  cancelButton.hidden = !pendingCount;
  clearButton.hidden = pendingCount > 0;
  retryButton.hidden = !retryableCount;
  retryButton.textContent = `Retry ${retryableCount}`;
  // Hiding the focused button would move the keyboard focus to the start of the page.
  if (section.contains(focusedElement) && focusedElement.hidden) section.querySelector("h2").focus();
}

function createCount(outcome, caseCount) {
  const item = createElement("li", ` ${OUTCOMES[outcome].label}`);
  item.prepend(createElement("strong", caseCount));
  item.dataset.severity = OUTCOMES[outcome].severity;
  return item;
}
