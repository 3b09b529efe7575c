// The input panel: the choice between single photos and a pair, and the input for single photos.

import { addDropTarget, addFileListener } from "./file-events.js";
import { initialisePairForm } from "./pair-form.js";

const modes = document.querySelector("#modes");
const photosPanel = document.querySelector("#photos-panel");
const pairPanel = document.querySelector("#pair-panel");

/** `onUploads` receives a list of `{ photo, reference }`. Only the pair form sets a reference. */
export function initialiseInputs(client, onUploads) {
  function submitPhotos(files) {
    showError("");
    onUploads(files.map((photo) => ({ photo })));
  }

  function renderMode() {
    const isPairMode = !modes.hidden && modes.querySelector(":checked").value === "pair";
    photosPanel.hidden = isPairMode;
    pairPanel.hidden = !isPairMode;
  }

  modes.addEventListener("change", () => {
    showError("");
    renderMode();
  });
  client.addEventListener("health", () => {
    modes.hidden = !client.health?.takes_pairs;
    renderMode();
  });
  addFileListener(document.querySelector("#photos-input"), submitPhotos);
  // The whole document is a target, because the browser's default action would navigate to the file.
  addDropTarget(document.documentElement, (files) => {
    if (pairPanel.hidden) submitPhotos(files);
    else showError("Drop the file on the document field or the reference field.");
  });
  initialisePairForm(pairPanel, (pair) => onUploads([pair]), showError);
}

function showError(message) {
  document.querySelector("#input-error").textContent = message;
}
