import { describeFailure } from '../errors/capture.ts';
import { UsageError } from '../errors/classes.ts';
import { limitsOf } from '../options/limits.ts';
import { type Decision, decide, type Failure } from './decide.ts';
import type { ChainedJob, Suspension } from './follow-ups.ts';
import type { Policy } from './policy.ts';

/** How one run of a claimed job ended, before any retry decision. A result is JSON text. */
export type Ending = (
  | { kind: 'completed'; result: string; chained?: ChainedJob[] }
  | { kind: 'failed'; failure: Failure }
  | { kind: 'suspended'; suspension: Suspension }
  /** With `all`, the other jobs under the same limit wait as long. */
  | { kind: 'snoozed'; delay: number; all?: boolean }
  /** No attempt is spent. With `rerun`, the job may have started, and the database counts that in its `reruns`. */
  | { kind: 'unstarted'; rerun?: boolean }
) & {
  /** The tail of what the attempt printed and logged. */
  output?: string;
  /** The last value given to `ctx.progress`, as JSON. */
  progress?: string;
  /** In milliseconds. */
  duration?: number;
  /** In milliseconds, for the child and its subprocesses together. */
  cpuTime?: number;
  /** In bytes, for the child and its subprocesses together. */
  peakMemory?: number;
};

/** One claim of one job. No other claim of that job has the same token. */
export interface ClaimId {
  id: string;
  token: number;
}

export function among(claims: ClaimId[]): (claim: ClaimId) => boolean {
  const keyOf = ({ id, token }: ClaimId) => `${id}/${token}`;
  const keys = new Set(claims.map(keyOf));
  return (claim) => keys.has(keyOf(claim));
}

export interface Claim extends ClaimId {
  task: string;
  attempt: number;
  policy: Policy;
  /** In milliseconds, from being due to being claimed. */
  waited?: number;
}

/** An `Ending` with its claim and, for a failure, the retry decision. The worker stores this to settle the job. */
export type Outcome = Claim &
  (Exclude<Ending, { kind: 'failed' }> | (Extract<Ending, { kind: 'failed' }> & { decision: Decision }));

const NOTHING_TO_HOLD: Failure = {
  cause: 'error',
  match: 'retry',
  error: describeFailure(UsageError.name, 'ctx.snooze with "all" needs a task that has a concurrency or a rateLimit'),
};

export function outcomeOf({ id, token, task, attempt, policy, waited }: Claim, ending: Ending): Outcome {
  if (ending.kind === 'completed') {
    // Spelled out, which is faster than a spread.
    const { kind, result, chained, output, progress, duration, cpuTime, peakMemory } = ending;
    return {
      kind,
      id,
      token,
      task,
      attempt,
      policy,
      waited,
      result,
      chained,
      output,
      progress,
      duration,
      cpuTime,
      peakMemory,
    };
  }
  const claim = { id, token, task, attempt, policy, waited };
  if (ending.kind === 'snoozed' && ending.all && !limitsOf(policy))
    return outcomeOf(claim, { ...ending, kind: 'failed', failure: NOTHING_TO_HOLD });
  if (ending.kind !== 'failed') return { ...ending, ...claim };
  return { ...ending, ...claim, decision: decide(ending.failure, attempt, policy) };
}
