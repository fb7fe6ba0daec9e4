-- Claims up to `room` jobs of a task whose limit is per key, taking the keys in the order of their first jobs.
-- `lines` and `ids` are as start_jobs gives them. The lane goes on from (next_run_at, next_id).
-- Jobs of a key at its limit are parked: they leave their lane, so that no later claim has to read past them. Each key
-- with parked jobs keeps one job running or in the lane, and when that one goes, free_keys puts the next back.
create or replace function runner.claim_per_key(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  room integer, limits jsonb, task_max_attempts integer,
  out lines text, out ids bigint[], out next_run_at timestamptz, out next_id bigint
)
language plpgsql volatile as $$
declare
  most_keys constant integer := room + 200;
  -- Jobs beyond this many stay in the lane, and are parked after the next poll.
  most_parked constant integer := 5000;
  oldest record;
  allowed record;
  advanced record;
  started record;
  wanted integer;
  chosen tid[] := '{}';
  locked tid[];
  has_debounced boolean;
  size bigint;
  bytes bigint := 0;
  seen text[] := '{}';
  at_limit text[] := '{}';
  -- The keys that no running job will advance, and when each may start another.
  waking text[] := '{}';
  waking_at timestamptz[] := '{}';
  exhausted boolean := false;
begin
  next_run_at := from_run_at;
  next_id := from_id;
  while cardinality(chosen) < room and cardinality(seen) < most_keys and bytes < runner.max_claim_bytes() loop
    select run_at, id, runner.key_of(options) as key into oldest from runner.unfinished_jobs
    where runner.is_in_lane(unfinished_jobs, lane_task, lane_queue, lane_priority)
      and run_at <= runner.now() and (run_at, id) >= (next_run_at, next_id)
      and coalesce(runner.key_of(options), '') <> all (seen)
    order by run_at, id limit 1;
    exhausted := not found;
    exit when exhausted;
    next_run_at := oldest.run_at;
    next_id := oldest.id;

    -- Jobs with no key share one.
    if oldest.key is null then
      oldest.key := '';
      update runner.unfinished_jobs set options = coalesce(options, '{}') || '{"key": ""}' where ctid = any (array(
        select ctid from (
          select ctid, options from runner.unfinished_jobs
          where runner.is_in_lane(unfinished_jobs, lane_task, lane_queue, lane_priority)
            and run_at <= runner.now() and (run_at, id) >= (next_run_at, next_id)
          order by run_at, id limit room for update skip locked
        ) as following where runner.key_of(options) is null
      ));
    end if;
    seen := seen || oldest.key;

    allowed := runner.allowance(lane_task, oldest.key, limits, runner.now(), holders => null);
    wanted := least(allowed.slots, allowed.starts, room - cardinality(chosen));
    locked := '{}';
    if wanted > 0 then
      -- The key may have earlier jobs than the one found: parked, or before this worker's position in the lane.
      select coalesce(array_agg(ctid), '{}'), coalesce(sum(length), 0), bool_or(debounced)
      into locked, size, has_debounced
      from (
        select *, sum(length) over (rows unbounded preceding) - length as before from (
          select ctid, coalesce(payload_size, octet_length(tiny_payload)) as length, options ? 'debounce' as debounced
          from runner.unfinished_jobs
          where options ? 'key' and task = lane_task and not holds_slot
            and runner.key_of(options) = oldest.key collate "C" and queue = lane_queue and priority = lane_priority
            and coalesce(parked_at, run_at) <= runner.now()
          order by coalesce(parked_at, run_at), id limit wanted
          for update skip locked
        ) as earliest
      ) as sized where bytes + before < runner.max_claim_bytes();
      if has_debounced then
        locked := runner.admit_debounced(locked);
      end if;
      chosen := chosen || locked;
      bytes := bytes + size;
      if allowed.starts is not null then
        perform runner.count_starts(lane_task, oldest.key, limits, runner.clock_timestamp(), cardinality(locked));
      end if;
    end if;

    if cardinality(locked) = least(allowed.slots, allowed.starts) then
      at_limit := at_limit || oldest.key;
    end if;
    if allowed.slots is distinct from cardinality(locked) then
      waking := waking || oldest.key;
      waking_at := waking_at || case when allowed.starts = cardinality(locked) then allowed.next_start_at end;
    end if;
  end loop;

  started := runner.start_jobs(worker, chosen, task_max_attempts, limited => true);
  lines := started.lines;
  ids := started.ids;
  if exhausted then
    next_run_at := runner.past_due();
    next_id := 0;
  end if;

  if at_limit <> '{}' then
    update runner.unfinished_jobs
    set parked_at = coalesce(parked_at, run_at),
      run_at = case when options ? 'debounce' then runner.recheck_at(coalesce(parked_at, run_at)) end,
      options = '{"key": ""}' || coalesce(options, '{}')
    where ctid = any (array(
      select ctid from runner.unfinished_jobs
      where runner.is_in_lane(unfinished_jobs, lane_task, lane_queue, lane_priority)
        and run_at <= next_run_at
        and (run_at, id) >= (from_run_at, from_id) and (run_at, id) <= (next_run_at, next_id)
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
    if (advanced.place, advanced.job_id) < (next_run_at, next_id) then
      next_run_at := advanced.place;
      next_id := advanced.job_id;
    end if;
  end if;
end
$$;
