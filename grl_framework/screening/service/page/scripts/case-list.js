// The list of cases. Rows are updated in place, so that the keyboard focus survives an update.

import { cloneTemplate } from "./dom.js";
import { formatCaseName, formatScores } from "./formatting.js";
import { getHeadline, getSeverity, needsAttention } from "./outcomes.js";

const ARROW_OFFSETS = { ArrowDown: 1, ArrowUp: -1 };
const list = document.querySelector("#case-list");
const rowsByCase = new WeakMap();

export function initialiseCaseList(store, openCase) {
  const listVisibleCases = () => (store.isFiltered ? store.cases.filter(needsAttention) : store.cases);

  function createRow(screeningCase) {
    const row = cloneTemplate("case-row-template");
    row.addEventListener("click", () => openCase(screeningCase));
    row.addEventListener("keydown", (event) => {
      if (!(event.key in ARROW_OFFSETS)) return;
      event.preventDefault();
      const visibleCases = listVisibleCases();
      const nextCase = visibleCases[visibleCases.indexOf(screeningCase) + ARROW_OFFSETS[event.key]];
      if (!nextCase) return;
      store.selectCase(nextCase);
      rowsByCase.get(nextCase).firstElementChild.focus();
    });
    rowsByCase.set(screeningCase, row);
    return row;
  }

  store.addEventListener("change", () => {
    if (!store.cases.length) list.replaceChildren();
    const visibleCases = new Set(listVisibleCases());
    let previousRow = null;
    for (const screeningCase of store.cases) {
      const row = rowsByCase.get(screeningCase) ?? createRow(screeningCase);
      if (!row.isConnected) list.insertBefore(row, previousRow ? previousRow.nextSibling : list.firstChild);
      if (row.dataset.state !== screeningCase.state) renderRow(row, screeningCase);
      row.hidden = !visibleCases.has(screeningCase);
      row.firstElementChild.ariaCurrent = String(screeningCase === store.selectedCase);
      previousRow = row;
    }
    document.querySelector("#empty-filter").hidden = visibleCases.size > 0;
  });
}

function renderRow(row, screeningCase) {
  const { score = null, threshold, face, preview, decision } = screeningCase.response ?? {};
  const hasScore = score !== null && decision !== "different_person";
  Object.assign(row.dataset, { state: screeningCase.state, severity: getSeverity(screeningCase) });
  row.querySelector(".headline").textContent = getHeadline(screeningCase);
  row.querySelector(".name").textContent = formatCaseName(screeningCase);
  row.querySelector(".score").textContent = hasScore ? formatScores(score, threshold)[0] : "";
  if (face ?? preview) Object.assign(row.querySelector("img"), { src: face ?? preview, hidden: false });
}
