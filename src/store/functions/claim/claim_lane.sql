-- Claims from one lane. `request` is {task, queue, priority, fromRunAt, fromId, slots, prefetch, maxAttempts, limits}.
-- The search starts at the position (fromRunAt, fromId), past the dead index entries of the jobs claimed before.
-- `jobs` is as start_jobs gives them, `blocked` as for claim_unlimited, and `stall` as for claim_within_limits. The
-- head is the position of the lane's next job, or null if it has none.
create or replace function runner.claim_lane(
  worker integer, request jsonb, paused_queues text[],
  out jobs text, out blocked boolean, out stall double precision, out head_run_at timestamptz, out head_id bigint
)
language plpgsql volatile as $$
declare
  lane_task constant text := request ->> 'task';
  lane_queue constant text := request ->> 'queue';
  lane_priority constant smallint := (request -> 'priority')::smallint;
  from_run_at timestamptz := runner.from_micros((request -> 'fromRunAt')::bigint);
  from_id bigint := (request -> 'fromId')::bigint;
  slots constant integer := (request -> 'slots')::integer;
  task_max_attempts constant integer := (request -> 'maxAttempts')::integer;
  limited record;
  unlimited record;
begin
  if lane_queue = any (paused_queues) then
    return;
  elsif request ? 'limits' then
    limited := runner.claim_within_limits(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, slots, request -> 'limits', task_max_attempts
    );
    jobs := limited.lines;
    stall := limited.stall;
    from_run_at := limited.next_run_at;
    from_id := limited.next_id;
  else
    unlimited := runner.claim_unlimited(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, slots, (request -> 'prefetch')::integer,
      task_max_attempts
    );
    jobs := unlimited.lines;
    blocked := unlimited.blocked;
    from_run_at := unlimited.next_run_at;
    from_id := unlimited.next_id;
  end if;

  select run_at, id into head_run_at, head_id from runner.unfinished_jobs as job
  where runner.is_in_lane(job, lane_task, lane_queue, lane_priority) and (run_at, id) >= (from_run_at, from_id)
  order by run_at, id
  limit 1;
end
$$;
