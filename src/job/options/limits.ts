import { boolean, type Check, checkOptions, integer, isPlainObject, refuse } from './check.ts';
import { type Duration, durationFrom } from './time.ts';

export interface ConcurrencyOptions {
  limit: number;
  /** Each `key` given at enqueue has a limit of its own. Jobs with no key share one. */
  perKey?: boolean;
}

/** At most `limit` attempts start in any window of length `per`. */
export interface RateLimitOptions extends ConcurrencyOptions {
  per: Duration;
}

/** A task's checked limits, in the form that the SQL functions take. */
export interface Limits {
  concurrency?: { limit: number; perKey: boolean };
  rateLimit?: { limit: number; per: number; perKey: boolean };
}

export const limit = integer(1, 1_000_000_000);
const per = durationFrom('1ms');

export const concurrency: Check<NonNullable<Limits['concurrency']>> = (value, name) => {
  if (!isPlainObject(value)) return { limit: limit(value, name), perKey: false };
  const given = checkOptions(value, { limit, perKey: boolean }, (key) => `${name}.${key}`);
  return { limit: limit(given.limit, `${name}.limit`), perKey: given.perKey ?? false };
};

export const rateLimit: Check<NonNullable<Limits['rateLimit']>> = (value, name) => {
  if (!isPlainObject(value)) refuse(name, "an object such as { limit: 100, per: '1m' }", value);
  const given = checkOptions(value, { limit, per, perKey: boolean }, (key) => `${name}.${key}`);
  return {
    limit: limit(given.limit, `${name}.limit`),
    per: given.per ?? per(undefined, `${name}.per`),
    perKey: given.perKey ?? false,
  };
};

export function limitsOf({ concurrency, rateLimit }: Limits): Limits | undefined {
  return concurrency || rateLimit ? { concurrency, rateLimit } : undefined;
}

/** Which jobs a snooze with `all` holds back. Where the two limits differ, the rate limit decides. */
export function holdScope({ concurrency, rateLimit }: Limits): 'key' | 'task' {
  return (rateLimit ?? concurrency)?.perKey ? 'key' : 'task';
}
