import { resolve } from 'node:path';
import type { Logger } from 'pino';
import { LOG_LEVELS, type LogLevel } from '../job/api/task.ts';
import { UsageError } from '../job/errors/classes.ts';
import {
  boolean,
  type Check,
  checkOptions,
  identifier,
  integer,
  listOf,
  objectWith,
  oneOf,
  refuse,
  text,
} from '../job/options/check.ts';
import { grants, type SandboxGrant } from '../job/options/grants.ts';
import { JOB_CHECKS } from '../job/options/job-options.ts';
import { MB, memoryLimit, requireMeasurableMemory, type Size, sizeFrom } from '../job/options/size.ts';
import { type Duration, duration, durationFrom, orNoLimit } from '../job/options/time.ts';
import { POLICY_DEFAULTS } from '../job/rules/policy.ts';
import { CONNECTION_CHECKS, type ConnectionOptions, projectRoot } from '../store/target/target.ts';
import { usableCores, usableMemory } from '../util/machine.ts';
import { type JobListeners, jobListeners } from './settle/listeners.ts';

const DEFAULT_MEMORY_SHARE = 0.85;

export interface WorkerOptions extends ConnectionOptions {
  /** The folder of task modules. Default `'./runners'`. */
  runners?: string;
  /** How many children run jobs at once. Default: one for each core that the container or machine allows. */
  concurrency?: number;
  /** Default: all. */
  queues?: readonly string[];
  /** For tasks that set none. Default `'300s'`. */
  timeout?: Duration | null;
  /** For tasks that set none. Default 20. */
  maxAttempts?: number;
  /** For tasks that set none. Default: no limit. */
  maxMemory?: Size | null;
  /** For the worker and all its children together. Default: 85% of the container's limit, or else of the machine. */
  totalMemory?: Size | null;
  /** How long a child may stay idle, unless it is the one that is kept ready. Default `'5m'`. */
  idleTimeout?: Duration | null;
  /** The backoff's first delay. Default `'1s'`. */
  retryBase?: Duration;
  /** The backoff's longest delay. Default `'1h'`. */
  retryCap?: Duration | null;
  /** For tasks that do not say. Default `false`. */
  retryOnCrash?: boolean;
  /** For tasks that do not say. */
  retryOnTimeout?: boolean;
  /** How long after its last heartbeat this worker's jobs are reclaimed. Default `'15s'`. */
  lease?: Duration;
  /** How long `stop` waits for running jobs. Default `'25s'`. */
  drain?: Duration | null;
  /** The time between `ctx.signal` and SIGKILL. Default `'100ms'`. */
  killGrace?: Duration;
  /** How long a job may be due with a task name that no worker has ever had. Default `'10m'`. */
  unknownTaskGrace?: Duration | null;
  /** How long a child may take to start, or to load a module. Default `'15s'`. */
  loadTimeout?: Duration;
  /** How often to look for jobs whose notification was missed. Default `'1s'`. */
  pollInterval?: Duration;
  /** Take up new, changed and removed modules as they appear. Default `false`. */
  watch?: boolean;
  /** What tasks under `untrusted/` may do beyond the defaults, by a glob of their names. */
  sandbox?: Record<string, SandboxGrant>;
  /** Listeners for the worker's events, as `worker.on` takes them. */
  on?: JobListeners;
  /** Serve `/metrics`, `/healthz` and `/readyz`: on this port, or with `true` on 9464. */
  metrics?: boolean | number;
  /** Default `'127.0.0.1'`. */
  metricsHost?: string;
  /** A pino logger. Default: JSON lines on stdout. */
  logger?: Logger;
  /** Default `'info'`. */
  logLevel?: LogLevel | 'silent';
}

/** Nothing for `false`. */
export function portOr(usual: number): Check<number | undefined> {
  return (value, name) =>
    typeof value === 'boolean' ? (value && usual) || undefined : integer(0, 65_535)(value, name);
}

export const WORKER_CHECKS = {
  ...CONNECTION_CHECKS,
  runners: text,
  concurrency: integer(1, 1024),
  queues: (value, name) =>
    (value as unknown[] | null)?.length === 0
      ? refuse(name, 'at least one name', value)
      : listOf(identifier)(value, name),
  timeout: JOB_CHECKS.timeout,
  maxAttempts: JOB_CHECKS.maxAttempts,
  maxMemory: orNoLimit(memoryLimit),
  totalMemory: orNoLimit(sizeFrom(128 * MB)),
  idleTimeout: orNoLimit(durationFrom('1ms')),
  retryBase: duration,
  retryCap: orNoLimit(duration),
  retryOnCrash: boolean,
  retryOnTimeout: boolean,
  lease: durationFrom('100ms', '1d'),
  drain: orNoLimit(duration),
  killGrace: duration,
  unknownTaskGrace: orNoLimit(duration),
  loadTimeout: durationFrom('1ms'),
  pollInterval: durationFrom('10ms', '1d'),
  watch: boolean,
  sandbox: grants,
  on: jobListeners,
  metrics: portOr(9464),
  metricsHost: text,
  logger: objectWith<Logger>('isLevelEnabled', 'a pino logger'),
  logLevel: oneOf([...LOG_LEVELS, 'silent']),
} satisfies Record<keyof WorkerOptions, Check<unknown>>;

export type WorkerSettings = ReturnType<typeof workerSettings>;

export function workerSettings(options: WorkerOptions) {
  const settings = {
    ...POLICY_DEFAULTS,
    runners: 'runners',
    concurrency: usableCores(),
    totalMemory: process.platform === 'win32' ? null : Math.floor(usableMemory() * DEFAULT_MEMORY_SHARE),
    idleTimeout: 300_000,
    lease: 15_000,
    drain: 25_000,
    killGrace: 100,
    unknownTaskGrace: 600_000,
    loadTimeout: 15_000,
    pollInterval: 1000,
    ...checkOptions(options, WORKER_CHECKS),
  };
  const { maxAttempts, timeout, maxMemory, retryBase, retryCap, retryOnCrash, retryOnTimeout } = settings;
  requireMeasurableMemory(maxMemory);
  if (settings.totalMemory !== null && process.platform === 'win32')
    throw new UsageError('totalMemory cannot be enforced on Windows. Run the worker under WSL, or leave it out here');
  return {
    ...settings,
    runners: resolve(settings.runners),
    root: projectRoot(),
    sandbox: settings.sandbox ?? [],
    defaults: { maxAttempts, timeout, maxMemory, retryBase, retryCap, retryOnCrash, retryOnTimeout },
  };
}

export function serves({ queues }: WorkerSettings, queue: string): boolean {
  return queues?.includes(queue) ?? true;
}
