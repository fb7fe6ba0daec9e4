-- A task's `limits` are {concurrency: {limit, perKey}, rateLimit: {limit, per, perKey}}, as its worker has them.
--
-- A claim that meets jobs of a key at its limit parks them: it takes them out of their lane, so that no later claim
-- reads past them. Each key with parked jobs keeps one job running or in the lane, and when that one goes, the next
-- is put back. All of this happens under the task's lock, which is taken before those of workflows and of jobs.

-- Locks `tasks`, and those of the keyed jobs among `ids`. It writes, so that a transaction whose snapshot would miss the
-- last holder's work fails instead.
create function runner.lock_limits(ids bigint[], tasks text[]) returns void
language plpgsql volatile as $$
begin
  insert into runner.limit_locks as held (task)
  select * from (
    select unnest(tasks) collate "C"
    union select (select task from runner.jobs where id = given and options ? 'key') from unnest(ids) as given
  ) as wanted (task)
  where task is not null order by task
  on conflict (task) do update set stalled = held.stalled;
end
$$;

-- What the limits on one key, or with a null key those on the whole task, allow at `moment`. Null is no limit.
create function runner.allowance(
  of_task text, of_key text, limits jsonb, moment timestamptz,
  out slots integer, out starts integer, out next_start_at timestamptz
)
language plpgsql volatile as $$
declare
  per_key constant jsonb := to_jsonb(of_key is not null);
  per constant interval := runner.ms((limits -> 'rateLimit' -> 'per')::double precision);
  first_before bigint;
begin
  if limits -> 'concurrency' -> 'perKey' = per_key then
    if of_key is null then
      select count(*) into slots from runner.jobs
      where options ? 'key' and finished_at is null and task = of_task and runner.slots_held(status) = 1;
    else
      select count(*) into slots from runner.jobs
      where options ? 'key' and finished_at is null and task = of_task and runner.slots_held(status) = 1
        and runner.key_of(options) = of_key collate "C";
    end if;
    slots := greatest((limits -> 'concurrency' -> 'limit')::integer - slots, 0);
  end if;

  if limits -> 'rateLimit' -> 'perKey' = per_key then
    starts := (limits -> 'rateLimit' -> 'limit')::integer;
    select before, at + per into first_before, next_start_at from runner.starts
    where task = of_task and key = coalesce(of_key, '') and at > moment - per order by at, before limit 1;
    if found then
      starts := greatest(starts - (runner.starts_so_far(of_task, coalesce(of_key, '')) - first_before), 0);
    else
      next_start_at := moment + per;
    end if;
  end if;
end
$$;

create function runner.starts_so_far(of_task text, of_key text) returns bigint
language plpgsql volatile as $$
begin
  return coalesce((
    select before + count from runner.starts
    where task = of_task and key = of_key order by at desc, before desc limit 1
  ), 0);
end
$$;

-- Counts starts towards the rate limit on one key, or with a null key on the whole task, if there is one.
create function runner.count_starts(of_task text, of_key text, limits jsonb, moment timestamptz, started integer) returns void
language plpgsql volatile as $$
begin
  if started > 0 and limits -> 'rateLimit' -> 'perKey' = to_jsonb(of_key is not null) then
    of_key := coalesce(of_key, '');
    -- The rows must stay in order when the clock is set back.
    moment := greatest(moment, (select max(at) from runner.starts where task = of_task and key = of_key));
    insert into runner.starts (task, key, at, expires_at, before, count)
    values (
      of_task, of_key, moment, moment + runner.ms((limits -> 'rateLimit' -> 'per')::double precision),
      runner.starts_so_far(of_task, of_key), started
    );
  end if;
end
$$;

-- Puts a key's first due job in one lane back there, to be claimed from `not_before`. Gives its place, if there is one.
create function runner.advance_key(
  lane_task text, lane_queue text, lane_priority smallint, of_key text, not_before timestamptz,
  out place timestamptz, out job_id bigint
)
language plpgsql volatile as $$
declare
  moment constant timestamptz := clock_timestamp();
  due timestamptz;
begin
  select id, run_at, coalesce(parked_at, run_at) into job_id, place, due from runner.jobs
  where options ? 'key' and finished_at is null and task = lane_task and runner.slots_held(status) = 0
    and runner.key_of(options) = of_key collate "C" and queue = lane_queue and priority = lane_priority
    and coalesce(parked_at, run_at) <= moment
  order by coalesce(parked_at, run_at), id limit 1;

  if found and (place is null or place < not_before) then
    place := greatest(due, not_before);
    update runner.jobs set run_at = place, parked_at = nullif(due, place) where id = job_id;
  end if;
end
$$;

-- Call it, under their tasks' locks, when these jobs have stopped running or have left their lanes. Returns its notices.
create function runner.free_keys(ids bigint[]) returns text[]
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
    -- It hops through the lanes in which each key has jobs.
    select task, key, '' collate "C" as queue, 0::smallint as priority from freed
    union all
    select lane.task, lane.key, following.queue, following.priority from lane cross join lateral (
      select queue, priority from runner.jobs
      where options ? 'key' and finished_at is null and task = lane.task and runner.slots_held(status) = 0
        and runner.key_of(options) = lane.key collate "C" and (queue, priority) > (lane.queue, lane.priority)
      order by queue, priority limit 1
    ) as following
  ), unstalled as (
    update runner.limit_locks set stalled = false where stalled and task = any (array(select task from freed)) returning task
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

create function runner.limits_in(policy jsonb) returns jsonb
language sql immutable as $$
  select jsonb_build_array(policy -> 'concurrency', policy -> 'rateLimit')
$$;

-- For a task whose limits have changed. Those of its jobs that must still wait are parked again. Returns the lanes that it
-- has woken.
create function runner.unpark_task(of_task text) returns text[]
language plpgsql volatile as $$
declare
  heads text[];
begin
  perform runner.lock_limits(null, array[of_task]);
  with unparked as (
    update runner.jobs set run_at = parked_at, parked_at = null
    where options ? 'key' and finished_at is null and task = of_task and parked_at is not null
    returning queue, priority, run_at, id
  )
  select array_agg(head) into heads from (
    select runner.wake_lane(of_task, queue, priority, min(run_at), min(id)) from unparked group by queue, priority
  ) as woken (head);
  return heads;
end
$$;
