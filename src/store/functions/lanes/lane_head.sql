-- The notice that a lane has jobs from the position (run_at, id) on: the arguments in their order, then the
-- milliseconds until that position is due. Workers of other releases read it too, so its format can change only with a
-- breaking migration.
create or replace function runner.lane_head(
  task text, queue text, priority smallint, run_at timestamptz, id bigint
) returns text
language sql volatile as $$
  select json_build_array(task, queue, priority, runner.to_micros(run_at), id, runner.ms_until(run_at))::text
$$;
