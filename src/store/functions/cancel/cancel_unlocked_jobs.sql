-- Cancels those of `ids` that have not finished, with their steps. `cancelled` is how many of `ids` that is. A running
-- job is only marked, for its worker to kill.
-- `busy` is those that someone else has locked. A worker locks the jobs that it settles in no order, so waiting for one
-- while holding another could deadlock. The caller waits for them once this has committed.
create or replace function runner.cancel_unlocked_jobs(ids bigint[], out cancelled integer, out busy bigint[])
language plpgsql volatile
set enable_seqscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  locked constant record := runner.lock_trees(ids);
  roots constant bigint[] := locked.roots;
  tree constant bigint[] := locked.tree;
begin
  cancelled := cardinality(roots);
  busy := array(
    select id from runner.unfinished_jobs where id = any (ids) except select unnest(roots) order by id
  );

  insert into runner.cancellations (job_id, token)
  select id, token from runner.unfinished_jobs where id = any (tree) and status = 'running'
  on conflict (job_id) do update set token = excluded.token;
  if found then
    perform runner.announce('{"cancelling": true}');
  end if;
  perform runner.close_cancelled(tree);
  perform runner.release_follow_ups(tree);
  perform runner.free_keys(tree);
  perform runner.finish_steps(tree);
end
$$;
