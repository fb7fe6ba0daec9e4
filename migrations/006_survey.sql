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
  paused constant text[] := array(select name from runner.paused_queues);
begin
  select '' as task, '' as queue, 0::smallint as priority, now() as run_at, 0::bigint as id into head;
  loop
    select task, queue, priority, run_at, id into head
    from runner.jobs
    where status in ('pending', 'retrying', 'waiting') and run_at is not null
      and (task, queue, priority) > (head.task, head.queue, head.priority)
    order by task, queue, priority, run_at, id
    limit 1;
    exit when not found;
    continue when head.queue = any (paused);
    return next runner.lane_head(head.task, head.queue, head.priority, head.run_at, head.id);
  end loop;
end
$$;
