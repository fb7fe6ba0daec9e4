import type { Limits } from '../job/limits.ts';
import type { LaneHead } from '../store/lane.ts';
import { toNotice } from '../store/notices.ts';
import { queryValue, type Session } from '../store/session.ts';

export interface Turn {
  head: LaneHead;
  /** Milliseconds by which the clock must be ahead of the database's for this job to be due. */
  skew: number;
}

/**
 * Picks the next job, and makes it due. A job is in reach if it is due by the database's clock plus `reach`, or if it
 * only waits to be retried, or for a workflow's pause between resumptions. Those due by `skew` go first, by priority.
 */
export async function pickTurn(session: Session, skew: number, reach: number): Promise<Turn | undefined> {
  const json = await queryValue(
    session,
    `with candidate as (
       select id, run_at, priority, status,
         case when status = 'retrying'
           or status = 'waiting' and (select finished > seen from runner.workflows where job_id = job.id) then 0
           else extract(epoch from run_at - now())::float8 * 1000 end as skew
       from runner.jobs as job
       where runner.is_queued(job)
         and queue not in (select name from runner.paused_queues)
     ), chosen as (
       select * from candidate where skew <= $2
       order by greatest(skew, $1), status = 'retrying' and run_at > now(), priority, run_at, id limit 1
     ), slept as (
       update runner.calls set wake_at = wake_at - runner.ms(greatest(skew, $1) + 1)
       from chosen where workflow_id = chosen.id and place is null and wake_at <= now() + runner.ms(greatest(skew, $1) + 1)
     )
     update runner.jobs as job set run_at = least(job.run_at, now()) from chosen where job.id = chosen.id
     returning '[' || runner.lane_head(task, queue, job.priority, job.run_at, job.id) || ',' || greatest(skew, $1) || ']'`,
    [skew, reach],
  );
  if (json === undefined) return undefined;
  const [head, needed] = JSON.parse(json) as [unknown, number];
  return { head: (toNotice(head) as { head: LaneHead }).head, skew: needed };
}

/** Counts the turn's start towards a rate limit. If that has none left, the jobs under it are put off until it has. */
export async function spendStart(
  session: Session,
  { head, skew }: Turn,
  rateLimit: Limits['rateLimit'],
): Promise<boolean> {
  const spent = await queryValue(
    session,
    `with given as (
       select task, case when $3 then coalesce(runner.key_of(options), '') end as key, now() + runner.ms($4) as moment
       from runner.jobs where id = $1
     ), allowed as (
       select * from given, runner.allowance(task, key, $2, moment)
     ), put_off as (
       update runner.jobs as job set run_at = due.at, status = 'pending'
       from (
         select id, next_start_at + interval '1 microsecond' * row_number() over (order by run_at, id) as at
         from allowed join runner.jobs using (task)
         where starts = 0 and (status = 'retrying' or status = 'pending' and run_at <= moment)
           and (key is null or key = coalesce(runner.key_of(options), ''))
       ) as due
       where job.id = due.id
     )
     select 1 from allowed, runner.count_starts(task, key, $2, moment, least(starts, 1)) where starts > 0`,
    [head.id, JSON.stringify({ rateLimit }), rateLimit?.perKey, skew],
  );
  return spent !== undefined;
}

export async function clearJobs(session: Session): Promise<void> {
  await session.query(
    `truncate runner.jobs, runner.failures, runner.outputs, runner.steps, runner.workflows, runner.calls, runner.starts,
       runner.cancellations, runner.paused_queues`,
  );
}
