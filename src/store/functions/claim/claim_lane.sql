-- Claims from one lane. `request` is {task, queue, priorities, fromRunAts, fromIds, slots, prefetch, maxAttempts,
-- limits}. The three lists are array literals. Their first elements are for this lane, whose search starts at that
-- position, past the dead index entries of the jobs claimed before. Any others are for lanes of the same task and queue
-- with later priorities, to which a claim without limits goes on. So a priority for each job still gives full batches.
-- `jobs` is as start_jobs gives them, `blocked` as for claim_unlimited, and `stall` as for claim_within_limits. `heads`
-- is a JSON array with an element for each lane that was read: [runAt, id, dueIn] of its next job, or null for none.
create or replace function runner.claim_lane(
  worker integer, request jsonb, paused_queues text[],
  out jobs text, out blocked boolean, out stall double precision, out heads text
)
language plpgsql volatile as $$
declare
  lane_task constant text := request ->> 'task';
  lane_queue constant text := request ->> 'queue';
  priorities constant smallint[] := (request ->> 'priorities')::smallint[];
  from_micros constant bigint[] := (request ->> 'fromRunAts')::bigint[];
  from_ids constant bigint[] := (request ->> 'fromIds')::bigint[];
  slots constant integer := (request -> 'slots')::integer;
  task_max_attempts constant integer := (request -> 'maxAttempts')::integer;
  last_lane integer := 1;
  next_run_at timestamptz;
  next_id bigint;
  from_run_at timestamptz;
  from_id bigint;
  limited record;
  unlimited record;
  found_heads text[];
  head text;
begin
  if lane_queue = any (paused_queues) then
    heads := '[null]';
    return;
  elsif request ? 'limits' then
    limited := runner.claim_within_limits(
      worker, lane_task, lane_queue, priorities[1], runner.from_micros(from_micros[1]), from_ids[1], slots,
      request -> 'limits', task_max_attempts
    );
    jobs := limited.lines;
    stall := limited.stall;
    next_run_at := limited.next_run_at;
    next_id := limited.next_id;
  else
    unlimited := runner.claim_unlimited(
      worker, lane_task, lane_queue, priorities, from_micros, from_ids, slots, (request -> 'prefetch')::integer,
      task_max_attempts
    );
    jobs := unlimited.lines;
    blocked := unlimited.blocked;
    last_lane := unlimited.last_lane;
    next_run_at := unlimited.next_run_at;
    next_id := unlimited.next_id;
  end if;

  for lane in 1 .. last_lane loop
    -- The lanes before the last have given all their due jobs.
    from_run_at := case when lane < last_lane then runner.past_due() else next_run_at end;
    from_id := case when lane < last_lane then 0 else next_id end;
    select concat('[', runner.to_micros(run_at), ',', id, ',', runner.ms_until(run_at), ']') into head
    from runner.unfinished_jobs as job
    where runner.is_in_lane(job, lane_task, lane_queue, priorities[lane]) and (run_at, id) >= (from_run_at, from_id)
    order by run_at, id
    limit 1;
    found_heads[lane] := head;
  end loop;
  heads := '[' || array_to_string(found_heads, ',', 'null') || ']';
end
$$;
