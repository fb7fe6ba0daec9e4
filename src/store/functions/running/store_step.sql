-- Stores a step's result with the jobs enqueued inside it. Safe to repeat after a lost reply. False if the claim is
-- over.
create or replace function runner.store_step(
  follow_up jsonb, payloads text, step_name text, step_result text
) returns boolean
language plpgsql volatile
set enable_seqscan = off
as $$
declare
  job constant record := runner.lock_claimed_job(follow_up);
begin
  if job.id is null then
    return false;
  end if;
  insert into runner.steps (job_id, name, result) values (job.id, step_name, step_result) on conflict do nothing;
  if found then
    perform runner.add_chained_jobs(follow_up, payloads, parent_completes => false);
  end if;
  return true;
end
$$;
