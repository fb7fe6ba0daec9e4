import type { JobStatus } from '../../../job/api/job.ts';
import type { Moment } from '../../../job/options/time.ts';
import { queryValue, type Session } from '../../connection/session.ts';

/** Reopens those of `ids` that have one of `statuses`, and returns how many. */
export async function retryJobs(session: Session, ids: string[], statuses: JobStatus[], at: Moment): Promise<number> {
  const count = await queryValue(
    session,
    'select sum(retried) from runner.retry_jobs(ids => $1, statuses => $2, due => coalesce($3, runner.now() + runner.ms($4)))',
    [ids, statuses, at.runAt, at.delay ?? 0],
  );
  return Number(count ?? 0);
}

/** The other job that is unfinished and has this one's unique key. */
export function findUniqueKeyHolder(session: Session, id: string): Promise<string | undefined> {
  return queryValue(
    session,
    `select id from runner.unfinished_jobs
     where unique_key = (select unique_key from runner.jobs where id = $1) and not completing and id <> $1`,
    [id],
  );
}
