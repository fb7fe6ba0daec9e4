// Fills the tables by SQL, as a day of work would have.
import pg from 'pg';

const TASKS = 10;
export const GROUPS = 2 * TASKS;
export const BARE_SEARCH = 'select count(*) from runner.payloads where payload ilike $1';

/** Of the jobs, 18% wait, 2% are dead and the rest have completed. The workers' reports are in proportion. */
export async function fillMixed(databaseUrl: string, count: number): Promise<void> {
  const finished = (count / 100) * 82;
  const task = `'task ' || n / 50 % ${TASKS}`;
  const error = `json_build_object(
    'type', 'Error', 'message', 'No order ' || id, 'module', null, 'args', '{}'::json,
    'stack', repeat(E'\\n    at run (/app/runners/orders.ts:12:9)', 10), 'causedBy', '[]'::json
  )`;
  const admin = new pg.Pool({ connectionString: databaseUrl });
  await Promise.all([
    admin.query(`
      insert into runner.finished_jobs (id, created_at, run_at, finished_at, status, attempt, token, task, tiny_payload, result)
      select n, now(), now(), now(),
        (case when n % 50 = 0 or n % 50 = 1 and n <= ${count - finished} then 'failed' else 'completed' end)::runner.status,
        1, 1, ${task}, '{}', 'null'
      from generate_series(1, ${finished}) as n;
      insert into runner.failures (job_id, token, round, attempt, at, cause, error, error_group)
      select id, 1, 1, 1, now(), 'error', ${error}, 'origin-' || id / 500 % 2 from runner.finished_jobs where status = 'failed';
      select runner.fold_counts()`),
    admin.query(`
      insert into runner.unfinished_jobs (id, created_at, run_at, task, tiny_payload) overriding system value
      select n, now(), now(), ${task}, '{}' from generate_series(${finished + 1}, ${count}) as n;
      insert into runner.activity (at, completed, failed, waited)
      select now() - second * interval '1 s', ceil(${finished} / 86400.0), 0, 10 from generate_series(1, 3600) as second
      where random() < ${finished} / 86400.0;
      insert into runner.task_activity
      select 30, date_bin('30 min', now(), 'epoch') - period * interval '30 min', 'task ' || task, sum(count), 0,
        jsonb_object_agg(bin, count), 1e4, jsonb_object_agg(bin, count), 1e4, 0, 0, null
      from (
        -- The times are spread around 100 ms, as a bell on a logarithmic scale.
        select n % 48 as period, n / 48 % ${TASKS} as task, round(67 + 20 * (random() + random() + random())) as bin, count(*)
        from generate_series(1, ${finished}) as n group by 1, 2, 3
      ) as bins
      group by period, task`),
  ]);
  // Or else autovacuum would do it during the measurement.
  await admin.query('vacuum analyze');
  await admin.end();
}

/** Completed jobs with payloads of 1 KB. Only the oldest has the `word`. */
export async function fillPayloads(databaseUrl: string, count: number, word: string): Promise<pg.Pool> {
  const admin = new pg.Pool({ connectionString: databaseUrl });
  await Promise.all([
    admin.query(`
      insert into runner.finished_jobs (id, created_at, run_at, finished_at, status, attempt, token, task, payload_size, result)
      select n, now(), now(), now(), 'completed', 1, 1, 'plain', 1024, 'null' from generate_series(1, ${count}) as n`),
    admin.query(`
      insert into runner.payloads
      select n, '{"note":"' || rpad(case when n = 1 then '${word}' else '' end, 1013, 'Send ' || md5(n::text) || ' to the customer. ') || '"}'
      from generate_series(1, ${count}) as n`),
  ]);
  await admin.query('vacuum analyze');
  return admin;
}
