import { messageOf, PayloadError } from './errors.ts';
import { MAX_VALUE_BYTES } from './json.ts';
import { encodePayload } from './new-job.ts';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Checks a payload that a user wrote as JSON text, and gives it in its stored form. */
export function payloadFromText(text: string): string {
  if (text.length > MAX_VALUE_BYTES) throw new PayloadError('payload is larger than the limit of 16 MB');
  const value = parsePayload(text);
  if (!/\d{16}/.test(text)) return encodePayload(value);
  // `JSON.parse` rounds a long integer silently. Made infinite, it is refused with its path.
  return encodePayload(JSON.parse(text.replace(STRING_OR_NUMBER, (token) => (isRounded(token) ? '1e999' : token))));
}

export function parsePayload(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new PayloadError(`payload is not valid JSON: ${messageOf(error).replace(/\s+/g, ' ')}`);
  }
}

function isRounded(token: string): boolean {
  if (!/^-?\d{16,}$/.test(token)) return false;
  const held = Number(token);
  return !Number.isFinite(held) || (String(held) !== token && BigInt(held) !== BigInt(token));
}
