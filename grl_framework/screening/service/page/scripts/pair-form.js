// The form for a document and its reference. Submitting clears both, so a reference is used exactly once.

import { addDropTarget, addFileListener } from "./file-events.js";

const ROLES = ["document", "reference"];

export function initialisePairForm(form, onPair, showError) {
  const filesByRole = new Map();

  function renderForm() {
    for (const role of ROLES) {
      const field = form.querySelector(`#${role}-field`);
      field.classList.toggle("filled", filesByRole.has(role));
      field.querySelector(".file-name").textContent = filesByRole.get(role)?.name ?? "No file chosen";
    }
    form.querySelector("[type=submit]").disabled = filesByRole.size < ROLES.length;
  }

  function setFile(role, files) {
    const isSingleFile = files.length === 1;
    if (isSingleFile) filesByRole.set(role, files[0]);
    else filesByRole.delete(role);
    showError(isSingleFile ? "" : `The ${role} field takes one file, not ${files.length}.`);
    renderForm();
  }

  for (const role of ROLES) {
    addDropTarget(form.querySelector(`#${role}-field`), (files) => setFile(role, files));
    addFileListener(form.querySelector(`#${role}-input`), (files) => setFile(role, files));
  }
  form.addEventListener("reset", () => {
    filesByRole.clear();
    showError("");
    renderForm();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const pair = { photo: filesByRole.get("document"), reference: filesByRole.get("reference") };
    form.reset();
    onPair(pair);
  });
  renderForm();
}
