-- A lane's first job at or after a position. `as_json` is [runAt, id, dueIn], or null as JSON if there is none.
create or replace function runner.first_in_lane(
  lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  out as_json text, out is_due boolean
)
language plpgsql volatile as $$
begin
  select concat('[', runner.to_micros(run_at), ',', id, ',', runner.ms_until(run_at), ']'), run_at <= runner.now()
  into as_json, is_due
  from runner.unfinished_jobs as job
  where runner.is_in_lane(job, lane_task, lane_queue, lane_priority) and (run_at, id) >= (from_run_at, from_id)
  order by run_at, id
  limit 1;
  as_json := coalesce(as_json, 'null');
end
$$;
