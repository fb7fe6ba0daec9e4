-- After a manual retry, a call takes over one with the same signature from an earlier round, whatever its index: the
-- code may take another path once a step succeeds. What had completed stays so, and a dead step's job is reopened.
-- `suspension` is as for store_suspension. Returns the notices sent.
create or replace function runner.reuse_earlier_calls(
  workflow bigint, this_round integer, suspension jsonb
) returns text[]
language plpgsql volatile
set enable_hashjoin = on
as $$
declare
  -- Taken out once: doing so for each call would copy every envelope each time.
  envelopes constant jsonb := suspension -> 'envelopes';
  finished_calls tid[];
  dead_jobs bigint[];
begin
  -- Locked first, so that no job is pruned or purged between being chosen and being reopened.
  perform from runner.finished_jobs where id = any (array(
    select job_id from runner.calls
    where workflow_id = workflow and round < this_round and status is distinct from 'completed'
  )) order by id for update;

  with earlier as (
    select call.ctid as at, call.signature, call.place, call.status = 'completed' as kept, job.status as job_status,
      row_number() over (partition by call.signature order by call.round desc, call.index) as rank
    from runner.calls as call
    left join lateral (select id, status from runner.jobs where id = call.job_id limit 1) as job on true
    -- A step that did not complete, and whose job has expired, is enqueued anew. A wait with no value starts anew.
    where call.workflow_id = workflow and call.round < this_round
      and (call.status = 'completed' or call.job_id is null and call.signal is null or job.id is not null)
  ), asked as (
    select index, signature, pick, row_number() over (partition by signature order by index) as rank
    from jsonb_to_recordset(suspension -> 'calls') as asked (index integer, signature text, pick integer)
  ), adopted as (
    update runner.calls as call
    set round = this_round, index = asked.index, place = null,
      status = case when kept then call.status end, outcome = case when kept then call.outcome end
    from earlier join asked using (signature, rank)
    where call.ctid = earlier.at
    returning call.ctid, call.job_id, earlier.place as old_place, coalesce(kept, false) as kept, job_status,
      envelopes -> (asked.pick - 1) as envelope
  ), updated as (
    -- The code may have been given other options since.
    update runner.finished_jobs as job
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
  return array(select head from runner.retry_jobs(dead_jobs, '{failed, crashed, cancelled}', runner.now()));
end
$$;
