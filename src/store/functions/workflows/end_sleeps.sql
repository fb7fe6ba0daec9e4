-- Finishes those of a workflow's sleeps that are over.
create or replace function runner.end_sleeps(workflow bigint) returns void
language plpgsql volatile as $$
begin
  if runner.next_wake(workflow) <= runner.now() then
    perform from runner.workflows where job_id = workflow for no key update;
    perform runner.place_calls(workflow, array(
      select ctid from runner.calls
      where workflow_id = workflow and place is null and wake_at <= runner.now() order by wake_at, index
    ));
  end if;
end
$$;
