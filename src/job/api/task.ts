import type { StandardSchemaV1 } from '@standard-schema/spec';
import { UsageError } from '../errors/classes.ts';
import type { ErrorPattern } from '../errors/match.ts';
import type { Decoded } from '../json/encode.ts';
import {
  boolean,
  type Check,
  type Checked,
  callable,
  checkOptions,
  identifier,
  integer,
  listOf,
  refuse,
} from '../options/check.ts';
import { type CronOptions, cron } from '../options/cron.ts';
import { type EnqueueOptions, JOB_CHECKS, type JobOptions } from '../options/job-options.ts';
import { type ConcurrencyOptions, concurrency, type RateLimitOptions, rateLimit } from '../options/limits.ts';
import type { Duration } from '../options/time.ts';
import type { PayloadAnd, TaskName } from './registry.ts';

export const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal'] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

/** Called like pino. Lines go to the worker's log, with the job's id. */
export type TaskLogger = Record<LogLevel, (fieldsOrMessage: unknown, ...rest: unknown[]) => void> & {
  child(fields: object): TaskLogger;
};

export interface TaskContext {
  readonly jobId: string;
  readonly task: string;
  readonly queue: string;
  /** The `key` that the job was added with. */
  readonly key: string | null;
  /** Counts from 1. */
  readonly attempt: number;
  readonly maxAttempts: number;
  /** True on the last attempt. */
  readonly final: boolean;
  /** Aborts when the attempt is about to be killed. */
  readonly signal: AbortSignal;
  readonly log: TaskLogger;
  /** A folder for this attempt, made on first use and removed however the attempt ends. */
  readonly tmpDir: string;
  /** In a sandbox that is granted `input`, this job's folder to read. */
  readonly inputDir: string;
  /** In a sandbox that is granted `output`, a folder whose files are kept if the attempt completes. */
  readonly outputDir: string;
  /** Reports the job's progress, as any small JSON value. A number is a percentage. */
  readonly progress: (value: unknown) => void;
  /**
   * Ends this run by throwing, and starts the job again after `duration`. It spends no attempt. In a task with a limit,
   * `all` holds back its other jobs for as long: those of the same key, if the limit is `perKey`.
   */
  readonly snooze: (duration: Duration, options?: { all?: boolean }) => never;
  /** Chains a job. It is stored only if this job completes or, inside `ctx.step`, along with that step's result. */
  readonly enqueue: <Name extends TaskName>(task: Name, ...rest: PayloadAnd<EnqueueOptions, Name>) => void;
  /** Runs `fn` and stores its result, as JSON. Later attempts get that back without running `fn`. */
  readonly step: <Result>(name: string, fn: () => Result | Promise<Result>) => Promise<Decoded<Result>>;
  /** Imports JavaScript or TypeScript text as an ES module. Only a sandboxed task may, and a syntax error is not retried. */
  // biome-ignore lint/suspicious/noExplicitAny: as for `import()` of a computed name
  readonly load: <Module = any>(source: string) => Promise<Module>;
}

export interface TaskDefinition<Payload = unknown, Result = unknown, Input = Payload> extends JobOptions {
  /** Any Standard Schema. `run` gets its output. */
  payload?: StandardSchemaV1<Input, Payload>;
  /** The errors worth retrying. Default: any. */
  retryOn?: readonly ErrorPattern[];
  retry_on?: readonly ErrorPattern[];
  /** The errors never retried. Wins over `retryOn`. */
  noRetryOn?: readonly ErrorPattern[];
  no_retry_on?: readonly ErrorPattern[];
  /** Whether to retry after a timeout, whatever `retryOn` says. If unset, a timeout is treated like any other error. */
  retryOnTimeout?: boolean;
  /** Declares that a rerun after a crash is safe. Default `false`. */
  retryOnCrash?: boolean;
  /** How many of this task's jobs one child may run at once. More than 1 turns `retryOnCrash` on. Default 1. */
  perChild?: number;
  /** Each attempt gets a process that no job has used. Default `false`. */
  fresh?: boolean;
  /** How many of this task's jobs may run at once, across all workers. */
  concurrency?: number | ConcurrencyOptions;
  /** How many of this task's attempts may start in a time window, across all workers. */
  rateLimit?: RateLimitOptions;
  /** Enqueues a job of this task on a schedule. */
  cron?: string | CronOptions;
  /** The name of a task. A job of it is added, with a `DeadLetter` as its payload, whenever one of this task's dies. */
  onDead?: TaskName;
  /** Awaited once in each child that has loaded the module, before that child exits with no job running. */
  teardown?(): unknown;
  run(payload: Payload, ctx: TaskContext): Result | Promise<Result>;
}

const pattern: Check<ErrorPattern> = (value, name) =>
  typeof value === 'string' || (typeof value === 'function' && value.prototype)
    ? (value as ErrorPattern)
    : refuse(name, "an error class, or a string for an error's name or code", value);

const schema: Check<StandardSchemaV1> = (value, name) =>
  typeof (value as StandardSchemaV1 | null)?.['~standard']?.validate === 'function'
    ? (value as StandardSchemaV1)
    : refuse(name, 'a Standard Schema, such as one from zod, valibot or arktype', value);

const handler = callable<TaskDefinition['run']>('a function (payload, ctx)');

const TASK_CHECKS = {
  ...JOB_CHECKS,
  payload: schema,
  retryOn: listOf(pattern),
  retry_on: listOf(pattern),
  noRetryOn: listOf(pattern),
  no_retry_on: listOf(pattern),
  retryOnTimeout: boolean,
  retryOnCrash: boolean,
  perChild: integer(1, 10_000),
  fresh: boolean,
  concurrency,
  rateLimit,
  cron,
  onDead: identifier,
  teardown: callable<() => unknown>('a function'),
  run: handler,
} satisfies Record<keyof TaskDefinition, Check<unknown>>;

export type CheckedTask = Omit<Checked<typeof TASK_CHECKS>, 'retry_on' | 'no_retry_on'> &
  Pick<TaskDefinition, 'run'> & { isWorkflow: boolean };

/** Marks a definition as a workflow, for any copy of this package. */
export const WORKFLOW = Symbol.for('pg-runner.workflow');

/** Defines a task. Export it as the default of a module in the runners folder. */
export function task<Payload = unknown, Result = unknown, Input = Payload>(
  definition: TaskDefinition<Payload, Result, Input>,
): TaskDefinition<Payload, Result, Input> {
  checkTask(definition);
  return definition;
}

/** Accepts a definition or a plain function. */
export function checkTask(given: unknown): CheckedTask {
  const definition = typeof given === 'function' ? { run: given } : given;
  const { retry_on, no_retry_on, ...checked } = checkOptions(definition, TASK_CHECKS);
  if (retry_on && checked.retryOn) throw new UsageError('Give retryOn or retry_on, not both');
  if (no_retry_on && checked.noRetryOn) throw new UsageError('Give noRetryOn or no_retry_on, not both');
  const isShared = (checked.perChild ?? 1) > 1;
  if (isShared && checked.retryOnCrash === false)
    throw new UsageError('perChild reruns jobs when their child dies, so it cannot go with retryOnCrash: false');
  if (isShared && checked.fresh)
    throw new UsageError('Give perChild or fresh, not both: a fresh child runs only one job');
  return {
    ...(isShared && { retryOnCrash: true }),
    retryOn: retry_on,
    noRetryOn: no_retry_on,
    ...checked,
    run: handler(checked.run, 'run'),
    isWorkflow: WORKFLOW in (definition as object),
  };
}
