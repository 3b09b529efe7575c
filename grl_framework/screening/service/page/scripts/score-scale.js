// A score and its threshold on a log-odds axis, because scores concentrate near 0 and 1.

import { cloneTemplate, createElement } from "./dom.js";
import { formatScores } from "./formatting.js";

const TICKS = [0.001, 0.1, 0.5, 0.9, 0.999];
const MIN_AXIS_LIMIT = 10; // log-odds
const MAX_LOG_ODDS = 37; // of the largest float64 below 1

/** `threshold` is null if the detector has none. */
export function createScoreScale(title, score, threshold) {
  const scale = cloneTemplate("score-scale-template");
  const axisLimit = Math.max(MIN_AXIS_LIMIT, Math.abs(toLogOdds(threshold ?? 0.5)) + 2);
  const toPercentage = (value) => `${50 + (50 * clamp(toLogOdds(value), axisLimit)) / axisLimit}%`;
  const [scoreText, thresholdText] = formatScores(score, threshold);

  scale.querySelector(".title").textContent = title;
  scale.querySelector(".score").textContent = scoreText;
  scale.style.setProperty("--score", toPercentage(score));
  if (threshold === null) {
    scale.querySelector(".threshold-marker").remove();
  } else {
    const comparison = score > threshold ? "above" : "not above";
    scale.querySelector(".comparison").textContent = `${comparison} the threshold of ${thresholdText}`;
    scale.style.setProperty("--threshold", toPercentage(threshold));
  }
  for (const tick of TICKS) {
    const label = scale.querySelector(".ticks").appendChild(createElement("span", tick));
    label.style.left = toPercentage(tick);
  }
  return scale;
}

function toLogOdds(score) {
  return clamp(Math.log(score / (1 - score)), MAX_LOG_ODDS);
}

function clamp(value, limit) {
  return Math.min(Math.max(value, -limit), limit);
}
