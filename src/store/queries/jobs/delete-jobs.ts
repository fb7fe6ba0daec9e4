import { callForValue } from '../../connection/call-function.ts';
import type { Session } from '../../connection/session.ts';

/** Deletes up to `limit` expired jobs, or postpones those that a workflow still needs. Returns how many in all. */
export async function pruneJobs(session: Session, limit: number): Promise<number> {
  return Number(await callForValue(session, 'prune_jobs', { most: limit }));
}

/** Deletes those of `ids` that have finished, and returns how many. */
export async function purgeJobs(session: Session, ids: string[]): Promise<number> {
  return Number(await callForValue(session, 'purge_jobs', { ids }));
}
