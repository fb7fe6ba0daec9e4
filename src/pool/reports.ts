// A child runs users' code, so its frames are input. Each reader here throws on a frame of the wrong shape.
import type { Logged, Origin, Printed, Stray } from '../child/protocol.ts';
import type { ErrorRecord } from '../job/capture.ts';
import { boolean, type Check, listOf, oneOf, refuse } from '../job/check.ts';
import type { Failure } from '../job/decide.ts';
import { MATCHES } from '../job/match.ts';
import { LOG_LEVELS } from '../job/task.ts';

/** In characters. Well above what the child's own bounds let through. */
const LONGEST_RECORD = 4 * 1024 * 1024;

const string: Check<string> = (value, name) => (typeof value === 'string' ? value : refuse(name, 'a string', value));

const object: Check<Record<string, unknown>> = (value, name) =>
  typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : refuse(name, 'an object', value);

function optional<T, Absent>(check: Check<T>, absent: Absent): Check<T | Absent> {
  return (value, name) => (value === undefined || value === null ? absent : check(value, name));
}

function shape<T>(checks: { [K in keyof T]-?: Check<T[K]> }): Check<T> {
  const entries = Object.entries<Check<unknown>>(checks);
  return (value, name) => {
    const given = object(value, name);
    const checked: Record<string, unknown> = {};
    for (const [key, check] of entries) checked[key] = check(given[key], key);
    return checked as T;
  };
}

const errorRecord: Check<ErrorRecord> = shape<ErrorRecord>({
  type: string,
  message: string,
  module: optional(string, null),
  args: object,
  stack: optional(string, null),
  causedBy: listOf((value, name) => errorRecord(value, name)),
});

/** A child cannot say that it timed out or crashed: only the worker decides that. */
const failure: Check<Failure> = shape({
  cause: oneOf(['error', 'bad-payload', 'bad-result']),
  error: errorRecord,
  match: optional(oneOf(MATCHES), 'neither' as const),
});

const origin = shape<Origin>({ jobId: string, task: string });

function reader<T>(check: Check<T>): (frame: string) => T {
  return (frame) => {
    if (frame.length > LONGEST_RECORD) throw new RangeError('a report is over the size limit');
    return check(JSON.parse(frame.slice(1)), 'a report');
  };
}

export const readError = reader(errorRecord);
export const readFailure = reader(failure);
export const readObject = reader(object);
export const readStray = reader(shape<Stray>({ origin: optional(origin, undefined), current: boolean, failure }));

export const readPrinted = reader(
  shape<Printed>({ origin: optional(origin, undefined), stream: oneOf(['stdout', 'stderr']), text: string }),
);

export const readLogged = reader(
  shape<Logged>({
    origin,
    level: oneOf(LOG_LEVELS),
    message: string,
    fields: object,
    error: optional(errorRecord, undefined),
  }),
);

/** The result stays unparsed text. It need only be text that Postgres takes, or it would sink its whole batch. */
export function readResult(frame: string): string {
  if (frame.length === 1 || frame.includes('\0')) throw new SyntaxError('a result is not JSON');
  return frame.slice(1);
}

/** In milliseconds, and never zero. */
export function readDuration(frame: string): number {
  const microseconds = Number(frame.slice(1));
  if (!Number.isSafeInteger(microseconds)) throw new SyntaxError('a duration is not a number');
  return Math.max(microseconds, 1) / 1000;
}
