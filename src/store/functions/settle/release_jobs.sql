-- Puts jobs back with no attempt spent: in their old positions, or later if they have snoozed. `claims` is [{id, token,
-- delay, reruns, hold}]. `hold` is 'task' or 'key', if other jobs must wait as long. Returns the notices sent.
create or replace function runner.release_jobs(claims jsonb) returns text[]
language plpgsql volatile as $$
declare
  heads text[];
begin
  with released as (
    update runner.unfinished_jobs as job
    set status = case when job.attempt > 1 and claim.delay is null then 'retrying' else 'pending' end::runner.status,
      run_at = coalesce(runner.now() + runner.ms(claim.delay), job.run_at),
      attempt = job.attempt - 1, holds_slot = false,
      options = case
        when claim.reruns is null then options else coalesce(options, '{}') || jsonb_build_object('reruns', claim.reruns)
      end,
      started_at = case when job.attempt > 1 then job.started_at end
    from jsonb_to_recordset(claims) as claim (id bigint, token bigint, delay double precision, reruns integer, hold text)
    where job.id between claim.id and claim.id and runner.live_token(job.status, job.token) = claim.token
    returning job.id, job.task, job.queue, job.priority, job.run_at, claim.hold, job.options
  ), held as (
    insert into runner.holds (task, key, until)
    select task, case when hold = 'key' then coalesce(runner.key_of(options), '') end, max(run_at)
    from released where hold is not null group by 1, 2
  )
  select array_agg(head) into heads from (
    select runner.wake_lane(task, queue, priority, min(run_at), min(id)) from released group by task, queue, priority
  ) as woken (head);
  return heads;
end
$$;
