import { inspect } from 'node:util';
import { UsageError } from '../errors/classes.ts';
import { nearest } from './suggest.ts';

/** Turns what a user gave for the option `name` into its checked form, or throws a `UsageError`. */
export type Check<T> = (value: unknown, name: string) => T;

export type Checked<C> = { [K in keyof C]?: C[K] extends Check<infer T> ? T : never };

export function refuse(name: string, expected: string, value: unknown): never {
  const given = inspect(value, { depth: 1, maxStringLength: 80, maxArrayLength: 5, breakLength: Infinity });
  throw new UsageError(`${name} must be ${expected}, but got ${given}`);
}

export function isPlainObject(value: unknown): value is object {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** Checks an options object. Options that are absent or `undefined` stay absent. */
export function checkOptions<C extends Record<string, Check<unknown>>>(
  given: unknown,
  checks: C,
  label: (key: string) => string = (key) => key,
): Checked<C> {
  if (!isPlainObject(given)) refuse('options', 'a plain object', given);
  const checked: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(given)) {
    const check = Object.hasOwn(checks, key) ? checks[key] : undefined;
    if (!check) {
      const near = nearest(key, Object.keys(checks));
      throw new UsageError(`Unknown option "${label(key)}"${near ? `. The nearest is "${label(near)}"` : ''}`);
    }
    if (value !== undefined) checked[key] = check(value, label(key));
  }
  return checked as Checked<C>;
}

export const boolean: Check<boolean> = (value, name) =>
  typeof value === 'boolean' ? value : refuse(name, 'true or false', value);

/** Parses a boolean flag or environment variable. Any other text is returned unchanged, for `boolean` to reject. */
export function readSwitch(text: string): boolean | string {
  return /^(true|1)$/i.test(text) || (/^(false|0)$/i.test(text) ? false : text);
}

export const string: Check<string> = (value, name) =>
  typeof value === 'string' ? value : refuse(name, 'a string', value);

export const object: Check<Record<string, unknown>> = (value, name) =>
  typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : refuse(name, 'an object', value);

export const text: Check<string> = (value, name) =>
  typeof value === 'string' && value !== '' ? value : refuse(name, 'a non-empty string', value);

export function callable<T>(expected: string): Check<T> {
  return (value, name) => (typeof value === 'function' ? (value as T) : refuse(name, expected, value));
}

export function integer(min: number, max: number): Check<number> {
  return (value, name) =>
    typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max
      ? value
      : refuse(name, `a whole number from ${min} to ${max}`, value);
}

export function between(min: number, max: number): Check<number> {
  return (value, name) =>
    typeof value === 'number' && value >= min && value <= max
      ? value
      : refuse(name, `a number from ${min} to ${max}`, value);
}

export function oneOf<const T extends string>(choices: readonly T[]): Check<T> {
  return (value, name) =>
    choices.find((choice) => choice === value) ?? refuse(name, `one of ${choices.join(', ')}`, value);
}

export function listOf<T>(check: Check<T>): Check<T[]> {
  return (value, name) =>
    Array.isArray(value)
      ? Array.from(value, (item, i) => check(item, `${name}[${i}]`))
      : refuse(name, 'an array', value);
}

/** Checks an internal record. Unlike `checkOptions`, it also checks absent fields, and drops unknown ones. */
export function shape<T>(checks: { [K in keyof T]-?: Check<T[K]> }): Check<T> {
  const entries = Object.entries<Check<unknown>>(checks);
  return (value, name) => {
    const given = object(value, name);
    const checked: Record<string, unknown> = {};
    for (const [key, check] of entries) checked[key] = check(given[key], key);
    return checked as T;
  };
}

/** Gives `absent` for `undefined` and `null`. */
export function optional<T, Absent>(check: Check<T>, absent: Absent): Check<T | Absent> {
  return (value, name) => (value === undefined || value === null ? absent : check(value, name));
}

/**
 * Passes `undefined` and each of `words` through unchanged. Unlike `optional`, it can tell `null` from an absent value.
 */
export function orUnset<T, Word>(check: Check<T>, ...words: Word[]): Check<T | Word | undefined> {
  return (value, name) => (value === undefined || words.includes(value as Word) ? (value as Word) : check(value, name));
}

/** An object recognised by one of its methods, since it may come from another copy of its library. */
export function objectWith<T>(method: string, expected: string): Check<T> {
  // The error does not quote the value, which may be connection settings with a password.
  return (value, name) => {
    if (typeof (value as Record<string, unknown> | null)?.[method] === 'function') return value as T;
    throw new UsageError(`${name} must be ${expected}, but what was given has no ${method}() method`);
  };
}

/** A task's or a queue's name. The length keeps both inside one index entry and one notification. */
export const identifier: Check<string> = (value, name) =>
  typeof value === 'string' && /^[^\p{Cc}\p{Cs}]{1,200}$/u.test(value)
    ? value
    : refuse(name, 'a name of 1 to 200 characters, with no control characters', value);

export const jobId: Check<string> = (value, name) =>
  ['string', 'number', 'bigint'].includes(typeof value) && /^[1-9]\d{0,17}$/.test(String(value))
    ? String(value)
    : refuse(name, "a job id such as '41'", value);
