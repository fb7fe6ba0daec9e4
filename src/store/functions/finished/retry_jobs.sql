-- Reopens those of `ids` that have one of `statuses`, unless another job holds their unique key. A retrying job only
-- has its time moved. Returns a row for each lane: how many jobs, and the notice sent.
create or replace function runner.retry_jobs(ids bigint[], statuses runner.status[], due timestamptz)
returns table (retried bigint, head text)
language plpgsql volatile as $$
begin
  if 'retrying' = any (statuses) then
    perform runner.lock_limits(ids, null);
  end if;

  return query with candidate as (
    select id, status as was, unique_key from runner.jobs
    where id = any (ids) and status = any (statuses) order by id for update
  ), chosen as (
    select id, was
    from (select *, row_number() over (partition by unique_key order by id desc) as rank from candidate) as job
    where unique_key is null or was = 'retrying' or rank = 1 and (
      select true from runner.jobs where unique_key = job.unique_key and finished_at is null
    ) is null
  ), forced as (
    select array_agg(id) as ids from chosen where was = 'completed'
  ), steps as (
    delete from runner.steps where job_id = any ((select forced.ids from forced)::bigint[])
  ), calls as (
    delete from runner.calls where workflow_id = any ((select forced.ids from forced)::bigint[])
  ), reopened as (
    update runner.jobs as job
    set run_at = due, parked_at = null,
      status = case when was = 'retrying' then was else 'pending' end,
      attempt = case when was = 'retrying' then attempt else 0 end,
      round = case when was = 'retrying' then round else round + 1 end,
      max_attempts = case when was = 'retrying' then max_attempts end,
      started_at = case when was = 'retrying' then started_at end,
      finished_at = null, expires_at = null, result = null, progress = null
    from chosen where job.id between chosen.id and chosen.id
    returning job.id, task, queue, priority
  )
  select count(*), runner.wake_lane(task, queue, priority, due, min(id)) from reopened group by task, queue, priority;

  if 'retrying' = any (statuses) then
    perform runner.free_keys(ids);
  end if;
end
$$;
