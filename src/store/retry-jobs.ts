import type { JobStatus } from '../job/job.ts';
import type { Moment } from '../job/time.ts';
import { queryValue, type Session } from './session.ts';

/** Reopens those of `ids` that have one of `statuses`, and returns how many. */
export async function retryJobs(session: Session, ids: string[], statuses: JobStatus[], at: Moment): Promise<number> {
  const count = await queryValue(
    session,
    'select sum(retried) from runner.retry_jobs($1, $2, coalesce($3, now() + runner.ms($4)))',
    [ids, statuses, at.runAt, at.delay ?? 0],
  );
  return Number(count ?? 0);
}
