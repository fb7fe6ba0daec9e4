-- Locks the job, if it is still running under `claim`'s id and token. Otherwise every column is null.
-- It does not return a whole row of the table: a call that waits for a migration which adds a column would then fail.
create or replace function runner.lock_claimed_job(
  claim jsonb, out id bigint, out token bigint, out round integer, out unique_key uuid,
  out ttl double precision, out error_ttl double precision
)
language plpgsql volatile as $$
begin
  select job.id, job.token, job.round, job.unique_key, job.ttl, job.error_ttl
  into id, token, round, unique_key, ttl, error_ttl
  from runner.unfinished_jobs as job
  where job.id = (claim ->> 'id')::bigint and runner.live_token(job.status, job.token) = (claim -> 'token')::bigint
  for no key update;
end
$$;
