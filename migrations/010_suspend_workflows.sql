-- After a manual retry, a call takes over one with the same signature from an earlier round, whatever its index: the
-- code may take another path once a step succeeds. What had completed stays so, and a dead step's job is reopened.
-- `sequel` is as for suspend_workflow. Returns the lanes that it has woken.
create function runner.adopt_calls(workflow bigint, this_round integer, sequel jsonb) returns text[]
language plpgsql volatile
set enable_hashjoin = on
as $$
declare
  finished_calls tid[];
  dead_jobs bigint[];
begin
  -- Locked first, so that no job is pruned or purged between being chosen and being reopened.
  perform from runner.jobs where finished_at is not null and id = any (array(
    select job_id from runner.calls
    where workflow_id = workflow and round < this_round and status is distinct from 'completed'
  )) order by id for update;

  with earlier as (
    select call.ctid as at, call.signature, call.place, call.status = 'completed' as kept, job.status as job_status,
      row_number() over (partition by call.signature order by call.round desc, call.index) as rank
    from runner.calls as call left join runner.jobs as job on job.id = call.job_id
    -- A step that did not complete, and whose job has expired, is enqueued anew.
    where call.workflow_id = workflow and call.round < this_round
      and (call.status = 'completed' or call.job_id is null or job.id is not null)
  ), asked as (
    select index, signature, pick, row_number() over (partition by signature order by index) as rank
    from jsonb_to_recordset(sequel -> 'calls') as asked (index integer, signature text, pick integer)
  ), adopted as (
    update runner.calls as call
    set round = this_round, index = asked.index, place = null,
      status = case when kept then call.status end, outcome = case when kept then call.outcome end
    from earlier join asked using (signature, rank)
    where call.ctid = earlier.at
    returning call.ctid, call.job_id, earlier.place as old_place, coalesce(kept, false) as kept, job_status,
      sequel -> 'envelopes' -> (asked.pick - 1) as envelope
  ), mended as (
    -- The code may have been given other options since.
    update runner.jobs as job
    set options = envelope -> 'options', queue = coalesce(envelope ->> 'queue', 'default'),
      priority = coalesce((envelope -> 'priority')::smallint, 0)
    from adopted
    where job.id between adopted.job_id and adopted.job_id and not kept and job_status in ('failed', 'crashed', 'cancelled')
  )
  select array_agg(ctid order by old_place) filter (where kept or job_status = 'completed'),
    array_agg(job_id) filter (where not kept and job_status <> 'completed')
  into finished_calls, dead_jobs
  from adopted;

  perform runner.place_calls(workflow, coalesce(finished_calls, '{}'));
  return array(select head from runner.retry_jobs(dead_jobs, '{failed, crashed, cancelled}', now()));
end
$$;

-- Stores a workflow's new calls, with a job for each step, and makes it wait. `sequel` is as for add_children, with
-- `seen`, `outstanding`, and `calls`: [{index, signature, pick or sleep}]. `payloads` has a line for each call.
-- Returns the lanes that it has woken.
create function runner.suspend_workflow(sequel jsonb, payloads text) returns text[]
language plpgsql volatile as $$
declare
  workflow constant runner.jobs := runner.fenced(sequel);
  heads text[] := '{}';
  steps record;
  added record;
begin
  if workflow.id is null then
    return heads;
  end if;
  -- Its steps have been cancelled already, and new ones would escape that.
  if exists (select from runner.cancellations where job_id = workflow.id and token = workflow.token) then
    update runner.jobs set status = 'waiting' where id = workflow.id;
    return heads;
  end if;
  insert into runner.workflows (job_id, seen, outstanding)
  values (workflow.id, (sequel -> 'seen')::integer, (sequel -> 'outstanding')::integer)
  on conflict (job_id) do update set seen = excluded.seen, outstanding = excluded.outstanding;
  if workflow.round > 1 then
    heads := runner.adopt_calls(workflow.id, workflow.round, sequel);
  end if;

  with asked as (
    select * from rows from (
      jsonb_to_recordset(sequel -> 'calls') as (index integer, signature text, pick integer, sleep double precision),
      unnest(string_to_array(payloads, E'\n'))
    ) as asked (index, signature, pick, sleep, payload)
    where (
      select true from runner.calls as call
      where (call.workflow_id, call.round, call.index) = (workflow.id, workflow.round, asked.index)
    ) is null
  ), sleeps as (
    insert into runner.calls (workflow_id, round, index, signature, wake_at)
    select workflow.id, workflow.round, index, signature, now() + runner.ms(sleep) from asked where pick is null
  )
  select array_agg(index) as indexes, array_agg(signature) as signatures, array_agg(pick) as picks,
    string_agg(payload, E'\n') as payloads
  into steps from asked where pick is not null;

  if steps.indexes is not null then
    select * into added from runner.add_children(workflow, sequel, steps.picks, steps.payloads);
    heads := heads || added.heads;
    insert into runner.calls (workflow_id, round, index, signature, job_id)
    select workflow.id, workflow.round, step.*
    from unnest(steps.indexes, steps.signatures, string_to_array(added.new_ids, ',')::bigint[]) as step;
  end if;

  update runner.jobs set status = 'waiting', run_at = null where id = workflow.id;
  return heads || runner.schedule_workflow(workflow.id);
end
$$;
