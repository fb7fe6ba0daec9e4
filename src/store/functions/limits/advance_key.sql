-- Makes sure that a key's first due job is in its lane and not parked, to be claimed from `not_before`. Returns its
-- position there (`place` is its run_at), or nulls if the key has no due job.
create or replace function runner.advance_key(
  lane_task text, lane_queue text, lane_priority smallint, of_key text, not_before timestamptz,
  out place timestamptz, out job_id bigint
)
language plpgsql volatile as $$
declare
  moment constant timestamptz := runner.clock_timestamp();
  due timestamptz;
  is_debounced boolean;
begin
  -- A job that is locked is a debounced one that a producer is moving. It keeps a time in its lane.
  select id, run_at, coalesce(parked_at, run_at), options ? 'debounce' into job_id, place, due, is_debounced
  from runner.unfinished_jobs
  where options ? 'key' and task = lane_task and not holds_slot
    and runner.key_of(options) = of_key collate "C" and queue = lane_queue and priority = lane_priority
    and coalesce(parked_at, run_at) <= moment
  order by coalesce(parked_at, run_at), id limit 1
  for update skip locked;

  if found and place is distinct from greatest(due, not_before) then
    place := greatest(due, not_before);
    update runner.unfinished_jobs set run_at = place, parked_at = nullif(due, place) where id = job_id;
  end if;

  -- An add may yet move this one far off, and the key's parked jobs would wait for it. So the first of those that is
  -- not debounced gets a time in the lane too.
  if is_debounced then
    update runner.unfinished_jobs set run_at = runner.recheck_at(parked_at)
    where run_at is null and id = (
      select id from (
        select id, options from runner.unfinished_jobs
        where options ? 'key' and task = lane_task and not holds_slot
          and runner.key_of(options) = of_key collate "C" and queue = lane_queue and priority = lane_priority
          and coalesce(parked_at, run_at) <= moment
        order by coalesce(parked_at, run_at), id limit 100
      ) as following where not options ? 'debounce' limit 1
    );
  end if;
end
$$;
