import type { CheckedTask } from '../api/task.ts';
import {
  CpuLimitError,
  OutOfMemoryError,
  TaskTimeoutError,
  WorkerCrashedError,
  WorkerShutdownError,
} from '../errors/classes.ts';
import { type Match, matchError } from '../errors/match.ts';
import type { Schedule } from '../options/cron.ts';
import type { Backoff, JobSettings } from '../options/job-options.ts';
import type { Limits } from '../options/limits.ts';

/** A task's own options as plain data, which is how a child reports them. */
export interface TaskSettings extends Omit<JobSettings, 'debounce' | 'isDeadHook'>, Limits {
  cron?: Schedule;
  retryOnTimeout?: boolean;
  retryOnCrash?: boolean;
  perChild?: number;
  onDead?: string;
  fresh?: boolean;
  isWorkflow?: boolean;
  /** How `retryOn` and `noRetryOn` match each failure that happens outside the task's code. */
  matches: Record<'timeout' | 'cpu' | 'crash' | 'memory' | 'shutdown', Match>;
}

/** The worker's defaults for the options that a task does not set. */
export interface PolicyDefaults {
  maxAttempts: number;
  timeout: number | null;
  maxMemory: number | null;
  retryBase: number;
  retryCap: number | null;
  retryOnCrash: boolean;
  retryOnTimeout?: boolean;
}

export const POLICY_DEFAULTS: PolicyDefaults = {
  maxAttempts: 20,
  timeout: 300_000,
  maxMemory: null,
  retryBase: 1000,
  retryCap: 3_600_000,
  retryOnCrash: false,
};

/** A job's effective options. The job's own override its task's, which override the worker's defaults. */
export interface Policy extends TaskSettings, JobSettings, PolicyDefaults {
  maxAttempts: number;
  timeout: number | null;
  maxMemory: number | null;
  retryOnCrash: boolean;
}

/** For a job whose task is unknown. */
export const NO_TASK: Policy = {
  ...POLICY_DEFAULTS,
  matches: { timeout: 'neither', cpu: 'neither', crash: 'neither', memory: 'neither', shutdown: 'neither' },
};

export function settingsOf({
  run: _run,
  teardown: _teardown,
  payload: _schema,
  retryOn,
  noRetryOn,
  ...settings
}: CheckedTask): TaskSettings {
  const match = (error: Error) => matchError(error, { retryOn, noRetryOn });
  return {
    ...settings,
    matches: {
      timeout: match(new TaskTimeoutError()),
      cpu: match(new CpuLimitError()),
      crash: match(new WorkerCrashedError()),
      memory: match(new OutOfMemoryError()),
      shutdown: match(new WorkerShutdownError()),
    },
  };
}

export function taskPolicy(worker: PolicyDefaults, task: TaskSettings): Policy {
  return { ...worker, ...task };
}

export function jobPolicy(task: Policy, job: JobSettings | null): Policy {
  return job === null ? task : { ...task, ...job };
}

/** The retry delays with all defaults filled in, as the SQL function `retry_delay` takes them. */
export function retryDelayOf({ retryDelay, retryBase, retryCap }: Policy): number[] | Backoff {
  if (Array.isArray(retryDelay)) return retryDelay;
  return { base: retryBase, factor: 2, cap: retryCap, min: 0, jitter: [0.5, 1], ...retryDelay };
}

/**
 * Milliseconds to keep a finished job, if the job or its task sets that. If undefined, the value inherited at enqueue
 * applies.
 */
export function explicitTtl({ ttl, errorTtl }: JobSettings, ending: 'completed' | 'dead'): number | undefined {
  const chosen = ending === 'dead' && errorTtl !== undefined ? errorTtl : ttl;
  if (chosen === 'inherit') return undefined;
  return chosen === null ? Infinity : chosen;
}

/** What a worker reports about a task file that it has found. */
export interface TaskReport {
  name: string;
  file: string;
  /** Null until its module has loaded. */
  policy: Policy | null;
  /** Why its module does not load. */
  problem: string | null;
}
