-- Marks as running the jobs that the caller has locked. Returns a line for each, after a newline: id, token, attempt,
-- the milliseconds for which it has been due, options and payload, split by tabs. Lines cost both ends less than rows.
create or replace function runner.start_jobs(worker integer, locked tid[], task_max_attempts integer) returns text
language plpgsql volatile as $$
declare
  lines text;
begin
  with running as (
    update runner.jobs
    set status = 'running', worker_id = worker, token = token + 1,
      -- A workflow that resumes is still in the same attempt.
      attempt = case when status = 'waiting' then attempt else attempt + 1 end,
      started_at = case when status = 'waiting' then started_at else runner.now() end,
      max_attempts = coalesce((options -> 'maxAttempts')::integer, task_max_attempts)
    where ctid = any (locked)
    returning id, token, attempt, options, payload, run_at, created_at
  )
  select string_agg(
    concat(
      E'\n', id, E'\t', token, E'\t', attempt, E'\t',
      (date_part('epoch', runner.now() - greatest(run_at, created_at)) * 1000)::bigint,
      E'\t', options, E'\t', replace(payload, E'\n', ' ')
    ),
    '' order by run_at, id
  )
  into lines from running;
  return coalesce(lines, '');
end
$$;
