import type { FailureCause } from '../api/job.ts';
import type { ErrorRecord } from '../errors/capture.ts';
import type { Match } from '../errors/match.ts';
import type { Backoff } from '../options/job-options.ts';
import { type Policy, retryDelayOf } from './policy.ts';

/** Why an attempt failed. Only an error from the task's own code needs the child to say what it matched. */
export type Failure =
  { cause: 'error'; error: ErrorRecord; match: Match } | { cause: Exclude<FailureCause, 'error'>; error: ErrorRecord };

export type Decision =
  { status: 'retrying'; delay: number[] | Backoff } | { status: 'failed' | 'crashed' | 'cancelled' };

/**
 * Decides whether a failed attempt is retried; no other code does. `retryDelayOf` chooses the delays, and the SQL
 * function `retry_delay` computes this attempt's from them.
 */
export function decide(failure: Failure, attempt: number, policy: Policy): Decision {
  const { cause } = failure;
  if (attempt < policy.maxAttempts && isRetryable(failure, policy)) {
    return { status: 'retrying', delay: cause === 'shutdown' ? [0] : retryDelayOf(policy) };
  }
  if (cause === 'cancelled') return { status: cause };
  return { status: ['crash', 'memory', 'lost'].includes(cause) ? 'crashed' : 'failed' };
}

function isRetryable(failure: Failure, { matches, retryOnCrash, retryOnTimeout }: Policy): boolean {
  switch (failure.cause) {
    case 'bad-payload':
    case 'bad-result':
    case 'unknown-task':
    case 'cancelled':
      return false;
    case 'crash':
    case 'lost':
      return matches.crash !== 'noRetry' && retryOnCrash;
    case 'memory':
      return matches.memory !== 'noRetry' && retryOnCrash;
    case 'timeout':
    case 'cpu':
      return matches[failure.cause] !== 'noRetry' && (retryOnTimeout ?? matches[failure.cause] === 'retry');
    case 'shutdown':
      return matches.shutdown !== 'noRetry' && (retryOnCrash || matches.shutdown === 'retry');
    case 'error':
      return failure.match === 'retry';
  }
}
