// Formats scores and case names.

const MIN_DIGITS = 4;
const MAX_DIGITS = 16;

/** Return `[score, threshold]` as text, with enough digits to tell them apart. `threshold` may be null. */
export function formatScores(score, threshold) {
  let digits = MIN_DIGITS;
  while (digits < MAX_DIGITS && score !== threshold && score.toFixed(digits) === threshold?.toFixed(digits)) digits++;
  return [score.toFixed(digits), threshold?.toFixed(digits) ?? null];
}

export function formatCaseName({ photo, reference, page }) {
  if (reference) return `${photo.name}, against ${reference.name}`;
  return page ? `${photo.name}, page ${page.number} of ${page.count}` : photo.name;
}
