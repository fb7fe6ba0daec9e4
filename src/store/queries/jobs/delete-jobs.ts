import { callForValue } from '../../connection/call-function.ts';
import { queryValue, type Session } from '../../connection/session.ts';

/** Deletes up to `limit` expired jobs, or postpones those that a workflow still needs. Returns how many in all. */
export async function pruneJobs(session: Session, limit: number): Promise<number> {
  return Number(await callForValue(session, 'prune_jobs', { most: limit }));
}

/** Deletes those of `ids` that have finished, and returns how many. */
export async function purgeJobs(session: Session, ids: string[]): Promise<number> {
  const count = await queryValue(
    session,
    `select runner.delete_jobs(array(
       select ctid from runner.finished_jobs where id = any ($1) order by id for update
     ))`,
    [ids],
  );
  return Number(count);
}
