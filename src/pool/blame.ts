// Which attempts pay when their child is killed or dies. The others are excused: they run again with no attempt spent.
import type { Logger } from 'pino';
import type { Failure } from '../job/rules/decide.ts';
import type { Attempt } from './attempt/attempt.ts';
import type { Batch } from './batch.ts';
import { splitGroup } from './group-size.ts';
import type { ClaimedJob } from './types.ts';

/** Why a child is killed, or has died. It also holds for a job whose start mark is read after the kill. */
export interface Verdict {
  failure: Failure;
  /** Which jobs of a shared batch end with the failure. Without it the culprit is not known, and all are suspects. */
  blames?: (job: ClaimedJob) => boolean;
}

export function verdictOn({ job }: Attempt, failure: Failure): Verdict {
  return { failure, blames: (other) => other === job };
}

/** Stops those of the running attempts that are known to be at fault, and returns them. */
export function stopBlamed(running: Attempt[], batch: Batch, { failure, blames }: Verdict): Attempt[] {
  const blamed = running.filter(({ job }) => (batch.isShared && blames ? blames(job) : !batch.hasCompany));
  for (const attempt of blamed) attempt.stop(failure);
  return blamed;
}

/**
 * Decides the fate of each attempt that was running when its child went, and returns the suspects. With no verdict, the
 * child was killed over a job that had been stopped already, and the others are known to be innocent.
 */
export function judge(running: Attempt[], batch: Batch, verdict: Verdict | undefined): Attempt[] {
  if (verdict) stopBlamed(running, batch, verdict);
  const others = running.filter(({ stoppedFor, rerunAmong }) => !stoppedFor && !rerunAmong);
  const areSuspects = verdict !== undefined && !verdict.blames;
  for (const attempt of others) attempt.excuse(areSuspects ? splitGroup(others.length) : batch.groupSize);
  return areSuspects ? others : [];
}

/** An `overdue` attempt reached its deadline in a blocked child, so it may only have been waiting for its turn. */
export function suspectOfBlocking(running: Attempt[], overdue: Attempt[]): Attempt[] {
  const suspects = [...running.filter(({ stoppedFor }) => !stoppedFor), ...overdue];
  for (const attempt of suspects) attempt.excuse(splitGroup(suspects.length));
  return suspects;
}

export function logSuspects(log: Logger, suspects: Attempt[], why: string): void {
  if (suspects.length === 0) return;
  log.warn(
    { task: suspects[0]?.job.task, jobs: suspects.length },
    'A shared child is gone, and its jobs run again in smaller groups, with no attempt spent. %s',
    why,
  );
}
