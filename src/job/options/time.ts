import ms from 'ms';
import { type Check, refuse } from './check.ts';

/** A length of time with its unit: `'500ms'`, `'30s'`, `'1h'`, `'7d'`. */
export type Duration = string | 0;

/** A century, which keeps every sum of a date and a duration inside what Postgres and `Date` can hold. */
export const MAX_DURATION = ms('100y');

/** Parses a duration into milliseconds. A bare number is rejected, because it could mean seconds or milliseconds. */
export const duration: Check<number> = (value, name) => {
  if (value === 0 || value === '0') return 0;
  const parsed = typeof value === 'string' && /^[\d.]+ ?[a-z]+$/i.test(value) ? ms(value as ms.StringValue) : undefined;
  if (parsed === undefined) refuse(name, "a duration with a unit, such as '500ms', '30s', '1h' or '7d'", value);
  return parsed <= MAX_DURATION ? parsed : refuse(name, 'at most 100 years', value);
};

export function durationFrom(least: string, most = '100y'): Check<number> {
  const [low, high] = [duration(least, 'least'), duration(most, 'most')];
  return (value, name) => {
    const parsed = duration(value, name);
    if (parsed < low) refuse(name, `at least ${least}`, value);
    return parsed <= high ? parsed : refuse(name, `at most ${most}`, value);
  };
}

/** `null` means no limit. */
export function orNoLimit(check: Check<number>): Check<number | null> {
  return (value, name) => (value === null ? null : check(value, name));
}

const ZONED = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/i;

/** Parses a date into ISO text. A date without a time zone is rejected, because machines would read it differently. */
export const date: Check<string> = (value, name) => {
  const day = typeof value === 'string' ? ZONED.exec(value)?.[1] : undefined;
  // `Date` rolls 30 February over into March.
  const exists = day !== undefined && new Date(day).toJSON()?.startsWith(day);
  const parsed = value instanceof Date ? value : new Date(exists ? String(value) : Number.NaN);
  return parsed.getTime() >= 0 && parsed.getUTCFullYear() <= 9999
    ? parsed.toISOString()
    : refuse(name, "a date since 1970 with its zone, such as '2030-01-31T09:00:00Z'", value);
};

/** A moment, given as a date or as a delay from the database's now. */
export interface Moment {
  runAt?: string;
  delay?: number;
}

export const moment: Check<Moment> = (value, name) =>
  value instanceof Date || /^\d{4}-/.test(String(value))
    ? { runAt: date(value, name) }
    : { delay: duration(value, name) };

/** The shortest exact spelling of a duration. */
export function formatDuration(milliseconds: number): string {
  const rounded = ms(milliseconds);
  return ms(rounded as ms.StringValue) === milliseconds ? rounded : `${milliseconds}ms`;
}
