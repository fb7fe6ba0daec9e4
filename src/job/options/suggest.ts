import { distance } from 'fastest-levenshtein';

const MOST_EDITS = 3;
/** Of the longer word. Two swapped letters in five are still near. */
const MOST_EDITED_SHARE = 0.4;

/** The candidate that `word` is most likely a slip for, if any is near enough. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  return candidates
    .map((name) => ({ name, edits: distance(word.toLowerCase(), name.toLowerCase()) }))
    .filter(({ name, edits }) => edits <= Math.min(Math.max(word.length, name.length) * MOST_EDITED_SHARE, MOST_EDITS))
    .sort((a, b) => a.edits - b.edits)[0]?.name;
}
