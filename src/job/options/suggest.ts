import { distance } from 'fastest-levenshtein';

const MAX_EDITS = 3;
/** The largest edit distance as a fraction of the longer word's length. It allows two swapped letters in five. */
const MAX_EDIT_RATIO = 0.4;

/** The candidate of which `word` is most likely a misspelling, if any is close enough. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  return candidates
    .map((name) => ({ name, edits: distance(word.toLowerCase(), name.toLowerCase()) }))
    .filter(({ name, edits }) => edits <= Math.min(Math.max(word.length, name.length) * MAX_EDIT_RATIO, MAX_EDITS))
    .sort((a, b) => a.edits - b.edits)[0]?.name;
}
