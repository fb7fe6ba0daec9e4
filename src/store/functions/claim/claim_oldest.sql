-- Claims the first `room` jobs of a lane, or as many of them as fit in max_claim_bytes. It returns what claim_per_key
-- does.
create or replace function runner.claim_oldest(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  room integer, task_max_attempts integer,
  out chosen bigint[], out lines text, out next_run_at timestamptz, out next_id bigint
)
language plpgsql volatile as $$
begin
  chosen := array(
    select id from (
      select id, sum(length) over (rows unbounded preceding) - length as before from (
        select id, coalesce(payload_size, octet_length(tiny_payload)) as length from runner.unfinished_jobs
        where runner.is_in_lane(unfinished_jobs, lane_task, lane_queue, lane_priority)
          and run_at <= runner.now() and (run_at, id) >= (from_run_at, from_id)
        order by run_at, id limit room
      ) as earliest
    ) as sized where before < runner.max_claim_bytes()
  );
  lines := runner.start_limited(worker, chosen, task_max_attempts);
  next_run_at := from_run_at;
  next_id := from_id;
end
$$;
