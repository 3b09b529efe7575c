// The images of a case: the photo with its face box, the crop, the heat map and the reference.

import { cloneTemplate } from "./dom.js";

/** Return a <figure> for each image in the case's response. */
export function createFigures({ reference, response }, legendColours) {
  const figures = [];
  if (response.preview) {
    figures.push(createFigure(response.preview, reference ? "Document photo" : "Photo", response.face_box));
  }
  if (response.reference_preview) {
    figures.push(createFigure(response.reference_preview, "Reference photo", response.reference_face_box));
  }
  if (response.face) figures.push(createFigure(response.face, "Crop that was scored"));
  if (response.heat_map) figures.push(createHeatMapFigure(response, legendColours));
  return figures;
}

/** `faceBox` is `[left, top, right, bottom]`, as fractions of the image's size. */
function createFigure(dataUrl, caption, faceBox = null) {
  const figure = cloneTemplate("figure-template");
  const image = Object.assign(figure.querySelector("img"), { src: dataUrl, alt: caption });
  image.addEventListener("load", () => {
    figure.style.setProperty("--aspect-ratio", image.naturalWidth / image.naturalHeight);
  });
  figure.querySelector("figcaption").textContent = caption;
  if (faceBox) {
    const [left, top, right, bottom] = faceBox;
    const box = Object.assign(figure.querySelector(".face-box"), { hidden: false });
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((fraction) => `${100 * fraction}%`).join(" ");
  }
  return figure;
}

function createHeatMapFigure(response, legendColours) {
  const figure = createFigure(response.heat_map, "Evidence of a morph");
  const legend = cloneTemplate("legend-template");
  legend.querySelector(".gradient").style.background = `linear-gradient(to right, ${legendColours.join(", ")})`;
  const isBelowThreshold = (response.network_decision ?? response.decision) === "bona_fide";
  figure.querySelector("figcaption").append(isBelowThreshold ? ": none is shown below the threshold" : legend);
  return figure;
}
