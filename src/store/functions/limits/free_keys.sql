-- Unparks the next job of each of these jobs' keys. Call it under their tasks' locks, once they have stopped running or
-- have left their lanes. Returns the notices sent.
create or replace function runner.free_keys(ids bigint[]) returns text[]
language plpgsql volatile as $$
declare
  notices text[];
begin
  with recursive freed as (
    select distinct job.task, job.key
    from unnest(ids) as given
    cross join lateral (select task, runner.key_of(options) as key from runner.jobs where id = given limit 1) as job
    where job.key is not null
  ), lane as (
    -- Skips through the lanes in which each key has jobs.
    select task, key, '' collate "C" as queue, 0::smallint as priority from freed
    union all
    select lane.task, lane.key, following.queue, following.priority from lane cross join lateral (
      select queue, priority from runner.unfinished_jobs
      where options ? 'key' and task = lane.task and not holds_slot
        and runner.key_of(options) = lane.key collate "C" and (queue, priority) > (lane.queue, lane.priority)
      order by queue, priority limit 1
    ) as following
  ), unstalled as (
    update runner.limit_states set stalled = false
    where stalled and ctid = any (array(select runner.limit_state(task) from freed group by task))
    returning task
  )
  select array_agg(notice) into notices from (
    select runner.wake_lane(task, queue, priority, min(place), min(job_id))
    from lane, runner.advance_key(task, queue, priority, key, null)
    where queue <> '' and place is not null group by task, queue, priority
    union all
    select runner.announce(json_build_object('freed', task)::text) from unstalled
  ) as sent (notice);
  return coalesce(notices, '{}');
end
$$;
