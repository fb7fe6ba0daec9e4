-- Where a lane's waiting jobs begin: [task, queue, priority, run_at, id, milliseconds until it is due].
create function runner.lane_head(task text, queue text, priority smallint, run_at timestamptz, id bigint) returns text
language sql volatile as $$
  select json_build_array(
    task, queue, priority, runner.to_micros(run_at), id, extract(epoch from run_at - clock_timestamp()) * 1000
  )::text
$$;

-- Tells every worker, at the commit. Returns the notice.
create function runner.announce(notice text) returns text
language plpgsql volatile as $$
begin
  perform pg_notify('runner', notice);
  return notice;
end
$$;

-- Whatever makes a job wait in a lane calls this, once for each lane, with a place at or before that job's.
-- Returns what it announces.
create function runner.wake_lane(task text, queue text, priority smallint, run_at timestamptz, id bigint) returns text
language plpgsql volatile as $$
begin
  return runner.announce(runner.lane_head(task, queue, priority, run_at, id));
end
$$;

-- jsonb refuses U+0000 and lone surrogates, so their escapes become text. Backslashes are doubled to stay distinct.
create function runner.comparable(json_text text) returns jsonb
language sql immutable as $$
  select regexp_replace(json_text, E'\\\\(?:(\\\\)|(u0000|ud[89a-f]..))', E'\\\\\\\\\\1\\1\\2', 'gi')::jsonb
$$;

-- `given` is a job's `unique` option: true for its payload, or a key.
create function runner.unique_key(task text, given jsonb, payload text) returns uuid
language sql stable strict as $$
  select left(encode(sha256(convert_to(jsonb_build_array(
    task, given, case when given = 'true' then runner.comparable(payload) end
  )::text, 'UTF8')), 'hex'), 32)::uuid
$$;

-- Stores those of `jobs` whose unique keys are free. Returns, for each, its own id or that of the job which holds its key.
create function runner.add_unique_jobs(jobs runner.jobs[]) returns bigint[]
language plpgsql volatile
set enable_seqscan = off
as $$
declare
  patience constant text := current_setting('lock_timeout');
  ids bigint[];
begin
  -- A key may be held by a transaction that stays open, and a worker must not wait for that.
  if (jobs[1]).parent_id is not null then
    perform set_config('lock_timeout', '10ms', true);
  end if;
  -- It goes round again for a key whose holder has finished between the two statements.
  loop
    -- In the order of their keys, so that two batches cannot deadlock.
    insert into runner.jobs overriding system value
    select (job).* from (select unnest(jobs) as job, unnest(ids) as id) as given
    where given.id is null order by (job).unique_key, (job).id
    on conflict (unique_key) where unique_key is not null and finished_at is null do nothing;

    ids := array(
      select coalesce(
        given.id, (select id from runner.jobs where id = (job).id),
        (select id from runner.jobs where unique_key = (job).unique_key and finished_at is null)
      )
      from (select unnest(jobs) as job, unnest(ids) as id) as given
    );
    exit when array_position(ids, null) is null;
  end loop;
  perform set_config('lock_timeout', patience, true);
  return ids;
end
$$;

-- `payloads` has one line for each job, and `picks` says which of `envelopes` (from 1) holds the rest of it: by
-- default, the first.
-- Returns the new ids in order, joined by commas, and the lanes that it has woken.
create function runner.add_jobs(
  envelopes jsonb, picks integer[], payloads text,
  parent bigint = null, parent_ttl double precision = null, parent_error_ttl double precision = null,
  out new_ids text, out heads text[]
)
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set jit = off
as $$
declare
  -- Not now(): the caller's transaction may have begun long ago.
  created constant timestamptz := clock_timestamp();
  tasks text[];
  queues text[];
  priorities smallint[];
  run_ats timestamptz[];
  option_sets jsonb[];
  uniques jsonb[];
  envelope jsonb;
  ids bigint[];
  first_id bigint;
  chosen integer;
  job runner.jobs;
  jobs runner.jobs[];
begin
  for i in 1 .. jsonb_array_length(envelopes) loop
    envelope := envelopes -> (i - 1);
    tasks[i] := envelope ->> 'task';
    queues[i] := coalesce(envelope ->> 'queue', 'default');
    priorities[i] := coalesce((envelope -> 'priority')::smallint, 0::smallint);
    run_ats[i] := coalesce(
      (envelope ->> 'runAt')::timestamptz, created + runner.ms((envelope -> 'delay')::double precision), created
    );
    option_sets[i] := envelope -> 'options';
    if envelope ? 'unique' then
      uniques[i] := envelope -> 'unique';
    end if;
  end loop;

  if uniques is null then
    with added as (
      insert into runner.jobs (created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, payload)
      select created, coalesce(parent_ttl, (select ttl from runner.defaults)),
        coalesce(parent_error_ttl, (select coalesce(error_ttl, ttl) from runner.defaults)), parent,
        tasks[pick], queues[pick], priorities[pick], run_ats[pick], option_sets[pick], payload
      from (
        select coalesce(pick, 1) as pick, payload
        from (select unnest(picks) as pick, unnest(string_to_array(payloads, E'\n')) as payload) as line
      ) as given
      returning id
    )
    select array_agg(id) into ids from added;
    first_id := ids[1];
  else
    select created, coalesce(parent_ttl, ttl), coalesce(parent_error_ttl, error_ttl, ttl), parent, 'pending', 0, 0, 1
    into job.created_at, job.ttl, job.error_ttl, job.parent_id, job.status, job.attempt, job.token, job.round
    from runner.defaults;
    -- Subscripts in the loop's query would each walk their array from its start.
    for chosen, job.payload in select unnest(picks), unnest(string_to_array(payloads, E'\n')) loop
      chosen := coalesce(chosen, 1);
      job.id := nextval('runner.jobs_id_seq');
      job.task := tasks[chosen];
      job.queue := queues[chosen];
      job.priority := priorities[chosen];
      job.run_at := run_ats[chosen];
      job.options := option_sets[chosen];
      job.unique_key := runner.unique_key(job.task, uniques[chosen], job.payload);
      jobs := jobs || job;
    end loop;
    ids := runner.add_unique_jobs(jobs);
    first_id := (jobs[1]).id;
  end if;

  if cardinality(tasks) = 1 then
    -- An assignment needs no plan, which a lone job's latency shows.
    heads := array[runner.wake_lane(tasks[1], queues[1], priorities[1], run_ats[1], first_id)];
  else
    heads := array(
      select runner.wake_lane(task, queue, priority, min(run_at), first_id)
      from unnest(tasks, queues, priorities, run_ats) as lane (task, queue, priority, run_at)
      group by task, queue, priority
    );
  end if;

  new_ids := array_to_string(ids, ',');
end
$$;
