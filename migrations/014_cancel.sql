-- Ends as cancelled those of these jobs that are neither running nor completed. The caller has them locked.
create function runner.close_cancelled(ids bigint[]) returns void
language plpgsql volatile as $$
begin
  update runner.jobs as job
  set status = 'cancelled', finished_at = now(), run_at = coalesce(parked_at, run_at), parked_at = null,
    expires_at = runner.expiry(coalesce(
      (
        select case jsonb_typeof(explicit) when 'null' then 'Infinity' when 'number' then explicit::double precision end
        from (select coalesce((select policy from runner.tasks where name = job.task), '{}') || coalesce(job.options, '{}')) as merged (settings),
          coalesce(settings -> 'errorTtl', settings -> 'ttl') as explicit
      ),
      job.error_ttl
    ))
  from unnest(ids) as given
  where job.id between given and given and job.status not in ('running', 'completed');
end
$$;

-- The unfinished jobs among these and their steps, however deeply nested, in order.
create function runner.unfinished_tree(ids bigint[]) returns bigint[]
language sql volatile as $$
  with recursive tree (id) as (
    select unnest(ids)
    union
    select step.job_id from tree cross join lateral (
      select job_id from runner.calls where workflow_id = tree.id and status is distinct from 'completed' offset 0
    ) as step
  )
  select array(select id from tree where (select finished_at is null from runner.jobs where id = tree.id) order by id)
$$;

-- Cancels those of `ids` that have not finished, with their steps, and returns how many of `ids` that is. A running job
-- is only marked, for its worker to kill. One that is being claimed or settled is left out: waiting could deadlock.
create function runner.cancel_jobs(ids bigint[]) returns integer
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
  -- It goes round until no workflow has gained a step in between.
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

-- The claims of this worker's that are to be cancelled, as {id, token}. It clears away those that are over.
create function runner.cancelled_claims(worker integer) returns setof text
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
begin
  if not exists (select from runner.cancellations) then
    return;
  end if;
  delete from runner.cancellations where ctid = any (array(
    select ctid from runner.cancellations as asked
    where (select runner.live_token(status, token) from runner.jobs where id = asked.job_id) is distinct from asked.token
    for update skip locked
  ));
  return query select json_build_object('id', job_id::text, 'token', token)::text from runner.cancellations as asked
  where (select worker_id from runner.jobs where id = asked.job_id) = worker;
end
$$;
