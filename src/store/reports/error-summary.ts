import { stripVTControlCharacters } from 'node:util';
import type { ErrorRecord } from '../../job/errors/capture.ts';
import { chainOf, codesOf, placesOf } from '../../job/errors/group.ts';

export interface ErrorSummary {
  /** One line, with its causes. */
  text: string;
  /** Where in the user's code it was thrown, if that is known. */
  place: string | null;
}

/** In characters, for each message. */
const WIDTH = 240;
const MOST_CAUSES = 3;

/** `json` is a stored error. */
export function summarizeError(json: string): ErrorSummary {
  const chain = chainOf(JSON.parse(json) as ErrorRecord);
  const lines = new Set<string>();
  for (const error of chain) {
    const line = describe(error);
    // An error often quotes its cause.
    if (![...lines].some((earlier) => earlier.includes(line))) lines.add(line);
  }
  const [outermost, ...causes] = lines;
  return { text: [outermost, ...causes.slice(-MOST_CAUSES)].join(' ← '), place: chain.flatMap(placesOf)[0] ?? null };
}

/** A long message keeps both ends, since that of a query or a command says what went wrong last. */
function describe(error: ErrorRecord): string {
  const line = stripVTControlCharacters(error.message).replace(/\s+/g, ' ').trim();
  const message = line.length > WIDTH ? `${line.slice(0, WIDTH / 2)} … ${line.slice(-WIDTH / 2)}`.toWellFormed() : line;
  const code = codesOf(error)[0]?.slice(0, 60);
  return `${error.type}${message && `: ${message}`}${code && !message.includes(code) ? ` (${code})` : ''}`;
}
