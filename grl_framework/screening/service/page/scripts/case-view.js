// The selected case. With print.css it is also the case sheet.

import { createFigures } from "./case-figures.js";
import { createElement, setText } from "./dom.js";
import { formatCaseName } from "./formatting.js";
import { getDescription, getHeadline, getSeverity } from "./outcomes.js";
import { createScoreScale } from "./score-scale.js";

const article = document.querySelector("#case");
const dateFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

export function initialiseCaseView(store, client) {
  let renderedCase = null;
  let renderedState = null;
  document.querySelector("#print").addEventListener("click", () => print());
  store.addEventListener("change", () => {
    const { selectedCase } = store;
    if (selectedCase === renderedCase && selectedCase?.state === renderedState) return;
    [renderedCase, renderedState] = [selectedCase, selectedCase?.state];
    article.hidden = !selectedCase;
    document.querySelector("#introduction").hidden = Boolean(selectedCase);
    if (selectedCase) renderCase(selectedCase, client.health?.heat_map_colours);
  });
}

function renderCase(screeningCase, legendColours) {
  const { response } = screeningCase;
  article.dataset.severity = getSeverity(screeningCase);
  article.querySelector("#case-name").textContent = formatCaseName(screeningCase);
  setText(article.querySelector("#case-heading"), getHeadline(screeningCase));
  article.querySelector("#case-description").textContent = getDescription(screeningCase);
  article.querySelector("#print").disabled = !response;
  article.querySelector("#scores").replaceChildren(...(response ? createScoreScales(screeningCase) : []));
  article.querySelector("#figures").replaceChildren(...(response ? createFigures(screeningCase, legendColours) : []));
  article.querySelector("#record").replaceChildren(...(response ? createRecord(screeningCase) : []));
}

function createScoreScales({ reference, response }) {
  const { score, threshold, decision, network_score: networkScore, network_threshold: networkThreshold } = response;
  if (!reference) return score === null ? [] : [createScoreScale("Score", score, threshold)];
  const scales = [];
  // The pair's score assumes that the reference shows the document's holder.
  if (score !== null && decision !== "different_person") scales.push(createScoreScale("Pair score", score, threshold));
  if (networkScore !== null) scales.push(createScoreScale("Document alone", networkScore, networkThreshold));
  return scales;
}

function createRecord({ photo, reference, page, response }) {
  const entries = [
    [reference ? "Document" : "File", photo.name],
    ["Page", page && `${page.number} of ${page.count}`],
    ["Reference", reference?.name],
    ["Checked", dateFormat.format(new Date(response.scored_at))],
    ["Request ID", response.request_id],
    ["Detector SHA-256", response.detector_sha256],
  ];
  return entries
    .filter(([, value]) => value)
    .flatMap(([term, value]) => [createElement("dt", term), createElement("dd", value)]);
}
