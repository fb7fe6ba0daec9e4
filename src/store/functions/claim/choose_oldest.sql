-- Locks the first `room` jobs of a lane that may start, or as many of them as fit in max_claim_bytes. The lane goes on
-- from (next_run_at, next_id).
create or replace function runner.choose_oldest(
  lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint, room integer,
  out locked tid[], out next_run_at timestamptz, out next_id bigint
)
language plpgsql volatile as $$
declare
  has_debounced boolean;
  found_jobs integer;
begin
  select array_agg(ctid) filter (where before < runner.max_claim_bytes()), bool_or(debounced), count(*)
  into locked, has_debounced, found_jobs
  from (
    select *, sum(length) over (rows unbounded preceding) - length as before from (
      select ctid, coalesce(payload_size, octet_length(tiny_payload)) as length, options ? 'debounce' as debounced
      from runner.unfinished_jobs
      where runner.is_in_lane(unfinished_jobs, lane_task, lane_queue, lane_priority)
        and run_at <= runner.now() and (run_at, id) >= (from_run_at, from_id)
      order by run_at, id limit room
      for update skip locked
    ) as earliest
  ) as sized;

  if found_jobs = 0 and room > 0 then
    next_run_at := runner.past_due();
    next_id := 0;
  else
    next_run_at := from_run_at;
    next_id := from_id;
  end if;
  if has_debounced then
    locked := runner.admit_debounced(locked);
  end if;
end
$$;
