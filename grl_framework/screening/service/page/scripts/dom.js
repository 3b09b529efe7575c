// Creates elements. Text is only set through textContent, so a file name is never parsed as HTML.

export function cloneTemplate(templateId) {
  return document.getElementById(templateId).content.firstElementChild.cloneNode(true);
}

export function createElement(tagName, text) {
  return Object.assign(document.createElement(tagName), { textContent: text });
}

/** Set the text of `element` if it differs, so that a live region announces only changes. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
