-- Where the task's row in limit_states is. Newest first, so that the scan ends before it meets the deleted versions.
create or replace function runner.limit_state(of_task text) returns tid
language plpgsql volatile
set enable_seqscan = off
set enable_bitmapscan = off
as $$
begin
  return (select ctid from runner.limit_states where task = of_task order by version desc limit 1);
end
$$;
