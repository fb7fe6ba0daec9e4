-- Deletes finished jobs that the caller has locked, and all that is kept about them. Returns how many. No foreign key
-- does this, since each would cost a statement for every job.
-- A workflow whose row someone else has locked is left, since waiting for it with jobs locked could deadlock.
create or replace function runner.delete_jobs(locked tid[]) returns integer
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
declare
  ids bigint[] := array(select id from runner.finished_jobs where ctid = any (locked));
  workflow_ids bigint[] := array(select job_id from runner.workflows where job_id = any (ids));
  busy bigint[] := '{}';
  large bigint[];
begin
  if workflow_ids <> '{}' then
    busy := array(
      select unnest(workflow_ids)
      except select * from (select job_id from runner.workflows where job_id = any (workflow_ids) for update skip locked) as free
    );
    delete from runner.workflows where job_id = any (workflow_ids) and job_id <> all (busy);
    delete from runner.calls where workflow_id = any (workflow_ids) and workflow_id <> all (busy);
  end if;

  with deleted as (
    delete from runner.finished_jobs where ctid = any (locked) and id <> all (busy) returning id, payload_size
  )
  select coalesce(array_agg(id), '{}'), array_agg(id) filter (where payload_size is not null) into ids, large from deleted;
  delete from runner.payloads where job_id = any (large);
  delete from runner.failures where job_id = any (ids);
  delete from runner.outputs where job_id = any (ids);
  delete from runner.steps where job_id = any (ids);
  delete from runner.signals where workflow_id = any (ids);
  return cardinality(ids);
end
$$;
