// Everything in the benchmarks that depends on how the store lays out its tables.
import pg from 'pg';
import { BUSY_KEY } from './contenders/contender.ts';

export const DEAD_LETTERS = 500;

/**
 * Gives a row while a job is running or due, other than those of the busy key. It skips through the index of lanes and
 * reads only the first few jobs of each, so that asking costs little however many wait.
 */
export const UNSETTLED = `
  with recursive lanes (lane) as (
    (select runner.lane_of(task, queue) from runner.unfinished_jobs where run_at is not null order by 1 limit 1)
    union all
    select (
      select runner.lane_of(task, queue) from runner.unfinished_jobs
      where run_at is not null and runner.lane_of(task, queue) > lane order by 1 limit 1
    ) from lanes where lane is not null
  )
  select from lanes, lateral (
    select run_at, options from runner.unfinished_jobs
    where run_at is not null and runner.lane_of(task, queue) = lane order by priority, run_at, id limit 16
  ) as job
  where run_at <= now() and runner.key_of(options) is distinct from '${BUSY_KEY}'
  limit 1`;

/** Gives a row while the job with the id `$1` is stored. */
export const HAS_JOB = 'select from runner.jobs where id = $1';

export const HAS_ANY_JOB = 'select from runner.jobs limit 1';

export const COUNT_JUST_FINISHED = "select count(*) from runner.jobs where finished_at > now() - interval '20 seconds'";

/** Fills the table by SQL with jobs that have finished, the oldest few of them dead. */
export async function fillFinished(databaseUrl: string, count: number, expiresIn: string): Promise<pg.Pool> {
  const admin = new pg.Pool({ connectionString: databaseUrl });
  await admin.query(`
    insert into runner.finished_jobs (
      id, created_at, run_at, finished_at, expires_at, status, attempt, token, task, tiny_payload, result
    )
    select nextval('runner.jobs_id_seq'), now(), now(), now(), now() + '${expiresIn}',
      (case when n <= ${DEAD_LETTERS} then 'failed' else 'completed' end)::runner.status,
      1, 1, 'plain', '{}', 'null'
    from generate_series(1, ${count}) as n;
    insert into runner.failures (job_id, token, round, attempt, at, cause, error)
    select id, 1, 1, 1, now(), 'error', '{"type":"Error","message":"503","module":null,"args":{},"stack":null,"causedBy":[]}'
    from runner.finished_jobs where status = 'failed';
    analyze`);
  return admin;
}
