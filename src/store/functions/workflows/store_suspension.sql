-- Stores a workflow's new calls, with a job for each step, and makes it wait. `suspension` is a follow-up as for
-- add_child_jobs, with `seen`, `outstanding`, and `calls`: [{index, signature, pick or sleep, signal}]. `payloads` has a line
-- for each call. Returns the notices sent.
create or replace function runner.store_suspension(suspension jsonb, payloads text) returns text[]
language plpgsql volatile as $$
declare
  workflow constant record := runner.lock_claimed_job(suspension);
  heads text[] := '{}';
  steps record;
  added record;
begin
  if workflow.id is null then
    return heads;
  end if;
  -- Its steps have been cancelled already, and new ones would escape that.
  if exists (select from runner.cancellations where job_id = workflow.id and token = workflow.token) then
    update runner.unfinished_jobs set status = 'waiting', holds_slot = false where id = workflow.id;
    return heads;
  end if;
  insert into runner.workflows (job_id, seen, outstanding)
  values (workflow.id, (suspension -> 'seen')::integer, (suspension -> 'outstanding')::integer)
  on conflict (job_id) do update set seen = excluded.seen, outstanding = excluded.outstanding;
  if workflow.round > 1 then
    heads := runner.reuse_earlier_calls(workflow.id, workflow.round, suspension);
  end if;

  with asked as (
    select * from rows from (
      jsonb_to_recordset(suspension -> 'calls')
        as (index integer, signature text, pick integer, sleep double precision, signal text),
      unnest(string_to_array(payloads, E'\n'))
    ) as asked (index, signature, pick, sleep, signal, payload)
    where (
      select true from runner.calls as call
      where (call.workflow_id, call.round, call.index) = (workflow.id, workflow.round, asked.index)
    ) is null
  ), sleeps as (
    insert into runner.calls (workflow_id, round, index, signature, wake_at, signal)
    select workflow.id, workflow.round, index, signature, runner.now() + runner.ms(sleep), signal
    from asked where pick is null
  )
  select array_agg(index) as indexes, array_agg(signature) as signatures, array_agg(pick) as picks,
    string_agg(payload, E'\n') as payloads
  into steps from asked where pick is not null;

  if steps.indexes is not null then
    select * into added
    from runner.add_child_jobs(suspension, steps.picks, steps.payloads, workflow.ttl, workflow.error_ttl);
    heads := heads || added.heads;
    insert into runner.calls (workflow_id, round, index, signature, job_id)
    select workflow.id, workflow.round, step.*
    from unnest(steps.indexes, steps.signatures, string_to_array(added.new_ids, ',')::bigint[]) as step;
  end if;

  update runner.unfinished_jobs set status = 'waiting', holds_slot = false, run_at = null where id = workflow.id;
  return heads || runner.schedule_workflow(workflow.id);
end
$$;
