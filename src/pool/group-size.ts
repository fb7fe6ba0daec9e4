// How many jobs may share a child with a given job. Pure, since every worker must come to a safe answer from what the
// database holds.
import type { Policy } from '../job/rules/policy.ts';
import type { ClaimedJob, TaskModule } from './types.ts';

/** After a death with no known culprit, the suspects are split into this many groups. */
const GROUPS = 8;
/** A job's free rerun with this number is always alone, so that it is the last. */
const LAST_RERUN = 4;

export function isShared({ policy }: TaskModule): boolean {
  return (policy.perChild ?? 1) > 1;
}

export function splitGroup(suspects: number): number {
  return Math.max(Math.ceil(suspects / GROUPS), 1);
}

/** For jobs that set no options. One with no attempt to spare, or whose processor time is measured, runs alone. */
export function usualGroupSize({ perChild = 1, maxAttempts, maxCpu }: Policy): number {
  return maxAttempts === 1 || maxCpu ? 1 : perChild;
}

/**
 * `known` is what the worker that saw the job's last run end has decided. Any other worker knows only how often the job
 * has been rerun, and takes it for a suspect each time.
 */
export function groupSizeOf(
  { policy, hasOwnMemoryLimit }: Pick<ClaimedJob, 'policy' | 'hasOwnMemoryLimit'>,
  known?: number,
): number {
  const { reruns = 0 } = policy;
  if (hasOwnMemoryLimit || reruns >= LAST_RERUN) return 1;
  const usual = usualGroupSize(policy);
  return Math.min(known ?? Math.ceil(usual / GROUPS ** reruns), usual);
}
