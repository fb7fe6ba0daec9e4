-- Starts these jobs, unless someone else has them locked. Each gets a key, by which it is counted while it runs.
create function runner.start_limited(worker integer, ids bigint[], task_max_attempts integer) returns text
language plpgsql volatile as $$
declare
  locked tid[];
  changing tid[];
begin
  select array_agg(job.ctid) filter (where ready), array_agg(job.ctid) filter (where not ready) into locked, changing
  from unnest(ids) as given cross join lateral (
    select ctid, options is not null and options ? 'key' and parked_at is null as ready from runner.jobs
    where id = given and finished_at is null and runner.slots_held(status) = 0 for update skip locked
  ) as job;
  if changing is not null then
    with changed as (
      update runner.jobs
      set run_at = coalesce(parked_at, run_at), parked_at = null, options = '{"key": ""}' || coalesce(options, '{}')
      where ctid = any (changing) returning ctid
    )
    select locked || array_agg(ctid) into locked from changed;
  end if;
  return runner.start_jobs(worker, locked, task_max_attempts);
end
$$;

-- Takes up to `room` jobs from a lane, key by key, in the order in which the keys come up. `head` is where to go on.
create function runner.claim_by_key(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  room integer, limits jsonb, task_max_attempts integer, out taken integer, out head text, out lines text
)
language plpgsql volatile as $$
declare
  most_keys constant integer := room + 200;
  -- The rest are read past, and are met again at the next poll.
  most_parked constant integer := 5000;
  at_run_at timestamptz := from_run_at;
  at_id bigint := from_id;
  met record;
  allowed record;
  advanced record;
  wanted integer;
  ids bigint[];
  size bigint;
  bytes bigint := 0;
  chosen bigint[] := '{}';
  seen text[] := '{}';
  at_limit text[] := '{}';
  -- The keys that no running job will advance, and when each may start another.
  waking text[] := '{}';
  waking_at timestamptz[] := '{}';
  exhausted boolean := false;
begin
  while cardinality(chosen) < room and cardinality(seen) < most_keys and bytes < runner.claim_bytes() loop
    select run_at, id, runner.key_of(options) as key into met from runner.jobs
    where runner.is_in_lane(jobs, lane_task, lane_queue, lane_priority)
      and run_at <= now() and (run_at, id) >= (at_run_at, at_id)
      and coalesce(runner.key_of(options), '') <> all (seen)
    order by run_at, id limit 1;
    exhausted := not found;
    exit when exhausted;
    at_run_at := met.run_at;
    at_id := met.id;

    -- Jobs with no key share one.
    if met.key is null then
      met.key := '';
      update runner.jobs set options = coalesce(options, '{}') || '{"key": ""}' where ctid = any (array(
        select ctid from (
          select ctid, options from runner.jobs
          where runner.is_in_lane(jobs, lane_task, lane_queue, lane_priority)
            and run_at <= now() and (run_at, id) >= (at_run_at, at_id)
          order by run_at, id limit room for update skip locked
        ) as following where runner.key_of(options) is null
      ));
    end if;
    seen := seen || met.key;

    allowed := runner.allowance(lane_task, met.key, limits, now());
    wanted := least(allowed.slots, allowed.starts, room - cardinality(chosen));
    ids := '{}';
    if wanted > 0 then
      -- Not simply the job that was met: an earlier one may be parked, or be behind this worker's place in the lane.
      select coalesce(array_agg(id), '{}'), coalesce(sum(length), 0) into ids, size from (
        select *, sum(length) over (rows unbounded preceding) - length as before from (
          select id, octet_length(payload) as length from runner.jobs
          where options ? 'key' and finished_at is null and task = lane_task and runner.slots_held(status) = 0
            and runner.key_of(options) = met.key collate "C" and queue = lane_queue and priority = lane_priority
            and coalesce(parked_at, run_at) <= now()
          order by coalesce(parked_at, run_at), id limit wanted
        ) as earliest
      ) as sized where bytes + before < runner.claim_bytes();
      chosen := chosen || ids;
      bytes := bytes + size;
      if allowed.starts is not null then
        perform runner.count_starts(lane_task, met.key, limits, clock_timestamp(), cardinality(ids));
      end if;
    end if;

    if cardinality(ids) = least(allowed.slots, allowed.starts) then
      at_limit := at_limit || met.key;
    end if;
    if allowed.slots is distinct from cardinality(ids) then
      waking := waking || met.key;
      waking_at := waking_at || case when allowed.starts = cardinality(ids) then allowed.next_start_at end;
    end if;
  end loop;

  taken := cardinality(chosen);
  lines := runner.start_limited(worker, chosen, task_max_attempts);
  if exhausted then
    at_run_at := now() + interval '1 microsecond';
    at_id := 0;
  end if;

  if at_limit <> '{}' then
    update runner.jobs
    set parked_at = coalesce(parked_at, run_at), run_at = null, options = '{"key": ""}' || coalesce(options, '{}')
    where ctid = any (array(
      select ctid from runner.jobs
      where runner.is_in_lane(jobs, lane_task, lane_queue, lane_priority)
        and run_at <= at_run_at
        and (run_at, id) >= (from_run_at, from_id) and (run_at, id) <= (at_run_at, at_id)
        and coalesce(runner.key_of(options), '') = any (at_limit)
      order by run_at, id limit most_parked for update skip locked
    ));
  end if;

  if waking <> '{}' then
    select min(place) as place, min(job_id) as job_id into advanced
    from unnest(waking, waking_at) as given (key, not_before),
      runner.advance_key(lane_task, lane_queue, lane_priority, key, not_before);
    if advanced.place is not null then
      perform runner.wake_lane(lane_task, lane_queue, lane_priority, advanced.place, advanced.job_id);
    end if;
    if (advanced.place, advanced.job_id) < (at_run_at, at_id) then
      at_run_at := advanced.place;
      at_id := advanced.job_id;
    end if;
  end if;
  head := runner.head_from(lane_task, lane_queue, lane_priority, at_run_at, at_id);
end
$$;

-- Takes the first `room` jobs of a lane, or as many of them as make `claim_bytes`.
create function runner.claim_in_order(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  room integer, task_max_attempts integer, out taken integer, out head text, out lines text
)
language plpgsql volatile as $$
declare
  ids bigint[];
begin
  ids := array(
    select id from (
      select id, sum(length) over (rows unbounded preceding) - length as before from (
        select id, octet_length(payload) as length from runner.jobs
        where runner.is_in_lane(jobs, lane_task, lane_queue, lane_priority)
          and run_at <= now() and (run_at, id) >= (from_run_at, from_id)
        order by run_at, id limit room
      ) as earliest
    ) as sized where before < runner.claim_bytes()
  );
  taken := cardinality(ids);
  lines := runner.start_limited(worker, ids, task_max_attempts);
  head := runner.head_from(lane_task, lane_queue, lane_priority, from_run_at, from_id);
end
$$;

-- Like claim_jobs, for a task with limits, whose lock the caller holds. Nothing is claimed ahead. The first line has a
-- third member if nothing more can be claimed for now: the milliseconds after which to ask again.
create function runner.claim_limited(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  slots integer, limits jsonb, task_max_attempts integer
) returns text
language plpgsql volatile as $$
declare
  allowed record;
  room integer;
  claimed record;
  stall double precision;
begin
  allowed := runner.allowance(lane_task, null, limits, now());
  room := least(slots, allowed.slots, allowed.starts);
  if limits -> 'concurrency' -> 'perKey' = 'true' or limits -> 'rateLimit' -> 'perKey' = 'true' then
    claimed := runner.claim_by_key(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, room, limits, task_max_attempts
    );
  else
    claimed := runner.claim_in_order(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, room, task_max_attempts
    );
  end if;
  if allowed.starts is not null then
    perform runner.count_starts(lane_task, null, limits, clock_timestamp(), claimed.taken);
  end if;

  -- At most a second, in case a notice is missed or the limit is changed.
  if claimed.taken = allowed.starts then
    stall := least(extract(epoch from allowed.next_start_at - clock_timestamp()) * 1000, 1000);
  elsif claimed.taken = allowed.slots then
    stall := 1000;
    update runner.limit_locks set stalled = true where task = lane_task and not stalled;
  elsif claimed.taken > 0 and claimed.lines = '' then
    -- Someone else has those jobs locked.
    stall := 10;
  end if;
  return '[false,' || claimed.head || coalesce(',' || stall, '') || ']' || claimed.lines;
end
$$;
