-- Each write here takes effect only while the job is running under the token given. So it is safe to repeat after a
-- lost reply, and a worker that was presumed dead cannot overwrite a later outcome.

-- `results` has one line for each job. A null in `ttls` means the job's inherited one.
create function runner.complete_jobs(ids bigint[], tokens integer[], ttls double precision[], results text) returns void
language plpgsql volatile as $$
declare
  lines constant text[] := string_to_array(results, E'\n');
  accepted integer;
begin
  update runner.jobs as job
  set status = 'completed', result = done.result, finished_at = now(),
    expires_at = runner.expiry(coalesce(done.ttl, job.ttl, (select d.ttl from runner.defaults d)))
  from (select unnest(ids) as id, unnest(tokens) as token, unnest(ttls) as ttl, unnest(lines) as result) as done
  -- As a row, the test cannot lure the planner onto the index of running jobs.
  where job.id = done.id and (job.token, job.status) is not distinct from (done.token, 'running');

  get diagnostics accepted = row_count;
  if accepted < cardinality(ids) then
    update runner.failures as lost
    set late_at = now(), late_result = done.result
    from unnest(ids, tokens, lines) as done (id, token, result)
    where (lost.job_id, lost.token) = (done.id, done.token) and lost.late_at is null;
  end if;
end
$$;

-- `decisions` is [{id, token, cause, status, delay, ttl}], and `errors` has one line for each.
-- Returns the lanes that it has woken.
create function runner.fail_jobs(decisions jsonb, errors text) returns text[]
language plpgsql volatile as $$
declare
  heads text[];
begin
  with given as materialized (
    select * from rows from (
      jsonb_to_recordset(decisions)
        as (id bigint, token integer, cause text, status runner.status, delay jsonb, ttl double precision),
      unnest(string_to_array(errors, E'\n'))
    ) as given (id, token, cause, status, delay, ttl, error)
  ), late as (
    update runner.failures as lost
    set late_at = now(), late_error = given.error
    from given
    where (lost.job_id, lost.token) = (given.id, given.token)
      and lost.cause = 'lost' and given.cause <> 'lost' and lost.late_at is null
  ), failed as (
    update runner.jobs as job
    set status = given.status,
      run_at = case
        when given.status = 'retrying' then now() + runner.retry_delay(given.delay, job.attempt) else job.run_at
      end,
      finished_at = case when given.status <> 'retrying' then now() end,
      expires_at = case when given.status <> 'retrying' then runner.error_expiry(given.ttl, job.error_ttl) end
    from given
    where job.id = given.id and (job.token, job.status) is not distinct from (given.token, 'running')
    returning job.id, job.token, job.round, job.attempt, job.status, job.task, job.queue, job.priority, job.run_at,
      given.cause, given.error
  ), recorded as (
    insert into runner.failures (job_id, token, round, attempt, at, cause, error)
    select id, token, round, attempt, now(), cause, error from failed
  )
  select array_agg(head) into heads from (
    select runner.wake_lane(task, queue, priority, min(run_at), min(id))
    from failed where status = 'retrying' group by task, queue, priority
  ) as woken (head);
  return heads;
end
$$;

-- Hands back jobs that never started, unspent and in their old places. `claims` is [{id, token}].
-- Returns the lanes that it has woken.
create function runner.release_jobs(claims jsonb) returns text[]
language plpgsql volatile as $$
declare
  heads text[];
begin
  with released as (
    update runner.jobs as job
    set status = case when job.attempt > 1 then 'retrying' else 'pending' end::runner.status,
      attempt = job.attempt - 1,
      started_at = case when job.attempt > 1 then job.started_at end
    from jsonb_to_recordset(claims) as claim (id bigint, token integer)
    where job.id = claim.id and (job.token, job.status) is not distinct from (claim.token, 'running')
    returning job.id, job.task, job.queue, job.priority, job.run_at
  )
  select array_agg(head) into heads from (
    select runner.wake_lane(task, queue, priority, min(run_at), min(id)) from released group by task, queue, priority
  ) as woken (head);
  return heads;
end
$$;
