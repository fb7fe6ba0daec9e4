import { UsageError } from '../errors/classes.ts';
import type { Grant } from '../options/grants.ts';
import type { Limits } from '../options/limits.ts';
import { MB } from '../options/size.ts';
import {
  NO_TASK,
  POLICY_DEFAULTS,
  type Policy,
  type PolicyDefaults,
  retryDelayOf,
  type TaskSettings,
} from './policy.ts';

/** These hold as the grant gives them. */
const PASSED_ON = ['maxCpu', 'retryOnCrash', 'retryDelay', 'concurrency', 'rateLimit', 'onDead'] as const;
const CEILINGS = ['timeout', 'maxMemory', 'maxCpu', 'maxAttempts'] as const;
const SWITCHES = ['retryOnTimeout', 'retryOnCrash'] as const;
/** Untrusted code must not choose how long its jobs take up space in the database, nor add a job of another task. */
const OPERATORS_ONLY = ['ttl', 'errorTtl', 'onDead'] as const;
/** The longest delay before a retry that a module may ask for, in milliseconds. */
const MAX_RETRY_DELAY = 3_600_000;

export type SandboxLimits = PolicyDefaults & Pick<Policy, (typeof PASSED_ON)[number]>;

/** The upper limits for a sandboxed task, from its grant and the worker's defaults. */
export function sandboxLimits(worker: PolicyDefaults, grant: Omit<Grant, 'env'>): SandboxLimits {
  return {
    ...worker,
    ...Object.fromEntries(PASSED_ON.filter((key) => grant[key] !== undefined).map((key) => [key, grant[key]])),
    timeout: grant.timeout === undefined ? (worker.timeout ?? POLICY_DEFAULTS.timeout) : grant.timeout,
    maxMemory: grant.maxMemory ?? Math.min(worker.maxMemory ?? Infinity, 512 * MB),
    maxAttempts: grant.maxAttempts ?? Math.min(worker.maxAttempts, 3),
    retryOnTimeout: grant.retryOnTimeout ?? false,
  };
}

/** Applies a sandboxed task's own options only where they tighten its limits. `ignored` names the others. */
export function sandboxPolicy(limits: SandboxLimits, own: TaskSettings): { policy: Policy; ignored: string[] } {
  if (own.isWorkflow) throw new UsageError('A module under untrusted/ cannot be a workflow');
  if (own.cron)
    throw new UsageError('A module under untrusted/ cannot have a schedule. Enqueue it from a task that has');
  if ((own.perChild ?? 1) > 1)
    throw new UsageError("A module under untrusted/ cannot have perChild. Grant it reuse: 'key' instead");
  const ignored: (keyof TaskSettings)[] = [
    ...CEILINGS.filter((key) => own[key] !== undefined && (own[key] ?? Infinity) > (limits[key] ?? Infinity)),
    ...SWITCHES.filter((key) => own[key] && !limits[key]),
    ...(own.fresh === false ? (['fresh'] as const) : []),
    ...(own.retryDelay && !mayChooseDelay(limits, own) ? (['retryDelay'] as const) : []),
    ...(['concurrency', 'rateLimit'] as const).filter((key) => isLooser(own[key], limits[key])),
    ...OPERATORS_ONLY.filter((key) => own[key] !== undefined),
  ];
  const kept = Object.entries(own).filter(([key, value]) => value !== undefined && !ignored.includes(key as never));
  return { policy: { ...limits, ...Object.fromEntries(kept), matches: own.matches, fresh: true }, ignored };
}

/** Against a grant's delay, a shorter one would retry sooner and a longer one would keep the job longer. */
function mayChooseDelay(limits: SandboxLimits, { retryDelay }: TaskSettings): boolean {
  if (limits.retryDelay) return false;
  const delay = retryDelayOf({ ...NO_TASK, ...limits, retryDelay });
  if (Array.isArray(delay)) return delay.every((each) => each <= MAX_RETRY_DELAY);
  // A job may be added with any number of attempts, so only the cap bounds a delay that grows.
  const longest = Math.min(delay.factor > 1 ? Infinity : delay.base, delay.cap ?? Infinity);
  return Math.max(delay.min, longest * delay.jitter[1]) <= MAX_RETRY_DELAY;
}

type Limit = Limits['concurrency' | 'rateLimit'] & { per?: number };

/** Whether `own` would let through anything that `granted` would not. */
function isLooser(own: Limit | undefined, granted: Limit | undefined): boolean {
  if (!own || !granted) return false;
  return own.limit > granted.limit || (own.perKey && !granted.perKey) || (own.per ?? 0) < (granted.per ?? 0);
}
