import { UsageError } from '../errors/classes.ts';
import {
  between,
  type Check,
  type Checked,
  checkOptions,
  identifier,
  integer,
  isPlainObject,
  listOf,
  refuse,
} from './check.ts';
import { memoryLimit, type Size } from './size.ts';
import { type Duration, date, duration, durationFrom, orNoLimit } from './time.ts';
import type { Carrier } from './tracing.ts';

/** The delay after attempt n is `max(min, min(cap, base × factor^(n − 1)) × jitter)`. */
export interface BackoffOptions {
  base?: Duration;
  factor?: number;
  cap?: Duration | null;
  min?: Duration;
  /** The range of a uniform random multiplier. */
  jitter?: readonly [number, number];
}

/** Options that a task can set and that one job can override. */
export interface JobOptions {
  /** The total number of attempts, so 1 means no retry. Default 20. */
  maxAttempts?: number;
  /** One fixed delay, a delay for each retry (the last is reused), or a backoff. */
  retryDelay?: Duration | readonly Duration[] | BackoffOptions;
  /** Counted from the moment the task starts. `null` opts out. Default `'300s'`. */
  timeout?: Duration | null;
  /** The most processor time that an attempt may use, its subprocesses' included. `null` opts out. */
  maxCpu?: Duration | null;
  /**
   * The memory limit of the child and its subprocesses together, including Buffers and native code. `null` opts out.
   */
  maxMemory?: Size | null;
  /**
   * How long a finished job is kept. `null` keeps it forever. `'inherit'` uses its parent's value, or else the default.
   */
  ttl?: Duration | 'inherit' | null;
  /** How long a failed, crashed or cancelled job is kept, where that differs from `ttl`. */
  errorTtl?: Duration | 'inherit' | null;
}

export interface DebounceOptions {
  /** With the task and the job's own `key`, it tells which adds stand for the same work. */
  key: string;
  /** The job runs this long after the last add. Default 0. */
  wait?: Duration;
  /** The job runs no later than this after the first add. */
  maxWait?: Duration;
}

export interface EnqueueOptions extends JobOptions {
  /** Default `'default'`. */
  queue?: string;
  /** Lower runs first. Default 0. */
  priority?: number;
  delay?: Duration;
  /** A `Date`, or ISO text with its zone. */
  runAt?: Date | string;
  /** Adds nothing if an unfinished job of this task has the same payload (`true`) or the same unique key (a string). */
  unique?: boolean | string;
  /** Replaces the job of this debounce key that has not started yet, so that the last payload runs, and runs last. */
  debounce?: DebounceOptions;
  /** The tenant or account that a task's `perKey` limits count by. */
  key?: string;
}

export const factor = between(1, 1000);

export const jitter: Check<[number, number]> = (value, name) => {
  const [low, high]: unknown[] = Array.isArray(value) && value.length === 2 ? value : [];
  return typeof low === 'number' && typeof high === 'number' && low >= 0 && low <= high && high <= 10
    ? // Rounded, since Postgres refuses a product that underflows.
      [Number(low.toFixed(6)), Number(high.toFixed(6))]
    : refuse(name, 'a range between 0 and 10, such as [0.5, 1]', value);
};

const BACKOFF_CHECKS = { base: duration, factor, cap: orNoLimit(duration), min: duration, jitter };

export type Backoff = Required<Checked<typeof BACKOFF_CHECKS>>;

const retryDelay: Check<number[] | Partial<Backoff>> = (value, name) => {
  if (Array.isArray(value)) {
    return value.length > 0 ? listOf(duration)(value, name) : refuse(name, 'at least one duration', value);
  }
  if (!isPlainObject(value)) return [duration(value, name)];
  return checkOptions(value, BACKOFF_CHECKS, (key) => `${name}.${key}`);
};

const ttl: Check<number | 'inherit' | null> = (value, name) =>
  value === 'inherit' ? value : orNoLimit(duration)(value, name);

const DEBOUNCE_CHECKS = { key: identifier, wait: duration, maxWait: duration };

export type Debounce = Checked<typeof DEBOUNCE_CHECKS> & { key: string };

const debounce: Check<Debounce> = (value, name) => {
  if (!isPlainObject(value)) refuse(name, "an object such as { key: 'user 7', wait: '5s' }", value);
  const label = (key: string) => `${name}.${key}`;
  const given = checkOptions(value, DEBOUNCE_CHECKS, label);
  if ((given.maxWait ?? Infinity) < (given.wait ?? 0))
    throw new UsageError(`${label('maxWait')} must be at least as long as ${label('wait')}`);
  return { ...given, key: identifier(given.key, label('key')) };
};

export const JOB_CHECKS = {
  maxAttempts: integer(1, 1_000_000_000),
  retryDelay,
  timeout: orNoLimit(durationFrom('1ms')),
  maxCpu: orNoLimit(durationFrom('1ms')),
  maxMemory: orNoLimit(memoryLimit),
  ttl,
  errorTtl: ttl,
} satisfies Record<keyof JobOptions, Check<unknown>>;

/** `JobOptions` once checked: plain JSON, with durations in milliseconds. */
export type JobSettings = Checked<typeof JOB_CHECKS> & {
  /** On a step, the id of its workflow. */
  workflow?: string;
  /** The key for `perKey` limits. A job without one gets the empty string once a limit has counted it. */
  key?: string;
  /** How often this attempt has started again at no cost, because a child that it shared died or was killed. */
  reruns?: number;
  debounce?: Debounce;
  /** It is another job's `onDead` job, and so gets none itself. */
  isDeadHook?: boolean;
  trace?: Carrier;
};

export const ENQUEUE_CHECKS = {
  ...JOB_CHECKS,
  queue: identifier,
  priority: integer(-32768, 32767),
  delay: duration,
  runAt: date,
  unique: (value, name) => (typeof value === 'boolean' ? value : identifier(value, name)),
  debounce,
  key: identifier,
} satisfies Record<keyof EnqueueOptions, Check<unknown>>;
