-- Whatever puts jobs in a lane calls this, once for each lane, with a position at or before the first of those jobs.
-- Returns the notice that it sends.
create or replace function runner.wake_lane(
  task text, queue text, priority smallint, run_at timestamptz, id bigint
) returns text
language plpgsql volatile as $$
begin
  return runner.announce(runner.lane_head(task, queue, priority, run_at, id));
end
$$;
