-- When the first of a workflow's unfinished sleeps is over, or the first of its waits times out.
create or replace function runner.next_wake(workflow bigint) returns timestamptz
language sql stable as $$
  select wake_at from runner.calls
  where workflow_id = workflow and place is null and wake_at is not null order by wake_at limit 1
$$;
