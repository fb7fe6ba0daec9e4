-- Deletes those of `ids` that have finished, and returns how many.
create or replace function runner.purge_jobs(ids bigint[]) returns integer
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
begin
  perform runner.lock_workflows(runner.workflows_of(ids));
  return runner.delete_jobs(array(select ctid from runner.finished_jobs where id = any (ids) order by id for update));
end
$$;
