import type { Session } from '../../store/connection/session.ts';
import { pruneJobs } from '../../store/queries/jobs/delete-jobs.ts';

export const PRUNE_INTERVAL = 1000;
const BATCH = 10_000;

/** Deletes every expired job, in batches that keep each transaction short. */
export async function pruneExpiredJobs(database: Session, signal: AbortSignal): Promise<void> {
  while (!signal.aborted && (await pruneJobs(database, BATCH)) === BATCH);
}
