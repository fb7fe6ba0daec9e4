// The two things that a TestQueue does to stored jobs and a worker never would.
import type { Session } from '../store/connection/session.ts';

/**
 * Makes one job due without moving the clock: a workflow that is only gathering finished steps before it resumes, or
 * else the next job that waits to be retried. One that a rate limit has put off still waits. False if there is none.
 */
export async function skipOneWait(session: Session): Promise<boolean> {
  const skipped = await session.query(
    `update runner.unfinished_jobs set run_at = runner.now() where id = (
       select id from runner.unfinished_jobs as job
       where runner.is_queued(job) and run_at > (select runner.now()) and parked_at is null
         and queue not in (select name from runner.paused_queues)
         and (status = 'retrying' or status = 'waiting' and (select finished > seen from runner.workflows where job_id = id))
       order by status = 'retrying', priority, run_at, id limit 1
     ) returning id`,
  );
  return skipped.length > 0;
}

export async function clearJobs(session: Session): Promise<void> {
  await session.query(
    `truncate runner.unfinished_jobs, runner.finished_jobs, runner.payloads, runner.claims, runner.failures,
       runner.outputs, runner.steps, runner.workflows, runner.calls, runner.starts, runner.cancellations,
       runner.paused_queues, runner.schedules, runner.signals, runner.holds`,
  );
}
