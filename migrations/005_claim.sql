-- A reply carries up to this many bytes of payloads, or one larger one.
create function runner.claim_bytes() returns integer
language sql immutable as $$
  select 8 * 1024 * 1024
$$;

-- Returns a line for each job, after a newline: id, token, attempt, the milliseconds for which it has been due, options
-- and payload, split by tabs.
create function runner.start_jobs(worker integer, locked tid[], task_max_attempts integer) returns text
language plpgsql volatile as $$
declare
  lines text;
begin
  with running as (
    update runner.jobs
    set status = 'running', worker_id = worker, token = token + 1,
      -- A workflow that resumes is still in the same attempt.
      attempt = case when status = 'waiting' then attempt else attempt + 1 end,
      started_at = case when status = 'waiting' then started_at else now() end,
      max_attempts = coalesce((options -> 'maxAttempts')::integer, task_max_attempts)
    where ctid = any (locked)
    returning id, token, attempt, options, payload, run_at, created_at
  )
  select string_agg(
    concat(
      E'\n', id, E'\t', token, E'\t', attempt, E'\t', (date_part('epoch', now() - greatest(run_at, created_at)) * 1000)::bigint,
      E'\t', options, E'\t', replace(payload, E'\n', ' ')
    ),
    '' order by run_at, id
  )
  into lines from running;
  return coalesce(lines, '');
end
$$;

-- The lane's head at or after a place, or the JSON null.
create function runner.head_from(
  lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint
) returns text
language plpgsql volatile as $$
declare
  head text;
begin
  select runner.lane_head(task, queue, priority, run_at, id) into head
  from runner.jobs
  where runner.is_in_lane(jobs, lane_task, lane_queue, lane_priority) and (run_at, id) >= (from_run_at, from_id)
  order by run_at, id
  limit 1;
  return coalesce(head, 'null');
end
$$;

-- Claims from one lane: up to `slots` jobs for idle children, then up to `ahead` more for as long as they may wait
-- in the worker. The search starts at the place given, past the dead index entries of the jobs claimed before.
--
-- Returns lines of text. The first is [blocked, head]: whether it stopped at a job that needs a slot, and the lane's
-- new head or null. The jobs follow, as start_jobs gives them.
create function runner.claim_jobs(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  slots integer, ahead integer, task_max_attempts integer
) returns text
language plpgsql volatile as $$
declare
  locked tid[];
  ids bigint[];
  run_ats timestamptz[];
  may_wait boolean[];
  sizes integer[];
  bytes bigint;
  taken integer;
  blocked boolean;
  reply text;
begin
  -- A worker's death spends an attempt of each job that it holds, so one claimed ahead must have another to spare.
  -- Only first attempts qualify, so that a job which kills workers soon runs without company.
  select array_agg(ctid), array_agg(id), array_agg(run_at), array_agg(spare and size <= 16384), array_agg(size), sum(size)
  into locked, ids, run_ats, may_wait, sizes, bytes
  from (
    select ctid, id, run_at, octet_length(payload) as size,
      attempt = 0 and coalesce((options -> 'maxAttempts')::integer, task_max_attempts) > 1 as spare
    from runner.jobs
    where runner.is_in_lane(jobs, lane_task, lane_queue, lane_priority)
      and run_at <= now() and (run_at, id) >= (from_run_at, from_id)
    order by run_at, id
    limit slots + ahead
    for update skip locked
  ) as due;

  taken := coalesce(array_position(may_wait, false, slots + 1) - 1, cardinality(locked), 0);
  if bytes > runner.claim_bytes() then
    select greatest(count(*), least(taken, 1)) into taken
    from (select sum(size) over (rows unbounded preceding) as so_far from unnest(sizes[:taken]) as size) as running
    where so_far <= runner.claim_bytes();
  end if;
  blocked := taken < coalesce(cardinality(locked), 0);
  if blocked then
    from_run_at := run_ats[taken + 1];
    from_id := ids[taken + 1];
  elsif taken = slots + ahead then
    from_run_at := run_ats[taken];
    from_id := ids[taken] + 1;
  else
    -- Any due job that is left is locked by someone else. Naming it as the head would make the worker spin.
    from_run_at := now() + interval '1 microsecond';
    from_id := 0;
  end if;

  reply := runner.start_jobs(worker, locked[:taken], task_max_attempts);
  return '[' || blocked || ',' || runner.head_from(lane_task, lane_queue, lane_priority, from_run_at, from_id) || ']' || reply;
end
$$;
