-- The oldest of a workflow's signals for which a wait is open.
create or replace function runner.next_signal(workflow bigint) returns setof runner.signals
language sql stable as $$
  select * from runner.signals as sent
  where workflow_id = workflow and (
    select true from runner.calls
    where workflow_id = workflow and signal = sent.name and place is null
      and round = (select round from runner.unfinished_jobs where id = workflow)
    limit 1
  )
  order by id limit 1
$$;
