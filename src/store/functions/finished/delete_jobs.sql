-- Deletes finished jobs that the caller has locked, and all that is kept about them. Returns how many. No foreign key does this,
-- since each would cost a statement for every job.
create or replace function runner.delete_jobs(locked tid[]) returns integer
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
declare
  ids bigint[];
  large bigint[];
begin
  with deleted as (delete from runner.finished_jobs where ctid = any (locked) returning id, payload_size)
  select coalesce(array_agg(id), '{}'), array_agg(id) filter (where payload_size is not null) into ids, large from deleted;
  delete from runner.payloads where job_id = any (large);
  delete from runner.failures where job_id = any (ids);
  delete from runner.outputs where job_id = any (ids);
  delete from runner.steps where job_id = any (ids);
  -- In the order in which a worker locks them.
  perform from runner.workflows where job_id = any (ids) order by job_id for update;
  if found then
    delete from runner.workflows where job_id = any (ids);
    delete from runner.calls where workflow_id = any (ids);
  end if;
  return cardinality(ids);
end
$$;
