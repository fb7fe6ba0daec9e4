import type { JobStatus } from '../job/job.ts';
import type { Moment } from '../job/time.ts';
import { queryJson, type Session } from './session.ts';

export function retryableStatuses(force: boolean): JobStatus[] {
  return ['failed', 'crashed', 'cancelled', 'retrying', ...(force ? (['completed'] as const) : [])];
}

/** Reopens those of `ids` whose status allows it, and returns their ids. A `retrying` job only has its time moved. */
export async function retryJobs(session: Session, ids: string[], at: Moment, force: boolean): Promise<string[]> {
  const lanes = await queryJson<string[]>(
    session,
    `with reopened as (
       update runner.jobs
       set run_at = coalesce($3, now() + runner.ms($4)),
         status = case when status = 'retrying' then status else 'pending' end,
         attempt = case when status = 'retrying' then attempt else 0 end,
         round = case when status = 'retrying' then round else round + 1 end,
         max_attempts = case when status = 'retrying' then max_attempts end,
         started_at = case when status = 'retrying' then started_at end,
         finished_at = null, expires_at = null, result = null
       where id = any ($1) and status = any ($2)
       returning id, task, queue, priority, run_at
     )
     select json_agg(id::text), runner.wake_lane(task, queue, priority, min(run_at), min(id))
     from reopened group by task, queue, priority`,
    [ids, retryableStatuses(force), at.runAt, at.delay ?? 0],
  );
  return lanes.flat();
}
