-- Unparks every job of a task whose limits have changed. Later claims park again those that must still wait. Returns
-- the notices sent.
create or replace function runner.unpark_task(of_task text) returns text[]
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
declare
  heads text[];
begin
  perform runner.lock_limits(null, array[of_task]);
  -- Jobs may have started under no limit, and those are not on the list.
  update runner.limit_states set holders = null where ctid = (select runner.limit_state(of_task));
  with unparked as (
    update runner.unfinished_jobs set run_at = parked_at, parked_at = null
    where ctid = any (array(
      select ctid from runner.unfinished_jobs where options ? 'key' and task = of_task and parked_at is not null
      for update skip locked
    ))
    returning queue, priority, run_at, id
  )
  select array_agg(head) into heads from (
    select runner.wake_lane(of_task, queue, priority, min(run_at), min(id)) from unparked group by queue, priority
  ) as woken (head);
  return heads;
end
$$;
