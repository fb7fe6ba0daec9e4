-- Each write here takes effect only while the job is running under the token given. So it is safe to repeat after a
-- lost reply, and a worker that was presumed dead cannot overwrite a later outcome.
--
-- These plans are cached, perhaps while a table is empty, and must stay one index lookup for each job given. So a join
-- is written with `between`, where `=` would offer the planner a scan of the whole index, and the fence is live_token, where
-- a plain test of status would offer it the index of running jobs.

create function runner.live_token(status runner.status, token integer) returns integer
language sql immutable as $$
  select case when status = 'running' then token end
$$;

create function runner.store_progress(job_id bigint, claim_token integer, value text) returns void
language plpgsql volatile
set enable_seqscan = off
as $$
begin
  update runner.jobs set progress = value where id = job_id and runner.live_token(status, token) = claim_token;
end
$$;

-- Call it before the jobs are settled. `lines` has one for each: id, token, output and last progress, split by tabs.
create function runner.store_outputs(lines text) returns void
language plpgsql volatile as $$
begin
  perform runner.store_progress(field[1]::bigint, field[2]::integer, field[4])
  from unnest(string_to_array(lines, E'\n')) as line, string_to_array(line, E'\t') as field
  where right(line, 1) <> E'\t';

  insert into runner.outputs (job_id, token, round, attempt, output)
  select job.id, job.token, job.round, job.attempt, given.output
  from (
    select split_part(line, E'\t', 1)::bigint, split_part(line, E'\t', 2)::integer, split_part(line, E'\t', 3)
    from unnest(string_to_array(lines, E'\n')) as line
  ) as given (id, token, output)
  join runner.jobs as job on job.id between given.id and given.id and runner.live_token(job.status, job.token) = given.token
  where given.output <> ''
  on conflict do nothing;
end
$$;

-- Ids that follow each other share an index scan: `run_ends` has the place in `ids` of the last of each such run.
-- `results` has one line for each job. A null in `ttls` means the job's inherited one.
create function runner.complete_jobs(
  ids bigint[], run_ends integer[], tokens integer[], ttls double precision[], results text
) returns integer
language plpgsql volatile as $$
declare
  lines constant text[] := string_to_array(results, E'\n');
  accepted integer;
begin
  update runner.jobs as job
  set status = 'completed', result = lines[job.id - shift], finished_at = now(),
    expires_at = runner.expiry(coalesce(ttls[job.id - shift], job.ttl, (select d.ttl from runner.defaults d)))
  from (
    select ids[before + 1] as first_id, ids[last] as last_id, ids[last] - last as shift
    from (select unnest(0 || run_ends) as before, unnest(run_ends) as last) as places
  ) as run
  where job.id between first_id and last_id and runner.live_token(job.status, job.token) = tokens[job.id - shift];

  get diagnostics accepted = row_count;
  if accepted < cardinality(ids) then
    update runner.failures as lost
    set late_at = now(), late_result = done.result
    from unnest(ids, tokens, lines) as done (id, token, result)
    where lost.job_id between done.id and done.id and lost.token = done.token and lost.late_at is null;
  end if;
  return accepted;
end
$$;

-- `decisions` is [{id, token, cause, status, delay, ttl, duration, peakMemory}], and `errors` has one line for each.
-- Returns the lanes that it has woken.
create function runner.fail_jobs(decisions jsonb, errors text) returns text[]
language plpgsql volatile as $$
declare
  lines constant text[] := string_to_array(errors, E'\n');
  accepted integer;
  heads text[];
begin
  with failed as (
    update runner.jobs as job
    set status = given.status,
      run_at = case
        when given.status = 'retrying' then now() + runner.retry_delay(given.delay, job.attempt) else job.run_at
      end,
      finished_at = case when given.status <> 'retrying' then now() end,
      expires_at = case when given.status <> 'retrying' then runner.expiry(
        coalesce(given.ttl, job.error_ttl, (select coalesce(d.error_ttl, d.ttl) from runner.defaults d))
      ) end
    from rows from (
      jsonb_to_recordset(decisions)
        as (
          id bigint, token integer, cause text, status runner.status, delay jsonb, ttl double precision,
          duration double precision, "peakMemory" bigint
        ),
      unnest(lines)
    ) as given (id, token, cause, status, delay, ttl, duration, peak_memory, error)
    where job.id between given.id and given.id and runner.live_token(job.status, job.token) = given.token
    returning job.id, job.token, job.round, job.attempt, job.status, job.task, job.queue, job.priority, job.run_at,
      given.cause, given.error, given.duration, given.peak_memory
  ), recorded as (
    insert into runner.failures (job_id, token, round, attempt, at, cause, error, duration, peak_memory)
    select id, token, round, attempt, now(), cause, error, duration, peak_memory from failed
  )
  select array_agg(head), (select count(*) from failed) into heads, accepted from (
    select runner.wake_lane(task, queue, priority, run_at, id)
    from (
      select task, queue, priority, min(run_at) as run_at, min(id) as id
      from failed where status = 'retrying' group by task, queue, priority
    ) as lane
    -- Workers that will wake for an earlier job in the lane, well after this commits, find these then.
    where (
      select true from runner.jobs
      where runner.is_in_lane(jobs, lane.task, lane.queue, lane.priority)
        and run_at between now() + interval '100 ms' and lane.run_at
      limit 1
    ) is null
  ) as woken (head);

  if accepted < cardinality(lines) then
    update runner.failures as lost
    set late_at = now(), late_error = given.error
    from rows from (jsonb_to_recordset(decisions) as (id bigint, token integer, cause text), unnest(lines))
      as given (id, token, cause, error)
    where lost.job_id between given.id and given.id and lost.token = given.token
      and lost.cause = 'lost' and given.cause <> 'lost' and lost.late_at is null;
  end if;
  return heads;
end
$$;

-- Hands back jobs unspent: in their old places, or for later if they have snoozed. `claims` is [{id, token, delay}].
-- Returns the lanes that it has woken.
create function runner.release_jobs(claims jsonb) returns text[]
language plpgsql volatile as $$
declare
  heads text[];
begin
  with released as (
    update runner.jobs as job
    set status = case when job.attempt > 1 and claim.delay is null then 'retrying' else 'pending' end::runner.status,
      run_at = coalesce(now() + runner.ms(claim.delay), job.run_at),
      attempt = job.attempt - 1,
      started_at = case when job.attempt > 1 then job.started_at end
    from jsonb_to_recordset(claims) as claim (id bigint, token integer, delay double precision)
    where job.id between claim.id and claim.id and runner.live_token(job.status, job.token) = claim.token
    returning job.id, job.task, job.queue, job.priority, job.run_at
  )
  select array_agg(head) into heads from (
    select runner.wake_lane(task, queue, priority, min(run_at), min(id)) from released group by task, queue, priority
  ) as woken (head);
  return heads;
end
$$;
