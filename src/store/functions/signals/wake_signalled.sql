-- Makes due those of these workflows that wait for one of their new signals. catch_up delivers it when they resume.
-- `busy` counts those that someone else has locked, whose signals stay new. `notices` is those sent.
-- The lock on its job keeps a workflow from suspending meanwhile, so either this sees its waits, or store_suspension
-- sees its signals.
create or replace function runner.wake_signalled(ids bigint[], out busy integer, out notices text[])
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set jit = off
as $$
declare
  workflow bigint;
  job record;
begin
  busy := 0;
  notices := '{}';
  foreach workflow in array ids loop
    select task, queue, priority, run_at, status into job from runner.unfinished_jobs where id = workflow
    for no key update skip locked;
    if found then
      -- Whoever is delivering a signal may be waiting for the job's lock.
      update runner.signals set is_new = false where ctid = any (array(
        select ctid from runner.signals where workflow_id = workflow and is_new for no key update skip locked
      ));
      notices := notices || runner.schedule_workflow(workflow);
      -- A claim may have skipped it while it was locked.
      if job.status <> 'running' and job.run_at <= runner.clock_timestamp() then
        notices := notices || runner.wake_lane(job.task, job.queue, job.priority, job.run_at, workflow);
      end if;
    else
      -- One that a producer's transaction holds has never been claimed, so it has no wait to be woken from.
      select is_finished or token = 0 as cannot_be_waiting into job from runner.jobs where id = workflow;
      if not found then
        delete from runner.signals where workflow_id = workflow;
      elsif job.cannot_be_waiting then
        update runner.signals set is_new = false where workflow_id = workflow and is_new;
      else
        busy := busy + 1;
      end if;
    end if;
  end loop;
end
$$;
