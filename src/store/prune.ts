import { queryValue, type Session } from './session.ts';

/** Deletes up to `limit` expired jobs, and returns how many. Only a finished job has an expiry. */
export async function pruneJobs(session: Session, limit: number): Promise<number> {
  const count = await queryValue(
    session,
    `with pruned as (
       delete from runner.jobs where ctid = any (array(
         select ctid from runner.jobs where expires_at <= now() order by expires_at limit $1 for update skip locked
       ))
       returning id, token, status
     ), history as (
       delete from runner.failures
       where job_id = any (array(select id from pruned where token > 1 or status <> 'completed'))
     )
     select count(*) from pruned`,
    [limit],
  );
  return Number(count);
}
