-- Records failed attempts, and retries or ends their jobs. `decisions` is [{id, token, cause, status, delay, ttl,
-- duration, cpuTime, peakMemory, errorGroup}], and `errors` has a line for each. Returns the notices sent.
create or replace function runner.fail_jobs(decisions jsonb, errors text) returns text[]
language plpgsql volatile as $$
declare
  lines constant text[] := string_to_array(errors, E'\n');
  accepted integer;
  heads text[];
begin
  with given as (
    select * from rows from (
      jsonb_to_recordset(decisions)
        as (
          id bigint, token bigint, cause text, status runner.status, delay jsonb, ttl double precision,
          duration double precision, "cpuTime" double precision, "peakMemory" bigint, "errorGroup" text
        ),
      unnest(lines)
    ) as given (id, token, cause, status, delay, ttl, duration, cpu_time, peak_memory, error_group, error)
  ), retrying as (
    update runner.unfinished_jobs as job
    set status = 'retrying', holds_slot = false, run_at = runner.now() + runner.retry_delay(given.delay, job.attempt),
      options = options - 'reruns'
    from given
    where given.status = 'retrying'
      and job.id between given.id and given.id and runner.live_token(job.status, job.token) = given.token
    returning job.id, job.token, job.round, job.attempt, job.task, job.queue, job.priority, job.run_at,
      given.cause, given.error, given.duration, given.cpu_time, given.peak_memory
  ), dead as (
    delete from runner.unfinished_jobs as job using given
    where given.status <> 'retrying'
      and job.id between given.id and given.id and runner.live_token(job.status, job.token) = given.token
    returning job.*, given.status as last_status, given.ttl as explicit_ttl,
      given.cause, given.error, given.duration, given.cpu_time, given.peak_memory, given.error_group
  ), finished as (
    insert into runner.finished_jobs (
      id, created_at, run_at, ttl, error_ttl, token, started_at, attempt, worker_id, max_attempts, round, priority, task,
      queue, parent_id, options, tiny_payload, payload_size, progress, unique_key, status, finished_at, expires_at
    )
    select id, created_at, run_at, ttl, error_ttl, token, started_at, attempt, worker_id, max_attempts, round, priority, task,
      queue, parent_id, options, tiny_payload, payload_size, progress, unique_key, last_status, runner.now(),
      runner.expiry(coalesce(explicit_ttl, error_ttl, (select coalesce(d.error_ttl, d.ttl) from runner.defaults d)))
    from dead
  ), failed as (
    select id, token, round, attempt, cause, error, duration, cpu_time, peak_memory, null as error_group from retrying
    union all
    select id, token, round, attempt, cause, error, duration, cpu_time, peak_memory, error_group from dead
  ), recorded as (
    insert into runner.failures (job_id, token, round, attempt, at, cause, error, duration, cpu_time, peak_memory, error_group)
    select id, token, round, attempt, runner.now(), cause, error, duration, cpu_time, peak_memory, error_group from failed
  )
  select array_agg(head), (select count(*) from failed) into heads, accepted from (
    select runner.wake_lane(task, queue, priority, run_at, id)
    from (
      select task, queue, priority, min(run_at) as run_at, min(id) as id
      from retrying group by task, queue, priority
    ) as lane
    -- No notice is needed if an earlier job in the lane is due well after this commit: workers find these with it.
    where (
      select true from runner.unfinished_jobs
      where runner.is_in_lane(unfinished_jobs, lane.task, lane.queue, lane.priority)
        and run_at between runner.now() + interval '100 ms' and lane.run_at
      limit 1
    ) is null
  ) as woken (head);

  if accepted < cardinality(lines) then
    update runner.failures as lost
    set late_at = runner.now(), late_error = given.error
    from rows from (jsonb_to_recordset(decisions) as (id bigint, token bigint, cause text), unnest(lines))
      as given (id, token, cause, error)
    where lost.job_id between given.id and given.id and lost.token = given.token
      and lost.cause = 'lost' and given.cause <> 'lost' and lost.late_at is null;
  end if;
  return heads;
end
$$;
