// Listeners for files that are dropped or chosen.

/** Call `onFiles` with the files dropped on `element`, unless a nested drop target has received them. */
export function addDropTarget(element, onFiles) {
  element.addEventListener("dragover", (event) => {
    event.preventDefault();
    event.stopPropagation();
    element.classList.add("drag-over");
  });
  element.addEventListener("dragleave", () => element.classList.remove("drag-over"));
  element.addEventListener("drop", (event) => {
    event.preventDefault();
    event.stopPropagation();
    element.classList.remove("drag-over");
    if (event.dataTransfer.files.length) onFiles([...event.dataTransfer.files]);
  });
}

/** Call `onFiles` with the files chosen in `input`, and reset it so that the same file can be chosen again. */
export function addFileListener(input, onFiles) {
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) onFiles(files);
  });
}
