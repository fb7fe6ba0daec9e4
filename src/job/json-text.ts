import { messageOf, PayloadError } from './errors.ts';
import { MAX_DEPTH, MAX_VALUE_BYTES, TOO_DEEP } from './json.ts';
import { encodePayload } from './new-job.ts';

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Checks a payload that a user wrote as JSON text, and gives it in its stored form. */
export function payloadFromText(text: string): string {
  if (text.length > MAX_VALUE_BYTES) throw new PayloadError('payload is larger than the limit of 16 MB');
  if (isFarTooDeep(text)) throw new PayloadError(`payload ${TOO_DEEP}`);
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

/** Parsing such text could take a gigabyte. A short one is left to the check that names the path. */
export function isFarTooDeep(text: string): boolean {
  return text.length > 65_536 && shapeOf(text).depth > MAX_DEPTH;
}

/** Without building the value. */
export function shapeOf(text: string): { depth: number; members: number } {
  const shape = { depth: 0, members: 0 };
  let depth = 0;
  let inString = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') inString = !inString;
    else if (inString) at += character === '\\' ? 1 : 0;
    else if (character === ']' || character === '}') depth--;
    else if (character === '[' || character === '{' || character === ',') {
      if (character !== ',') shape.depth = Math.max(shape.depth, ++depth);
      shape.members++;
    }
  }
  return shape;
}

function isRounded(token: string): boolean {
  if (!/^-?\d{16,}$/.test(token)) return false;
  const held = Number(token);
  return !Number.isFinite(held) || (String(held) !== token && BigInt(held) !== BigInt(token));
}
