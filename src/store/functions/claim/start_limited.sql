-- Starts these jobs of a task with limits, unless someone else has them locked.
create or replace function runner.start_limited(worker integer, ids bigint[], task_max_attempts integer) returns text
language plpgsql volatile as $$
declare
  locked tid[];
begin
  select array_agg(job.ctid) into locked
  from unnest(ids) as given cross join lateral (
    select ctid from runner.unfinished_jobs where id = given and status <> 'running' for update skip locked
  ) as job;
  return runner.start_jobs(worker, locked, task_max_attempts, limited => true);
end
$$;
