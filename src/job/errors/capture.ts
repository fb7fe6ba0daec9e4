import { inspect, types } from 'node:util';
import { orElse } from '../../util/or-else.ts';
import { isSecretKey, REDACTED, redactText } from './redact.ts';

/** Anything thrown, as bounded JSON. */
export interface ErrorRecord {
  type: string;
  /** The error's class name, if that differs from `type`. */
  className?: string;
  message: string;
  /** The source file that threw it. */
  module: string | null;
  /** Its own properties, with secrets redacted. */
  args: Record<string, unknown>;
  /** `null` where nothing was thrown, as in a crash. */
  stack: string | null;
  /** Its `cause`, then the members of an `AggregateError`. */
  causedBy: ErrorRecord[];
}

const MAX_TEXT = 8192;
const MAX_STACK = 16_384;
/** Matches this package's frames below the task's own. They are the same in every stack, so they are removed. */
const OUR_FRAMES = /\n +at (?:async )?runAttempt \([^\n]*(?:runtime.run-attempt\.[jt]s|child.library\.js)[\s\S]*/;
const MAX_CAUSES = 10;
const MAX_MEMBERS = 50;
const MAX_DEPTH = 5;
/** Characters that the properties of one error and its causes may take up together. */
const ARGS_BUDGET = 32_768;

/** Converts any thrown value to an `ErrorRecord`. Never throws. */
export function captureError(thrown: unknown): ErrorRecord {
  return capture(thrown, new Set(), { left: ARGS_BUDGET });
}

/** The record of a failure that nothing threw, such as a timeout. */
export function describeFailure(type: string, message: string, args: object = {}): ErrorRecord {
  return { type, message: cut(message, MAX_TEXT), module: null, args: captureFields(args), stack: null, causedBy: [] };
}

/** Adds a stack to a failure that nothing threw. `frames` has one stack frame on each line. */
export function withFrames(record: ErrorRecord, frames: string): ErrorRecord {
  const stack = cut(`${record.type}: ${record.message}\n${frames}`.replace(OUR_FRAMES, ''), MAX_STACK);
  const module = moduleOf(stack);
  return module === null ? record : { ...record, stack, module };
}

/** An object's own properties as bounded JSON, with secrets redacted. Never throws. */
export function captureFields(object: object): Record<string, unknown> {
  return propertiesOf(object, [object], { left: ARGS_BUDGET });
}

interface Budget {
  left: number;
}

function capture(thrown: unknown, seen: Set<unknown>, budget: Budget): ErrorRecord {
  seen.add(thrown);
  if (typeof thrown !== 'object' || thrown === null) {
    return describeFailure('Error', typeof thrown === 'string' ? thrown : inspect(thrown));
  }
  const read = (key: string) => orElse(() => (thrown as Record<string, unknown>)[key], undefined);
  const [message, stack, cause] = [read('message'), read('stack'), read('cause')];
  const members = orElse(() => (thrown instanceof AggregateError ? thrown.errors.slice(0, MAX_CAUSES) : []), []);
  const args = propertiesOf(thrown, [thrown], budget, ['name', 'message', 'stack', 'cause']);
  const causedBy: ErrorRecord[] = [];
  for (const inner of cause === undefined ? members : [cause, ...members]) {
    if (!seen.has(inner) && seen.size <= MAX_CAUSES) causedBy.push(capture(inner, seen, budget));
  }
  const type = cut(
    orElse(() => typeOf(thrown), 'Error'),
    200,
  );
  const className = orElse(() => cut(thrown.constructor.name, 200), type);
  return {
    type,
    ...(className !== type && className !== 'Object' && { className }),
    message: cut(typeof message === 'string' ? message : JSON.stringify(args), MAX_TEXT),
    module: typeof stack === 'string' ? moduleOf(stack.slice(-MAX_STACK)) : null,
    args,
    stack: typeof stack === 'string' ? cut(stack.replace(OUR_FRAMES, ''), MAX_STACK) : null,
    causedBy,
  };
}

/** A class that never sets `name` inherits its parent's, so its own class name says more. */
function typeOf(error: { name?: unknown }): string {
  const setsName = Object.hasOwn(error, 'name') || Object.hasOwn(Object.getPrototypeOf(error), 'name');
  const type = (setsName && error.name) || error.constructor.name || error.name;
  return typeof type === 'string' && type !== 'Object' ? type : 'Error';
}

function moduleOf(stack: string): string | null {
  for (const [, file = ''] of stack.matchAll(/^ +at (?:async )?(?:[^(\n]*\()?((?:file:|\/|\w:\\).*):\d+:\d+\)?$/gm)) {
    return file.startsWith('file:') ? orElse(() => decodeURIComponent(new URL(file).pathname), file) : file;
  }
  return null;
}

/** Keeps both ends of a long text: a stack's frames come after its message. */
function cut(text: string, limit: number): string {
  if (text.length <= limit) return redactText(text);
  const half = limit / 2;
  return `${redactText(text.slice(0, limit)).slice(0, half)}…[cut]…${redactText(text.slice(-limit)).slice(-half)}`;
}

function propertiesOf(object: object, parents: object[], budget: Budget, skip: string[] = []): Record<string, unknown> {
  const entries: [string, unknown][] = [];
  for (const key of orElse(() => Object.keys(object), []).slice(0, MAX_MEMBERS)) {
    if (skip.includes(key) || budget.left <= 0) continue;
    const read = () => toSafe((object as Record<string, unknown>)[key], parents, budget);
    const value = isSecretKey(key) ? REDACTED : orElse(read, '[unreadable]');
    budget.left -= key.length;
    if (value !== undefined) entries.push([cut(key, 200), value]);
  }
  return Object.fromEntries(entries);
}

function toSafe(value: unknown, parents: object[], budget: Budget): unknown {
  budget.left -= 8;
  if (budget.left <= 0) return '[cut]';
  if (value === null || value === undefined || typeof value === 'boolean' || Number.isFinite(value)) return value;
  if (typeof value !== 'object') {
    const text = cut(typeof value === 'string' ? value : inspect(value, { depth: -1, customInspect: false }), MAX_TEXT);
    budget.left -= text.length;
    return text;
  }
  if (value instanceof Date || value instanceof URL) return toSafe(value.toJSON(), parents, budget);
  if (ArrayBuffer.isView(value)) return `[${value.byteLength} bytes]`;
  if (parents.includes(value)) return '[cycle]';
  if (parents.length > MAX_DEPTH) return '[cut]';
  const inside = [...parents, value];
  if (Array.isArray(value)) {
    // Headers also come as a list of names, each followed by its value.
    const isSecretName = (item: unknown) => typeof item === 'string' && /^[\w-]{1,40}$/.test(item) && isSecretKey(item);
    return Array.from(value.slice(0, MAX_MEMBERS), (item, i) =>
      isSecretName(value[i - 1]) ? REDACTED : (toSafe(item, inside, budget) ?? null),
    );
  }
  if (types.isMap(value) || types.isSet(value)) return `[${value.constructor.name} of ${value.size}]`;
  if (!types.isNativeError(value)) return propertiesOf(value, inside, budget);
  return propertiesOf({ type: typeOf(value), ...value, message: value.message, stack: value.stack }, inside, budget);
}
