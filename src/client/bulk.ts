import { JobStateError } from '../job/errors.ts';
import { STATUSES, type StatusFilter } from '../job/job.ts';
import type { Moment } from '../job/time.ts';
import { purgeJobs } from '../store/delete-jobs.ts';
import type { JobFilter } from '../store/filter.ts';
import { listIds } from '../store/read-jobs.ts';
import { retryJobs } from '../store/retry-jobs.ts';
import type { Session } from '../store/session.ts';

const BATCH = 5000;

/** Called after each batch, with the number of jobs changed so far. */
export type OnProgress = (changed: number) => void;

/** Something done to finished jobs. */
export interface Change {
  /** Why it cannot be done to a job with this status, if it cannot. */
  refusal(status: StatusFilter): string | undefined;
  /** Gives how many of `ids` it has changed. */
  apply(session: Session, ids: string[]): Promise<number>;
}

export function retrying(at: Moment, force: boolean): Change {
  const refusal: Change['refusal'] = (status) => {
    if (status === 'completed' && !force) return 'Use force to run it again';
    return ['pending', 'running', 'waiting'].includes(status)
      ? 'Only a finished or retrying job can be retried'
      : undefined;
  };
  const allowed = STATUSES.filter((status) => refusal(status) === undefined);
  return { refusal, apply: (session, ids) => retryJobs(session, ids, allowed, at) };
}

export const PURGING: Change = {
  refusal: (status) =>
    ['pending', 'running', 'waiting', 'retrying'].includes(status) ? 'Only a finished job can be purged' : undefined,
  apply: purgeJobs,
};

/** Goes from newest to oldest, so a job that is retried and fails again meanwhile is not met twice. */
export async function changeAll(
  session: Session,
  change: Change,
  given: JobFilter,
  onProgress?: OnProgress,
): Promise<number> {
  const filter = { ...given, status: given.status ?? 'dead' };
  const refusal = change.refusal(filter.status);
  if (refusal) throw new JobStateError(`Those jobs are ${filter.status}. ${refusal}`);
  for (let changed = 0; ; ) {
    const ids = await listIds(session, filter, BATCH);
    if (ids.length === 0) return changed;
    changed += await change.apply(session, ids);
    filter.before = ids.at(-1);
    onProgress?.(changed);
  }
}
