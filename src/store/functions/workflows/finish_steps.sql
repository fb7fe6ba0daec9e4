-- Finishes the calls of those of these steps whose jobs have finished, and schedules their workflows. Returns the
-- notices sent.
create or replace function runner.finish_steps(ids bigint[]) returns text[]
language plpgsql volatile as $$
declare
  batch record;
  heads text[] := '{}';
begin
  for batch in
    select call.workflow_id, array_agg(call.ctid order by step.rank) as calls
    from unnest(ids) with ordinality as step (id, rank)
    -- Subqueries, so that a plan cached while the tables were empty is still one lookup for each step.
    cross join lateral (select ctid, workflow_id, place from runner.calls where job_id = step.id limit 1) as call
    where call.place is null and (select true from runner.finished_jobs where id = step.id)
    group by call.workflow_id
  loop
    -- A signal, or a sleep that is over, came first, even if no worker has been there to see it.
    perform runner.catch_up(batch.workflow_id);
    perform runner.place_calls(batch.workflow_id, batch.calls);
    update runner.workflows set outstanding = greatest(outstanding - cardinality(batch.calls), 0)
    where job_id = batch.workflow_id;
    heads := heads || runner.schedule_workflow(batch.workflow_id);
  end loop;
  return heads;
end
$$;
