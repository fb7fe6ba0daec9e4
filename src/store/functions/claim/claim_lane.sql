-- Claims from one lane. `request` is {task, queue, priorities, fromRunAts, fromIds, slots, prefetch, maxAttempts,
-- limits}. The three lists are array literals. Their first elements are for this lane, whose search starts at that
-- position, past the dead index entries of the jobs claimed before. Any others are for lanes of the same task and queue
-- with later priorities, to which the claim goes on. So a priority for each job still gives full batches.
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
  slots integer := (request -> 'slots')::integer;
  lane integer := 1;
  limited record;
  unlimited record;
  head record;
begin
  if lane_queue = any (paused_queues) then
    heads := '[null]';
  elsif request ? 'limits' then
    loop
      limited := runner.claim_within_limits(
        worker, lane_task, lane_queue, priorities[lane], runner.from_micros(from_micros[lane]), from_ids[lane], slots,
        request -> 'limits', (request -> 'maxAttempts')::integer
      );
      head := runner.first_in_lane(lane_task, lane_queue, priorities[lane], limited.next_run_at, limited.next_id);
      jobs := concat(jobs, limited.lines);
      heads := concat_ws(',', heads, head.as_json);
      stall := limited.stall;
      slots := slots - limited.taken;
      exit when slots = 0 or stall is not null or head.is_due or lane = cardinality(priorities);
      lane := lane + 1;
    end loop;
    heads := '[' || heads || ']';
  else
    unlimited := runner.claim_unlimited(
      worker, lane_task, lane_queue, priorities, from_micros, from_ids, slots, (request -> 'prefetch')::integer,
      (request -> 'maxAttempts')::integer
    );
    jobs := unlimited.lines;
    blocked := unlimited.blocked;
    -- The lanes before the last have given all their due jobs.
    while lane < unlimited.last_lane loop
      heads := concat(heads, (runner.first_in_lane(lane_task, lane_queue, priorities[lane], runner.past_due(), 0)).as_json, ',');
      lane := lane + 1;
    end loop;
    head := runner.first_in_lane(lane_task, lane_queue, priorities[lane], unlimited.next_run_at, unlimited.next_id);
    heads := concat('[', heads, head.as_json, ']');
  end if;
end
$$;
