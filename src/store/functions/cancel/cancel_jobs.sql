-- Cancels those of `ids` that have not finished, with their steps, and returns how many of `ids` that is. A running job
-- is only marked, for its worker to kill. One that is being claimed or settled is left out, since waiting for it could
-- deadlock.
create or replace function runner.cancel_jobs(ids bigint[]) returns integer
language plpgsql volatile
set enable_seqscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  tree bigint[];
  locked bigint[];
begin
  -- Repeats until no workflow has gained a step between reading the tree and locking it.
  loop
    tree := runner.unfinished_tree(ids);
    perform runner.lock_limits(tree, null);
    exit when tree = locked;
    perform from runner.workflows
    where job_id = any (tree || array(select (options ->> 'workflow')::bigint from runner.jobs where id = any (tree)))
    order by job_id for no key update;
    ids := array(select id from runner.jobs where id = any (ids) and finished_at is null for update skip locked);
    perform from runner.jobs where id = any ((select runner.unfinished_tree(ids))::bigint[]) order by id for update;
    locked := tree;
  end loop;

  insert into runner.cancellations (job_id, token)
  select id, token from runner.jobs where id = any (tree) and runner.slots_held(status) = 1
  on conflict (job_id) do update set token = excluded.token;
  if found then
    perform runner.announce('{"cancelling": true}');
  end if;
  perform runner.close_cancelled(tree);
  perform runner.free_keys(tree);
  perform runner.finish_steps(tree);
  return cardinality(ids);
end
$$;
