-- Ends as cancelled those of these jobs that are neither running nor completed. The caller has them locked.
create or replace function runner.close_cancelled(ids bigint[]) returns void
language plpgsql volatile as $$
begin
  -- Those whose last attempt has failed in this transaction, with a cancel waiting.
  update runner.finished_jobs as job
  set status = 'cancelled', finished_at = runner.now(), expires_at = runner.cancelled_expiry(task, options, error_ttl)
  from unnest(ids) as given
  where job.id between given and given and job.status <> 'completed';

  with closed as (
    delete from runner.unfinished_jobs as job using unnest(ids) as given
    where job.id between given and given and job.status <> 'running'
    returning job.*
  )
  insert into runner.finished_jobs (
    id, created_at, run_at, ttl, error_ttl, token, started_at, attempt, worker_id, max_attempts, round, priority, task,
    queue, parent_id, options, tiny_payload, payload_size, progress, unique_key, status, finished_at, expires_at
  )
  select id, created_at, coalesce(parked_at, run_at), ttl, error_ttl, token, started_at, attempt, worker_id,
    max_attempts, round, priority, task, queue, parent_id, options, tiny_payload, payload_size, progress, unique_key,
    'cancelled', runner.now(), runner.cancelled_expiry(task, options, error_ttl)
  from closed;
end
$$;
