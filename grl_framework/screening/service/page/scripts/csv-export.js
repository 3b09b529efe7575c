// Exports every case, including those that were not checked, as CSV.

import { getDescription, getHeadline } from "./outcomes.js";

const RESPONSE_COLUMNS = [
  "score", "decision", "status", "threshold", "network_score", "network_decision",
  "detector_sha256", "request_id", "scored_at",
];
const HEADER = ["path", "page", "reference", "result", ...RESPONSE_COLUMNS, "meaning"];
// A spreadsheet would evaluate such a cell as a formula. The rule is that of grl's score files.
const FORMULA_START = /^'*[=+\-@\s\uff1d\uff0b\uff0d\uff20]/;
const BYTE_ORDER_MARK = "\ufeff"; // Excel needs it to read UTF-8

export function downloadCsv(cases) {
  const lines = [HEADER, ...cases.map(buildRow)].map((row) => `${row.map(formatCell).join(",")}\r\n`);
  const url = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" }));
  const timestamp = new Date().toISOString().slice(0, 19).replaceAll(":", "");
  Object.assign(document.createElement("a"), { href: url, download: `screening-${timestamp}Z.csv` }).click();
  URL.revokeObjectURL(url);
}

function buildRow(screeningCase) {
  const { photo, page, reference, response } = screeningCase;
  return [
    photo.name,
    page?.number,
    reference?.name,
    getHeadline(screeningCase),
    ...RESPONSE_COLUMNS.map((column) => response?.[column]),
    getDescription(screeningCase),
  ];
}

function formatCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${FORMULA_START.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}
