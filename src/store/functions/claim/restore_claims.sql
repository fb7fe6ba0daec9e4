-- Makes again, with their own tokens, those of `claims` that a failover has undone, if their jobs still wait. `claims`
-- is [{id, token, task, attempt, maxAttempts, keyed}]. All were made at least `age` milliseconds ago, so a younger job
-- with one of their ids is another job.
-- Returns {restored, rerun}, each a list of {id, token}. The second has those that a worker other than `own_ids` has
-- claimed in their place.
create or replace function runner.restore_claims(
  worker integer, own_ids integer[], claims jsonb, age double precision
) returns json
language plpgsql volatile
set enable_seqscan = off
set jit = off
as $$
declare
  undone bigint[];
  tasks text[];
  restored bigint[];
  reply json;
begin
  select array_agg(given.id), array_agg(distinct given.task) filter (where keyed) into undone, tasks
  from jsonb_to_recordset(claims) as given (id bigint, token bigint, task text, keyed boolean)
  where (
    select runner.claim_count(job.token) < runner.claim_count(given.token) and job.task = given.task
      and job.created_at <= runner.now() - runner.ms(age)
      -- A debounced job that counts as never claimed may have been given a newer payload.
      and (job.options ? 'debounce' and job.token = 0) is not true
    from runner.unfinished_jobs as job where job.id = given.id
  );
  perform runner.lock_limits(undone, tasks);
  perform runner.lock_workflows(runner.workflows_of(undone));
  undone := array(select id from runner.unfinished_jobs where id = any (undone) order by id for update);

  with given as (
    select * from jsonb_to_recordset(claims)
      as given (id bigint, token bigint, task text, attempt integer, "maxAttempts" integer, keyed boolean)
  ), running as (
    update runner.unfinished_jobs as job
    set status = 'running', worker_id = worker, token = given.token, attempt = given.attempt,
      max_attempts = given."maxAttempts", started_at = runner.now(), run_at = coalesce(parked_at, run_at), parked_at = null,
      holds_slot = keyed or (options ? 'key') is true,
      options = case when keyed then '{"key": ""}' || coalesce(options, '{}') else options end
    from given
    where given.id = any (undone) and job.id between given.id and given.id and job.status in ('pending', 'retrying')
      and runner.claim_count(job.token) < runner.claim_count(given.token)
    returning job.id, job.token
  )
  select array(select id from running), json_build_object(
    'restored', array(select json_build_object('id', id::text, 'token', token) from running),
    'rerun', array(
      select json_build_object('id', id::text, 'token', token) from given
      where (
        select runner.claim_count(job.token) = runner.claim_count(given.token) and job.worker_id <> all (own_ids)
          and job.task = given.task and job.created_at <= runner.now() - runner.ms(age)
        from runner.jobs as job where job.id = given.id limit 1
      )
    )
  )
  into restored, reply;

  if restored <> '{}' then
    insert into runner.claims (claimed_at, check_at, worker_id, job_ids) values (runner.now(), runner.now(), worker, restored);
    -- These jobs are not on their limits' lists of holders.
    update runner.limit_states set holders = null
    where ctid = any (array(select runner.limit_state(task) from unnest(tasks) as task));
  end if;
  return reply;
end
$$;
