import { pruneJobs } from '../../store/delete-jobs.ts';
import type { Session } from '../../store/session.ts';

export const PRUNE_INTERVAL = 1000;
const BATCH = 10_000;

/** Deletes every expired job, in batches that keep each transaction short. */
export async function pruneExpiredJobs(database: Session, signal: AbortSignal): Promise<void> {
  while (!signal.aborted && (await pruneJobs(database, BATCH)) === BATCH);
}
