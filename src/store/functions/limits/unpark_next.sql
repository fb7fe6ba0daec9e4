-- Unparks the next job of each of these jobs' keys. Returns the notices sent, and the jobs' tasks.
create or replace function runner.unpark_next(ids bigint[], out notices text[], out tasks text[])
language plpgsql volatile as $$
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
  )
  select coalesce(array_agg(notice), '{}'), array(select distinct task from freed) into notices, tasks from (
    select runner.wake_lane(task, queue, priority, min(place), min(job_id))
    from lane, runner.advance_key(task, queue, priority, key, null)
    where queue <> '' and place is not null group by task, queue, priority
  ) as sent (notice);
end
$$;
