import { queryValue, type Session } from './session.ts';

/** Deals with up to `limit` expired jobs, and returns how many. */
export async function pruneJobs(session: Session, limit: number): Promise<number> {
  return Number(await queryValue(session, 'select * from runner.prune_jobs($1)', [limit]));
}

/** Deletes those of `ids` that have finished, and returns how many. */
export async function purgeJobs(session: Session, ids: string[]): Promise<number> {
  const count = await queryValue(
    session,
    `select runner.delete_jobs(array(
       select ctid from runner.jobs where id = any ($1) and finished_at is not null order by id for update
     ))`,
    [ids],
  );
  return Number(count);
}
