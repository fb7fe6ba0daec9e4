-- Records that these calls have finished: each gets its outcome and the next `place` in its workflow's order of
-- finishing.
-- Places are given under the lock on the workflow's row. So what a replay has read of that order never changes, and
-- never has a gap that is filled later.
create or replace function runner.place_calls(workflow bigint, finished_calls tid[]) returns void
language plpgsql volatile as $$
declare
  last integer;
begin
  update runner.workflows set finished = finished + cardinality(finished_calls) where job_id = workflow
  returning finished - cardinality(finished_calls) into last;

  update runner.calls as call
  set place = last + done.rank, (status, outcome) = (
    select coalesce(call.status, job.status, case when call.signal is null then 'completed' else 'failed' end::runner.status),
      coalesce(call.outcome, job.result, (
      select error from runner.failures where job_id = job.id order by token desc limit 1
    ), 'null')
    from (select) as one left join (select * from runner.finished_jobs where id = call.job_id limit 1) as job on true
  )
  from unnest(finished_calls) with ordinality as done (ctid_of, rank)
  where call.ctid = done.ctid_of;
end
$$;
