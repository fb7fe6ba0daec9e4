// Decides which dead letters have one cause. docs/dead-letters.md has the rules as users see them.
import { createHash } from 'node:crypto';
import { stripVTControlCharacters } from 'node:util';
import type { ErrorRecord } from './capture.ts';

/** The properties in which Node, pg, execa and HTTP clients say what kind of failure it was. */
const CODES = ['code', 'syscall', 'status', 'statusCode', 'exitCode', 'signal', 'constraint'];
const FRAMES_COMPARED = 3;
/** Both are more than `captureError` gives. */
const MOST_ERRORS = 12;
const LONGEST_TEXT = 20_000;
const NOT_USERS = /^node:|[/\\]node_modules[/\\]|[/\\]dist[/\\](job|child|loader)[/\\]/;

/** Parts of a message that look like data, yet tell one cause from another. */
const TELLING = [
  // An HTTP status. Any other number from 400 to 599 may be a job's id or a house number.
  /(?<=^|\b(?:http|status|code|error|answered|returned|responded|with|got)\W{1,3})[45]\d\d\b/gi,
  /\b[45]\d\d(?= (?:Bad|Unauth|Payment|Forbidden|Not|Conflict|Gone|Unproc|Too|Internal|Service|Gateway))/g,
  // A name from the program or its schema.
  /(?<=\b(?:column|relation|table|constraint|type|module|package|property|reading) ["'`])[^"'`\d]{1,100}/g,
  // The codes and paths in a message that is JSON, as zod's are.
  /(?<="(?:code|type|error)": ?")[a-z_]{1,50}(?=")/gi,
  /(?<="path": ?\[[^\]]{0,200}")[a-z_]{1,50}(?=")/gi,
];
const QUOTED = /(?<![\p{L}\d])(?:"[^"\n]{0,300}"|'[^'\n]{0,300}')|\)=\([^)\n]{0,300}\)/gu;
/** A word of a sentence, or a constant such as ECONNRESET. An id, a path, an address or a proper name is neither. */
const WORD = /^(?:[\p{Ll}\p{Lo}]+|[A-Z][A-Z_]{3,})$/u;

/**
 * Gives "origin-wording", two hashes. The origin covers the types, codes and places in the user's code of the error
 * and its causes. The wording covers their messages, without the data in them.
 */
export function errorGroup({ cause, error }: { cause: string; error: ErrorRecord }): string {
  // The worker describes a kill itself. Its stack is wherever the task happened to be, and its brackets name a process.
  const isThrown = cause === 'error' || cause === 'bad-payload';
  const chain = isThrown
    ? chainOf(error)
    : [{ ...error, stack: null, message: error.message.replace(/\([^()]*\)/g, '') }];
  const wording = distinct(chain.map(({ message }) => wordsOf(message)));
  const origin = distinct(chain.map((each) => [each.type, ...codesOf(each), ...placesOf(each)].join()));
  // Without a place or a code, errors that share a type have nothing in common but their words.
  const isKnown = chain.some((each) => codesOf(each).length + placesOf(each).length > 0);
  return `${hash([cause, origin, isKnown || wording], 12)}-${hash(wording, 8)}`;
}

/** The error and its causes, outermost first. They are bounded here too, since a sandbox may send any record. */
export function chainOf(error: ErrorRecord): ErrorRecord[] {
  const flatten = (each: ErrorRecord): ErrorRecord[] => [each, ...each.causedBy.slice(0, MOST_ERRORS).flatMap(flatten)];
  return flatten(error)
    .slice(0, MOST_ERRORS)
    .map((each) => ({
      ...each,
      message: each.message.slice(0, LONGEST_TEXT),
      stack: each.stack?.slice(0, LONGEST_TEXT) ?? null,
    }));
}

export function codesOf({ args }: ErrorRecord): string[] {
  return [...CODES.map((name) => args[name]), Object(args.response).status]
    .filter((value) => typeof value === 'string' || typeof value === 'number')
    .map(String);
}

/** The innermost frames in the user's own code, as "file:line". Folders are left out, since each release has its own. */
export function placesOf({ stack, message }: ErrorRecord): string[] {
  // A message may quote another process's stack.
  const frames = (stack ?? '').replace(message, '').matchAll(/^ +at (?:async )?(?:[^(\n]*\()?(.*):(\d+):\d+\)?$/gm);
  return [...frames]
    .filter(([, file = '']) => !NOT_USERS.test(file))
    .slice(0, FRAMES_COMPARED)
    .map(([, file = '', line]) => `${file.split(/[/\\]/).at(-1)?.split('?')[0]}:${line}`);
}

/** Each word counts once, so the length of a list in the message does not matter. */
function wordsOf(message: string): string {
  const text = stripVTControlCharacters(message);
  const words = text
    .replace(QUOTED, '')
    .replace(/^\p{Lu}(?=\p{Ll})/u, (initial) => initial.toLowerCase())
    .split(/\s+/)
    .flatMap((token) => (/[@/\\]/.test(token) ? [] : token.split(/[,;()[\]{}]+/)))
    .map((word) => word.replace(/[.:!?]{1,3}$/, ''))
    .filter((word) => WORD.test(word));
  return distinct([...words, ...TELLING.flatMap((pattern) => text.match(pattern) ?? [])]).join(' ');
}

function distinct(items: string[]): string[] {
  return [...new Set(items)].sort();
}

function hash(value: unknown, length: number): string {
  return createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, length);
}
