-- The head of every lane that has a waiting job and is not paused. It hops from lane to lane, so the size of a backlog
-- does not count.
create function runner.survey() returns setof text
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  head record;
  last_lane bigint := -9223372036854775808;
  paused constant text[] := array(select name from runner.paused_queues);
begin
  loop
    select runner.lane_of(task, queue, priority) as lane, task, queue, priority, run_at, id into head
    from runner.jobs
    where runner.is_queued(jobs) and runner.lane_of(task, queue, priority) > last_lane
    order by lane, run_at, id
    limit 1;
    exit when not found;
    last_lane := head.lane;
    continue when head.queue = any (paused);
    return next runner.lane_head(head.task, head.queue, head.priority, head.run_at, head.id);
  end loop;
end
$$;
