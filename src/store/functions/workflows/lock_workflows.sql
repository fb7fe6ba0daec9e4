-- Locks these workflows' rows, all at once and in order. Take these locks after those of limits, and before those of jobs.
create or replace function runner.lock_workflows(ids bigint[]) returns void
language plpgsql volatile as $$
begin
  perform from runner.workflows where job_id = any (ids) order by job_id for no key update;
end
$$;
