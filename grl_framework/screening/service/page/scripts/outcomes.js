// Classifies a case for the examiner.

/** `severity` selects the colour. The order is that of the counts. */
export const OUTCOMES = {
  morph: { label: "Suspected morph", severity: "danger" },
  different_person: { label: "Different people", severity: "warning" },
  same_photo: { label: "Same photo twice", severity: "warning" },
  unusable: { label: "Unusable photo", severity: "warning" },
  undecided: { label: "Scored, no decision", severity: "warning" },
  unchecked: { label: "Not checked", severity: "neutral" },
  bona_fide: { label: "No morph found", severity: "normal" },
  pending: { label: "Waiting", severity: "neutral" },
};

/** Return a key of OUTCOMES. */
export function getOutcome({ state, response }) {
  if (state === "queued" || state === "uploading") return "pending";
  if (state !== "done") return "unchecked";
  if (response.same_photo) return "same_photo";
  if (response.score === null) return "unusable";
  return response.decision ?? "undecided";
}

export function getHeadline(screeningCase) {
  if (screeningCase.state === "uploading") return "Checking…";
  const { label } = OUTCOMES[getOutcome(screeningCase)];
  return isFlaggedOnlyAsSinglePhoto(screeningCase) ? `${label}; the document looks morphed` : label;
}

export function getSeverity(screeningCase) {
  return isFlaggedOnlyAsSinglePhoto(screeningCase) ? "danger" : OUTCOMES[getOutcome(screeningCase)].severity;
}

export function getDescription({ state, response, error }) {
  if (state === "cancelled") return "The check was cancelled.";
  return response?.meaning ?? error?.message ?? "";
}

export function needsAttention(screeningCase) {
  return !["bona_fide", "pending"].includes(getOutcome(screeningCase));
}

export function isRetryable({ state, error }) {
  return state === "cancelled" || (state === "failed" && error.isRetryable !== false);
}

/** Whether a pair has no morph or bona fide decision, although its document is above the single-photo threshold. */
function isFlaggedOnlyAsSinglePhoto({ response }) {
  return response?.network_decision === "morph" && !["morph", "bona_fide"].includes(response.decision);
}
