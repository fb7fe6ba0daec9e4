-- The first job of every lane that is not paused. It skips through the index from one lane to the next, so its cost
-- does not depend on how many jobs wait.
create or replace function runner.find_lanes()
returns table (task text, queue text, priority smallint, run_at_micros bigint, id bigint, due_in double precision)
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  head record;
  last_lane bigint := -9223372036854775808;
  last_priority smallint := 0;
  paused constant text[] := array(select name from runner.paused_queues);
begin
  loop
    select runner.lane_of(job.task, job.queue) as lane, job.task, job.queue, job.priority, job.run_at, job.id
    into head from runner.unfinished_jobs as job
    where runner.is_queued(job) and (runner.lane_of(job.task, job.queue), job.priority) > (last_lane, last_priority)
    order by lane, job.priority, job.run_at, job.id
    limit 1;
    exit when not found;
    last_lane := head.lane;
    last_priority := head.priority;
    continue when head.queue = any (paused);
    task := head.task;
    queue := head.queue;
    priority := head.priority;
    run_at_micros := runner.to_micros(head.run_at);
    id := head.id;
    due_in := runner.ms_until(head.run_at);
    return next;
  end loop;
end
$$;
