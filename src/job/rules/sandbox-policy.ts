import { UsageError } from '../errors/classes.ts';
import type { Grant } from '../options/grants.ts';
import { MB } from '../options/size.ts';
import { POLICY_DEFAULTS, type Policy, type PolicyDefaults, type TaskSettings } from './policy.ts';

const CEILINGS = ['timeout', 'maxMemory', 'maxAttempts'] as const;

/** The upper limits for a sandboxed task, from its grant and the worker's defaults. */
export function sandboxLimits(worker: PolicyDefaults, grant: Grant): PolicyDefaults {
  return {
    ...worker,
    timeout: grant.timeout === undefined ? (worker.timeout ?? POLICY_DEFAULTS.timeout) : grant.timeout,
    maxMemory: grant.maxMemory ?? Math.min(worker.maxMemory ?? Infinity, 512 * MB),
    maxAttempts: grant.maxAttempts ?? Math.min(worker.maxAttempts, 3),
    retryOnTimeout: grant.retryOnTimeout ?? false,
  };
}

/** Applies a sandboxed task's own options only where they tighten its limits. `ignored` names the others. */
export function sandboxPolicy(limits: PolicyDefaults, own: TaskSettings): { policy: Policy; ignored: string[] } {
  if (own.isWorkflow) throw new UsageError('A module under untrusted/ cannot be a workflow');
  if (own.cron)
    throw new UsageError('A module under untrusted/ cannot have a schedule. Enqueue it from a task that has');
  const ignored: (keyof TaskSettings)[] = [
    ...CEILINGS.filter((key) => own[key] !== undefined && (own[key] ?? Infinity) > (limits[key] ?? Infinity)),
    ...(own.retryOnTimeout && !limits.retryOnTimeout ? (['retryOnTimeout'] as const) : []),
    ...(own.fresh === false ? (['fresh'] as const) : []),
    // Untrusted code must not choose how long its jobs take up space in the database.
    ...(['ttl', 'errorTtl'] as const).filter((key) => own[key] !== undefined),
  ];
  const kept = Object.entries(own).filter(([key, value]) => value !== undefined && !ignored.includes(key as never));
  return { policy: { ...limits, ...Object.fromEntries(kept), matches: own.matches, fresh: true }, ignored };
}
