-- Reopens those of `ids` that have one of `statuses`, unless another job holds their unique key. A retrying job only has
-- its time moved. Gives a row for each lane.
create function runner.retry_jobs(ids bigint[], statuses runner.status[], due timestamptz)
returns table (retried bigint, head text)
language plpgsql volatile as $$
begin
  if 'retrying' = any (statuses) then
    perform runner.lock_limits(ids, null);
  end if;

  return query with candidate as (
    select id, status as was, unique_key from runner.jobs where id = any (ids) and status = any (statuses) order by id for update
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

-- Deletes jobs that the caller has locked, and all that is kept about them. Returns how many.
-- No foreign key does this, since each would cost a statement for every job.
create function runner.delete_jobs(locked tid[]) returns integer
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
declare
  ids bigint[];
begin
  with deleted as (delete from runner.jobs where ctid = any (locked) returning id)
  select coalesce(array_agg(id), '{}') into ids from deleted;
  delete from runner.failures where job_id = any (ids);
  delete from runner.outputs where job_id = any (ids);
  delete from runner.steps where job_id = any (ids);
  -- In the order in which a worker locks them.
  perform from runner.workflows where job_id = any (ids) order by job_id for update;
  if found then
    delete from runner.workflows where job_id = any (ids);
    delete from runner.calls where workflow_id = any (ids);
  end if;
  return cardinality(ids);
end
$$;

-- Deals with up to `most` expired jobs, and returns how many. Only a finished job has an expiry.
create function runner.prune_jobs(most integer) returns integer
language plpgsql volatile
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  expired tid[];
  needed tid[];
begin
  select array_agg(ctid) filter (where not in_use), array_agg(ctid) filter (where in_use) into expired, needed
  from (
    select ctid, coalesce(options ? 'workflow' and (
      select workflow.finished_at is null from runner.jobs as workflow where workflow.id = job.parent_id
    ), false) as in_use
    from runner.jobs as job
    where expires_at <= now() order by expires_at limit most for update skip locked
  ) as due;

  delete from runner.starts where ctid = any (array(
    select ctid from runner.starts where expires_at <= now() - interval '1 minute' limit most * 10 for update skip locked
  ));

  delete from runner.activity where ctid = any (array(
    select ctid from runner.activity where at < now() - interval '62 minutes' limit most for update skip locked
  ));

  -- A step outlives its ttl while its workflow is unfinished. It is looked at again, less often as it ages.
  update runner.jobs set expires_at = now() + least(greatest((now() - finished_at) / 2, '1s'), '1h') where ctid = any (needed);
  return runner.delete_jobs(expired) + coalesce(cardinality(needed), 0);
end
$$;
