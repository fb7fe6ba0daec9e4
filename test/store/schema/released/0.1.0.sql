-- Written by make.ts.
SET LOCAL check_function_bodies = false;

CREATE SCHEMA released_schema;

CREATE TYPE released_schema.status AS ENUM (
    'pending',
    'running',
    'retrying',
    'waiting',
    'completed',
    'failed',
    'crashed',
    'cancelled'
);

CREATE TABLE released_schema.jobs (
    id bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    run_at timestamp with time zone,
    ttl double precision,
    error_ttl double precision,
    status released_schema.status DEFAULT 'pending'::released_schema.status NOT NULL,
    attempt integer DEFAULT 0 NOT NULL,
    token integer DEFAULT 0 NOT NULL,
    round integer DEFAULT 1 NOT NULL,
    priority smallint DEFAULT 0 NOT NULL,
    task text NOT NULL COLLATE pg_catalog."C",
    queue text DEFAULT 'default'::text NOT NULL COLLATE pg_catalog."C",
    worker_id integer,
    max_attempts integer,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    expires_at timestamp with time zone,
    parent_id bigint,
    options jsonb,
    payload text NOT NULL,
    result text,
    progress text,
    parked_at timestamp with time zone,
    unique_key uuid
)
WITH (autovacuum_vacuum_scale_factor='0.05', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_limit='1000');
ALTER TABLE ONLY released_schema.jobs ALTER COLUMN payload SET COMPRESSION lz4;
ALTER TABLE ONLY released_schema.jobs ALTER COLUMN result SET COMPRESSION lz4;

CREATE FUNCTION released_schema.add_children(parent released_schema.jobs, sequel jsonb, picks integer[], payloads text, OUT new_ids text, OUT heads text[]) RETURNS record
    LANGUAGE sql
    AS $$
  select * from "released_schema".add_jobs(
    sequel -> 'envelopes', picks, payloads, parent.id,
    coalesce((sequel ->> 'ttl')::double precision, parent.ttl),
    coalesce((sequel ->> 'errorTtl')::double precision, parent.error_ttl)
  )
$$;

CREATE FUNCTION released_schema.add_jobs(envelopes jsonb, picks integer[], payloads text, parent bigint DEFAULT NULL::bigint, parent_ttl double precision DEFAULT NULL::double precision, parent_error_ttl double precision DEFAULT NULL::double precision, OUT new_ids text, OUT heads text[]) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    AS $$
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
  job "released_schema".jobs;
  jobs "released_schema".jobs[];
begin
  for i in 1 .. jsonb_array_length(envelopes) loop
    envelope := envelopes -> (i - 1);
    tasks[i] := envelope ->> 'task';
    queues[i] := coalesce(envelope ->> 'queue', 'default');
    priorities[i] := coalesce((envelope -> 'priority')::smallint, 0::smallint);
    run_ats[i] := coalesce(
      (envelope ->> 'runAt')::timestamptz, created + "released_schema".ms((envelope -> 'delay')::double precision), created
    );
    option_sets[i] := envelope -> 'options';
    if envelope ? 'unique' then
      uniques[i] := envelope -> 'unique';
    end if;
  end loop;

  if uniques is null then
    with added as (
      insert into "released_schema".jobs (created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, payload)
      select created, coalesce(parent_ttl, (select ttl from "released_schema".defaults)),
        coalesce(parent_error_ttl, (select coalesce(error_ttl, ttl) from "released_schema".defaults)), parent,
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
    from "released_schema".defaults;
    -- Subscripts in the loop's query would each walk their array from its start.
    for chosen, job.payload in select unnest(picks), unnest(string_to_array(payloads, E'\n')) loop
      chosen := coalesce(chosen, 1);
      job.id := nextval('"released_schema".jobs_id_seq');
      job.task := tasks[chosen];
      job.queue := queues[chosen];
      job.priority := priorities[chosen];
      job.run_at := run_ats[chosen];
      job.options := option_sets[chosen];
      job.unique_key := "released_schema".unique_key(job.task, uniques[chosen], job.payload);
      jobs := jobs || job;
    end loop;
    ids := "released_schema".add_unique_jobs(jobs);
    first_id := (jobs[1]).id;
  end if;

  if cardinality(tasks) = 1 then
    -- An assignment needs no plan, which a lone job's latency shows.
    heads := array["released_schema".wake_lane(tasks[1], queues[1], priorities[1], run_ats[1], first_id)];
  else
    heads := array(
      select "released_schema".wake_lane(task, queue, priority, min(run_at), first_id)
      from unnest(tasks, queues, priorities, run_ats) as lane (task, queue, priority, run_at)
      group by task, queue, priority
    );
  end if;

  new_ids := array_to_string(ids, ',');
end
$$;

CREATE FUNCTION released_schema.add_unique_jobs(jobs released_schema.jobs[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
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
    insert into "released_schema".jobs overriding system value
    select (job).* from (select unnest(jobs) as job, unnest(ids) as id) as given
    where given.id is null order by (job).unique_key, (job).id
    on conflict (unique_key) where unique_key is not null and finished_at is null do nothing;

    ids := array(
      select coalesce(
        given.id, (select id from "released_schema".jobs where id = (job).id),
        (select id from "released_schema".jobs where unique_key = (job).unique_key and finished_at is null)
      )
      from (select unnest(jobs) as job, unnest(ids) as id) as given
    );
    exit when array_position(ids, null) is null;
  end loop;
  perform set_config('lock_timeout', patience, true);
  return ids;
end
$$;

CREATE FUNCTION released_schema.adopt_calls(workflow bigint, this_round integer, sequel jsonb) RETURNS text[]
    LANGUAGE plpgsql
    SET enable_hashjoin TO 'on'
    AS $$
declare
  finished_calls tid[];
  dead_jobs bigint[];
begin
  -- Locked first, so that no job is pruned or purged between being chosen and being reopened.
  perform from "released_schema".jobs where finished_at is not null and id = any (array(
    select job_id from "released_schema".calls
    where workflow_id = workflow and round < this_round and status is distinct from 'completed'
  )) order by id for update;

  with earlier as (
    select call.ctid as at, call.signature, call.place, call.status = 'completed' as kept, job.status as job_status,
      row_number() over (partition by call.signature order by call.round desc, call.index) as rank
    from "released_schema".calls as call left join "released_schema".jobs as job on job.id = call.job_id
    -- A step that did not complete, and whose job has expired, is enqueued anew.
    where call.workflow_id = workflow and call.round < this_round
      and (call.status = 'completed' or call.job_id is null or job.id is not null)
  ), asked as (
    select index, signature, pick, row_number() over (partition by signature order by index) as rank
    from jsonb_to_recordset(sequel -> 'calls') as asked (index integer, signature text, pick integer)
  ), adopted as (
    update "released_schema".calls as call
    set round = this_round, index = asked.index, place = null,
      status = case when kept then call.status end, outcome = case when kept then call.outcome end
    from earlier join asked using (signature, rank)
    where call.ctid = earlier.at
    returning call.ctid, call.job_id, earlier.place as old_place, coalesce(kept, false) as kept, job_status,
      sequel -> 'envelopes' -> (asked.pick - 1) as envelope
  ), mended as (
    -- The code may have been given other options since.
    update "released_schema".jobs as job
    set options = envelope -> 'options', queue = coalesce(envelope ->> 'queue', 'default'),
      priority = coalesce((envelope -> 'priority')::smallint, 0)
    from adopted
    where job.id between adopted.job_id and adopted.job_id and not kept and job_status in ('failed', 'crashed', 'cancelled')
  )
  select array_agg(ctid order by old_place) filter (where kept or job_status = 'completed'),
    array_agg(job_id) filter (where not kept and job_status <> 'completed')
  into finished_calls, dead_jobs
  from adopted;

  perform "released_schema".place_calls(workflow, coalesce(finished_calls, '{}'));
  return array(select head from "released_schema".retry_jobs(dead_jobs, '{failed, crashed, cancelled}', now()));
end
$$;

CREATE FUNCTION released_schema.advance_key(lane_task text, lane_queue text, lane_priority smallint, of_key text, not_before timestamp with time zone, OUT place timestamp with time zone, OUT job_id bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  moment constant timestamptz := clock_timestamp();
  due timestamptz;
begin
  select id, run_at, coalesce(parked_at, run_at) into job_id, place, due from "released_schema".jobs
  where options ? 'key' and finished_at is null and task = lane_task and "released_schema".slots_held(status) = 0
    and "released_schema".key_of(options) = of_key collate "C" and queue = lane_queue and priority = lane_priority
    and coalesce(parked_at, run_at) <= moment
  order by coalesce(parked_at, run_at), id limit 1;

  if found and (place is null or place < not_before) then
    place := greatest(due, not_before);
    update "released_schema".jobs set run_at = place, parked_at = nullif(due, place) where id = job_id;
  end if;
end
$$;

CREATE FUNCTION released_schema.allowance(of_task text, of_key text, limits jsonb, moment timestamp with time zone, OUT slots integer, OUT starts integer, OUT next_start_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  per_key constant jsonb := to_jsonb(of_key is not null);
  per constant interval := "released_schema".ms((limits -> 'rateLimit' -> 'per')::double precision);
  first_before bigint;
begin
  if limits -> 'concurrency' -> 'perKey' = per_key then
    if of_key is null then
      select count(*) into slots from "released_schema".jobs
      where options ? 'key' and finished_at is null and task = of_task and "released_schema".slots_held(status) = 1;
    else
      select count(*) into slots from "released_schema".jobs
      where options ? 'key' and finished_at is null and task = of_task and "released_schema".slots_held(status) = 1
        and "released_schema".key_of(options) = of_key collate "C";
    end if;
    slots := greatest((limits -> 'concurrency' -> 'limit')::integer - slots, 0);
  end if;

  if limits -> 'rateLimit' -> 'perKey' = per_key then
    starts := (limits -> 'rateLimit' -> 'limit')::integer;
    select before, at + per into first_before, next_start_at from "released_schema".starts
    where task = of_task and key = coalesce(of_key, '') and at > moment - per order by at, before limit 1;
    if found then
      starts := greatest(starts - ("released_schema".starts_so_far(of_task, coalesce(of_key, '')) - first_before), 0);
    else
      next_start_at := moment + per;
    end if;
  end if;
end
$$;

CREATE FUNCTION released_schema.announce(notice text) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
  perform pg_notify('released_schema', notice);
  return notice;
end
$$;

CREATE FUNCTION released_schema.cancel_jobs(ids bigint[]) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    AS $$
declare
  tree bigint[];
  locked bigint[];
begin
  -- It goes round until no workflow has gained a step in between.
  loop
    tree := "released_schema".unfinished_tree(ids);
    perform "released_schema".lock_limits(tree, null);
    exit when tree = locked;
    perform from "released_schema".workflows
    where job_id = any (tree || array(select (options ->> 'workflow')::bigint from "released_schema".jobs where id = any (tree)))
    order by job_id for no key update;
    ids := array(select id from "released_schema".jobs where id = any (ids) and finished_at is null for update skip locked);
    perform from "released_schema".jobs where id = any ((select "released_schema".unfinished_tree(ids))::bigint[]) order by id for update;
    locked := tree;
  end loop;

  insert into "released_schema".cancellations (job_id, token)
  select id, token from "released_schema".jobs where id = any (tree) and "released_schema".slots_held(status) = 1
  on conflict (job_id) do update set token = excluded.token;
  if found then
    perform "released_schema".announce('{"cancelling": true}');
  end if;
  perform "released_schema".close_cancelled(tree);
  perform "released_schema".free_keys(tree);
  perform "released_schema".finish_steps(tree);
  return cardinality(ids);
end
$$;

CREATE FUNCTION released_schema.cancelled_claims(worker integer) RETURNS SETOF text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  if not exists (select from "released_schema".cancellations) then
    return;
  end if;
  delete from "released_schema".cancellations where ctid = any (array(
    select ctid from "released_schema".cancellations as asked
    where (select "released_schema".live_token(status, token) from "released_schema".jobs where id = asked.job_id) is distinct from asked.token
    for update skip locked
  ));
  return query select json_build_object('id', job_id::text, 'token', token)::text from "released_schema".cancellations as asked
  where (select worker_id from "released_schema".jobs where id = asked.job_id) = worker;
end
$$;

CREATE FUNCTION released_schema.chain_jobs(sequel jsonb, payloads text, completes boolean) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  parent constant "released_schema".jobs := "released_schema".fenced(sequel);
begin
  if parent.id is null or payloads = '' then
    return '{}';
  end if;
  -- It is completing in this commit, so a job that chains its own successor must not be taken for that one's duplicate.
  if parent.unique_key is not null and completes then
    update "released_schema".jobs set finished_at = now() where id = parent.id;
  end if;
  return (select heads from "released_schema".add_children(parent, sequel, (sequel ->> 'picks')::integer[], payloads));
end
$$;

CREATE FUNCTION released_schema.checked_date(given text) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE STRICT
    AS $_$
begin
  if given ~* '^[0-9]{4}-[0-9-]{5}[T ][0-9]{2}:[0-9:.]+ ?(Z|[+-][0-9:]+)$' then
    if given::timestamptz >= 'epoch' then
      return given;
    end if;
  end if;
  return "released_schema".refuse('run_at', 'a date since 1970 with its zone, such as ''2030-01-31T09:00:00Z''', given);
end
$_$;

CREATE FUNCTION released_schema.checked_duration(name text, given text, least_ms integer, words jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT
    AS $_$
begin
  given := lower(trim(given));
  if not words ? given and given !~ '^(0|[0-9.]+ ?[a-z]+)$' then
    perform "released_schema".refuse(name, 'a duration with a unit, such as ''500ms'', ''30s'', ''1h'' or ''7d''', given);
  end if;
  return coalesce(words -> given, to_jsonb("released_schema".checked_length(name, case when not words ? given then given::interval end, least_ms)));
end
$_$;

CREATE FUNCTION released_schema.checked_integer(name text, given numeric, low integer, high integer) RETURNS integer
    LANGUAGE sql STABLE STRICT
    AS $$
  select case when given between low and high and given = trunc(given) then given::text
    else "released_schema".refuse(name, format('a whole number from %s to %s', low, high), given::text) end::numeric::integer
$$;

CREATE FUNCTION released_schema.checked_length(name text, given interval, least_ms integer) RETURNS double precision
    LANGUAGE plpgsql STABLE STRICT
    AS $$
declare
  milliseconds constant double precision := extract(epoch from given) * 1000;
begin
  if milliseconds < least_ms or given > '100 years' then
    perform "released_schema".refuse(name, format('from %sms to 100 years', least_ms), given::text);
  end if;
  return milliseconds;
end
$$;

CREATE FUNCTION released_schema.checked_name(name text, given text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
  select case when length(given) between 1 and 200 and given !~ E'[\\x01-\\x1f\\x7f-\\x9f]' then given
    else "released_schema".refuse(name, 'a name of 1 to 200 characters, with no control characters', given) end
$$;

CREATE FUNCTION released_schema.checked_payload(given text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
declare
  value jsonb;
  rounded numeric;
begin
  if octet_length(given) > 16 * 1024 * 1024 then
    raise program_limit_exceeded using message = 'payload is larger than the limit of 16 MB';
  end if;
  value := "released_schema".comparable(given::json::text);
  if value @? 'strict $.**{200} ? (@.type() == "array" || @.type() == "object")' then
    raise program_limit_exceeded using message = 'payload is nested deeper than the limit of 200 levels';
  end if;
  select number into rounded
  from jsonb_path_query(value, 'strict $.** ? (@.type() == "number") ? (@.abs() > 9007199254740992)') as item,
    lateral (select item::numeric) as found (number)
  where case
    when abs(number) > 1.7976931348623157e308 then true
    -- Only an integer that is written out in full claims every digit. It may be exact, or a double's shortest spelling.
    else position(number::text in given) > 0 and scale(number) = 0
      and number <> (number::double precision)::text::numeric
      and length(rtrim(number::text, '0')) >= length(rtrim((number::double precision)::text::numeric::text, '0'))
      and mod(number, trunc(power(2::numeric, greatest(floor(log(2::numeric, round(abs(number), 40))) - 52, 0)))) <> 0
  end limit 1;
  if found then
    perform "released_schema".refuse('A number in the payload', 'one that a double can hold. Give it as a string', rounded::text);
  end if;
  return translate(given, E'\n\r\t', '   ');
end
$_$;

CREATE FUNCTION released_schema.claim_by_key(worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamp with time zone, from_id bigint, room integer, limits jsonb, task_max_attempts integer, OUT taken integer, OUT head text, OUT lines text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  most_keys constant integer := room + 200;
  -- The rest are read past, and are met again at the next poll.
  most_parked constant integer := 5000;
  at_run_at timestamptz := from_run_at;
  at_id bigint := from_id;
  met record;
  allowed record;
  advanced record;
  wanted integer;
  ids bigint[];
  size bigint;
  bytes bigint := 0;
  chosen bigint[] := '{}';
  seen text[] := '{}';
  at_limit text[] := '{}';
  -- The keys that no running job will advance, and when each may start another.
  waking text[] := '{}';
  waking_at timestamptz[] := '{}';
  exhausted boolean := false;
begin
  while cardinality(chosen) < room and cardinality(seen) < most_keys and bytes < "released_schema".claim_bytes() loop
    select run_at, id, "released_schema".key_of(options) as key into met from "released_schema".jobs
    where "released_schema".is_in_lane(jobs, lane_task, lane_queue, lane_priority)
      and run_at <= now() and (run_at, id) >= (at_run_at, at_id)
      and coalesce("released_schema".key_of(options), '') <> all (seen)
    order by run_at, id limit 1;
    exhausted := not found;
    exit when exhausted;
    at_run_at := met.run_at;
    at_id := met.id;

    -- Jobs with no key share one.
    if met.key is null then
      met.key := '';
      update "released_schema".jobs set options = coalesce(options, '{}') || '{"key": ""}' where ctid = any (array(
        select ctid from (
          select ctid, options from "released_schema".jobs
          where "released_schema".is_in_lane(jobs, lane_task, lane_queue, lane_priority)
            and run_at <= now() and (run_at, id) >= (at_run_at, at_id)
          order by run_at, id limit room for update skip locked
        ) as following where "released_schema".key_of(options) is null
      ));
    end if;
    seen := seen || met.key;

    allowed := "released_schema".allowance(lane_task, met.key, limits, now());
    wanted := least(allowed.slots, allowed.starts, room - cardinality(chosen));
    ids := '{}';
    if wanted > 0 then
      -- Not simply the job that was met: an earlier one may be parked, or be behind this worker's place in the lane.
      select coalesce(array_agg(id), '{}'), coalesce(sum(length), 0) into ids, size from (
        select *, sum(length) over (rows unbounded preceding) - length as before from (
          select id, octet_length(payload) as length from "released_schema".jobs
          where options ? 'key' and finished_at is null and task = lane_task and "released_schema".slots_held(status) = 0
            and "released_schema".key_of(options) = met.key collate "C" and queue = lane_queue and priority = lane_priority
            and coalesce(parked_at, run_at) <= now()
          order by coalesce(parked_at, run_at), id limit wanted
        ) as earliest
      ) as sized where bytes + before < "released_schema".claim_bytes();
      chosen := chosen || ids;
      bytes := bytes + size;
      if allowed.starts is not null then
        perform "released_schema".count_starts(lane_task, met.key, limits, clock_timestamp(), cardinality(ids));
      end if;
    end if;

    if cardinality(ids) = least(allowed.slots, allowed.starts) then
      at_limit := at_limit || met.key;
    end if;
    if allowed.slots is distinct from cardinality(ids) then
      waking := waking || met.key;
      waking_at := waking_at || case when allowed.starts = cardinality(ids) then allowed.next_start_at end;
    end if;
  end loop;

  taken := cardinality(chosen);
  lines := "released_schema".start_limited(worker, chosen, task_max_attempts);
  if exhausted then
    at_run_at := now() + interval '1 microsecond';
    at_id := 0;
  end if;

  if at_limit <> '{}' then
    update "released_schema".jobs
    set parked_at = coalesce(parked_at, run_at), run_at = null, options = '{"key": ""}' || coalesce(options, '{}')
    where ctid = any (array(
      select ctid from "released_schema".jobs
      where "released_schema".is_in_lane(jobs, lane_task, lane_queue, lane_priority)
        and run_at <= at_run_at
        and (run_at, id) >= (from_run_at, from_id) and (run_at, id) <= (at_run_at, at_id)
        and coalesce("released_schema".key_of(options), '') = any (at_limit)
      order by run_at, id limit most_parked for update skip locked
    ));
  end if;

  if waking <> '{}' then
    select min(place) as place, min(job_id) as job_id into advanced
    from unnest(waking, waking_at) as given (key, not_before),
      "released_schema".advance_key(lane_task, lane_queue, lane_priority, key, not_before);
    if advanced.place is not null then
      perform "released_schema".wake_lane(lane_task, lane_queue, lane_priority, advanced.place, advanced.job_id);
    end if;
    if (advanced.place, advanced.job_id) < (at_run_at, at_id) then
      at_run_at := advanced.place;
      at_id := advanced.job_id;
    end if;
  end if;
  head := "released_schema".head_from(lane_task, lane_queue, lane_priority, at_run_at, at_id);
end
$$;

CREATE FUNCTION released_schema.claim_bytes() RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  select 8 * 1024 * 1024
$$;

CREATE FUNCTION released_schema.claim_in_order(worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamp with time zone, from_id bigint, room integer, task_max_attempts integer, OUT taken integer, OUT head text, OUT lines text) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  ids bigint[];
begin
  ids := array(
    select id from (
      select id, sum(length) over (rows unbounded preceding) - length as before from (
        select id, octet_length(payload) as length from "released_schema".jobs
        where "released_schema".is_in_lane(jobs, lane_task, lane_queue, lane_priority)
          and run_at <= now() and (run_at, id) >= (from_run_at, from_id)
        order by run_at, id limit room
      ) as earliest
    ) as sized where before < "released_schema".claim_bytes()
  );
  taken := cardinality(ids);
  lines := "released_schema".start_limited(worker, ids, task_max_attempts);
  head := "released_schema".head_from(lane_task, lane_queue, lane_priority, from_run_at, from_id);
end
$$;

CREATE FUNCTION released_schema.claim_jobs(worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamp with time zone, from_id bigint, slots integer, ahead integer, task_max_attempts integer) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
  locked tid[];
  ids bigint[];
  run_ats timestamptz[];
  may_wait boolean[];
  sizes integer[];
  bytes bigint;
  taken integer;
  blocked boolean;
  reply text;
begin
  -- A worker's death spends an attempt of each job that it holds, so one claimed ahead must have another to spare.
  -- Only first attempts qualify, so that a job which kills workers soon runs without company.
  select array_agg(ctid), array_agg(id), array_agg(run_at), array_agg(spare and size <= 16384), array_agg(size), sum(size)
  into locked, ids, run_ats, may_wait, sizes, bytes
  from (
    select ctid, id, run_at, octet_length(payload) as size,
      attempt = 0 and coalesce((options -> 'maxAttempts')::integer, task_max_attempts) > 1 as spare
    from "released_schema".jobs
    where "released_schema".is_in_lane(jobs, lane_task, lane_queue, lane_priority)
      and run_at <= now() and (run_at, id) >= (from_run_at, from_id)
    order by run_at, id
    limit slots + ahead
    for update skip locked
  ) as due;

  taken := coalesce(array_position(may_wait, false, slots + 1) - 1, cardinality(locked), 0);
  if bytes > "released_schema".claim_bytes() then
    select greatest(count(*), least(taken, 1)) into taken
    from (select sum(size) over (rows unbounded preceding) as so_far from unnest(sizes[:taken]) as size) as running
    where so_far <= "released_schema".claim_bytes();
  end if;
  blocked := taken < coalesce(cardinality(locked), 0);
  if blocked then
    from_run_at := run_ats[taken + 1];
    from_id := ids[taken + 1];
  elsif taken = slots + ahead then
    from_run_at := run_ats[taken];
    from_id := ids[taken] + 1;
  else
    -- Any due job that is left is locked by someone else. Naming it as the head would make the worker spin.
    from_run_at := now() + interval '1 microsecond';
    from_id := 0;
  end if;

  reply := "released_schema".start_jobs(worker, locked[:taken], task_max_attempts);
  return '[' || blocked || ',' || "released_schema".head_from(lane_task, lane_queue, lane_priority, from_run_at, from_id) || ']' || reply;
end
$$;

CREATE FUNCTION released_schema.claim_limited(worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamp with time zone, from_id bigint, slots integer, limits jsonb, task_max_attempts integer) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
  allowed record;
  room integer;
  claimed record;
  stall double precision;
begin
  allowed := "released_schema".allowance(lane_task, null, limits, now());
  room := least(slots, allowed.slots, allowed.starts);
  if limits -> 'concurrency' -> 'perKey' = 'true' or limits -> 'rateLimit' -> 'perKey' = 'true' then
    claimed := "released_schema".claim_by_key(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, room, limits, task_max_attempts
    );
  else
    claimed := "released_schema".claim_in_order(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, room, task_max_attempts
    );
  end if;
  if allowed.starts is not null then
    perform "released_schema".count_starts(lane_task, null, limits, clock_timestamp(), claimed.taken);
  end if;

  -- At most a second, in case a notice is missed or the limit is changed.
  if claimed.taken = allowed.starts then
    stall := least(extract(epoch from allowed.next_start_at - clock_timestamp()) * 1000, 1000);
  elsif claimed.taken = allowed.slots then
    stall := 1000;
    update "released_schema".limit_locks set stalled = true where task = lane_task and not stalled;
  elsif claimed.taken > 0 and claimed.lines = '' then
    -- Someone else has those jobs locked.
    stall := 10;
  end if;
  return '[false,' || claimed.head || coalesce(',' || stall, '') || ']' || claimed.lines;
end
$$;

CREATE FUNCTION released_schema.close_cancelled(ids bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  update "released_schema".jobs as job
  set status = 'cancelled', finished_at = now(), run_at = coalesce(parked_at, run_at), parked_at = null,
    expires_at = "released_schema".expiry(coalesce(
      (
        select case jsonb_typeof(explicit) when 'null' then 'Infinity' when 'number' then explicit::double precision end
        from (select coalesce((select policy from "released_schema".tasks where name = job.task), '{}') || coalesce(job.options, '{}')) as merged (settings),
          coalesce(settings -> 'errorTtl', settings -> 'ttl') as explicit
      ),
      job.error_ttl
    ))
  from unnest(ids) as given
  where job.id between given and given and job.status not in ('running', 'completed');
end
$$;

CREATE FUNCTION released_schema.comparable(json_text text) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
  select regexp_replace(json_text, E'\\\\(?:(\\\\)|(u0000|ud[89a-f]..))', E'\\\\\\\\\\1\\1\\2', 'gi')::jsonb
$$;

CREATE FUNCTION released_schema.complete_jobs(ids bigint[], run_ends integer[], tokens integer[], ttls double precision[], results text) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  lines constant text[] := string_to_array(results, E'\n');
  accepted integer;
begin
  update "released_schema".jobs as job
  set status = 'completed', result = lines[job.id - shift], finished_at = now(),
    expires_at = "released_schema".expiry(coalesce(ttls[job.id - shift], job.ttl, (select d.ttl from "released_schema".defaults d)))
  from (
    select ids[before + 1] as first_id, ids[last] as last_id, ids[last] - last as shift
    from (select unnest(0 || run_ends) as before, unnest(run_ends) as last) as places
  ) as run
  where job.id between first_id and last_id and "released_schema".live_token(job.status, job.token) = tokens[job.id - shift];

  get diagnostics accepted = row_count;
  if accepted < cardinality(ids) then
    update "released_schema".failures as lost
    set late_at = now(), late_result = done.result
    from unnest(ids, tokens, lines) as done (id, token, result)
    where lost.job_id between done.id and done.id and lost.token = done.token and lost.late_at is null;
  end if;
  return accepted;
end
$$;

CREATE FUNCTION released_schema.count_starts(of_task text, of_key text, limits jsonb, moment timestamp with time zone, started integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if started > 0 and limits -> 'rateLimit' -> 'perKey' = to_jsonb(of_key is not null) then
    of_key := coalesce(of_key, '');
    -- The rows must stay in order when the clock is set back.
    moment := greatest(moment, (select max(at) from "released_schema".starts where task = of_task and key = of_key));
    insert into "released_schema".starts (task, key, at, expires_at, before, count)
    values (
      of_task, of_key, moment, moment + "released_schema".ms((limits -> 'rateLimit' -> 'per')::double precision),
      "released_schema".starts_so_far(of_task, of_key), started
    );
  end if;
end
$$;

CREATE FUNCTION released_schema.delete_jobs(locked tid[]) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  ids bigint[];
begin
  with deleted as (delete from "released_schema".jobs where ctid = any (locked) returning id)
  select coalesce(array_agg(id), '{}') into ids from deleted;
  delete from "released_schema".failures where job_id = any (ids);
  delete from "released_schema".outputs where job_id = any (ids);
  delete from "released_schema".steps where job_id = any (ids);
  -- In the order in which a worker locks them.
  perform from "released_schema".workflows where job_id = any (ids) order by job_id for update;
  if found then
    delete from "released_schema".workflows where job_id = any (ids);
    delete from "released_schema".calls where workflow_id = any (ids);
  end if;
  return cardinality(ids);
end
$$;

CREATE FUNCTION released_schema.end_sleeps(workflow bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if "released_schema".next_wake(workflow) <= now() then
    perform from "released_schema".workflows where job_id = workflow for no key update;
    perform "released_schema".place_calls(workflow, array(
      select ctid from "released_schema".calls
      where workflow_id = workflow and place is null and wake_at <= now() order by wake_at, index
    ));
  end if;
end
$$;

CREATE FUNCTION released_schema.enqueue(task text, payload anycompatible, run_at date, queue text DEFAULT NULL::text, priority numeric DEFAULT NULL::numeric, key text DEFAULT NULL::text, is_unique boolean DEFAULT NULL::boolean, unique_key text DEFAULT NULL::text, max_attempts numeric DEFAULT NULL::numeric, retry_delay text DEFAULT NULL::text, timeout text DEFAULT NULL::text, ttl text DEFAULT NULL::text, error_ttl text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
      begin
        return "released_schema".enqueue(
          task, payload, to_json(run_at) #>> '{}', null::interval, queue, priority, key, is_unique, unique_key,
          max_attempts, retry_delay, timeout, ttl, error_ttl
        );
      end
      $$;

CREATE FUNCTION released_schema.enqueue(task text, payload anycompatible, run_at timestamp without time zone, queue text DEFAULT NULL::text, priority numeric DEFAULT NULL::numeric, key text DEFAULT NULL::text, is_unique boolean DEFAULT NULL::boolean, unique_key text DEFAULT NULL::text, max_attempts numeric DEFAULT NULL::numeric, retry_delay text DEFAULT NULL::text, timeout text DEFAULT NULL::text, ttl text DEFAULT NULL::text, error_ttl text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
      begin
        return "released_schema".enqueue(
          task, payload, to_json(run_at) #>> '{}', null::interval, queue, priority, key, is_unique, unique_key,
          max_attempts, retry_delay, timeout, ttl, error_ttl
        );
      end
      $$;

CREATE FUNCTION released_schema.enqueue(task text, payload anycompatible, run_at timestamp with time zone, queue text DEFAULT NULL::text, priority numeric DEFAULT NULL::numeric, key text DEFAULT NULL::text, is_unique boolean DEFAULT NULL::boolean, unique_key text DEFAULT NULL::text, max_attempts numeric DEFAULT NULL::numeric, retry_delay text DEFAULT NULL::text, timeout text DEFAULT NULL::text, ttl text DEFAULT NULL::text, error_ttl text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
      begin
        return "released_schema".enqueue(
          task, payload, to_json(run_at) #>> '{}', null::interval, queue, priority, key, is_unique, unique_key,
          max_attempts, retry_delay, timeout, ttl, error_ttl
        );
      end
      $$;

CREATE FUNCTION released_schema.enqueue(task text, payload anycompatible DEFAULT '{}'::text, run_at text DEFAULT NULL::text, delay interval DEFAULT NULL::interval, queue text DEFAULT NULL::text, priority numeric DEFAULT NULL::numeric, key text DEFAULT NULL::text, is_unique boolean DEFAULT NULL::boolean, unique_key text DEFAULT NULL::text, max_attempts numeric DEFAULT NULL::numeric, retry_delay text DEFAULT NULL::text, timeout text DEFAULT NULL::text, ttl text DEFAULT NULL::text, error_ttl text DEFAULT NULL::text) RETURNS bigint
    LANGUAGE plpgsql
    SET extra_float_digits TO '1'
    AS $$
declare
  ttl_words constant jsonb := '{"none": null, "inherit": "inherit"}';
  json_text constant text := case
    when pg_typeof(payload) in ('text', 'varchar') then payload::text else to_json(payload)::text
  end;
  envelope jsonb;
begin
  if run_at is not null and delay is not null then
    raise invalid_parameter_value using message = 'Give a delay or a time to run at, not both';
  elsif is_unique is not null and unique_key is not null then
    raise invalid_parameter_value using message = 'Give is_unique or unique_key, not both';
  end if;
  envelope := jsonb_strip_nulls(jsonb_build_object(
    'task', "released_schema".checked_name('task', task),
    'queue', "released_schema".checked_name('queue', coalesce(queue, 'default')),
    'priority', "released_schema".checked_integer('priority', priority, -32768, 32767),
    'delay', "released_schema".checked_length('delay', delay, 0),
    'runAt', "released_schema".checked_date(run_at),
    'unique', case when is_unique then 'true' when unique_key is not null then to_jsonb("released_schema".checked_name('unique_key', unique_key)) end
  ));
  if num_nonnulls(key, max_attempts, retry_delay, timeout, ttl, error_ttl) > 0 then
    envelope := envelope || jsonb_build_object('options', (
      select jsonb_object_agg(name, value) from (values
        ('key', case when key is not null then to_jsonb("released_schema".checked_name('key', key)) end),
        ('maxAttempts', to_jsonb("released_schema".checked_integer('max_attempts', max_attempts, 1, 1000000000))),
        ('retryDelay', (
          select jsonb_agg("released_schema".checked_duration('retry_delay', each_delay, 0, '{}'))
          from regexp_split_to_table(retry_delay, ',') as each_delay
        )),
        ('timeout', "released_schema".checked_duration('timeout', timeout, 1, '{"none": null}')),
        ('ttl', "released_schema".checked_duration('ttl', ttl, 0, ttl_words)),
        ('errorTtl', "released_schema".checked_duration('error_ttl', error_ttl, 0, ttl_words))
      ) as given (name, value) where value is not null
    ));
  end if;
  return ("released_schema".add_jobs(jsonb_build_array(envelope), null, "released_schema".checked_payload(coalesce(json_text, '{}')))).new_ids;
end
$$;

CREATE FUNCTION released_schema.error_group(error_start text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  select left(md5(regexp_replace(
    regexp_replace(split_part(coalesce(error_start, ''), ' (its child ran', 1), '[0-9a-f]{8}(-?[0-9a-f]{4})*[0-9a-f]*', '0', 'gi'),
    E'(?<![0-9])(?!\\m[45][0-9]{2}\\M)[0-9]+', '0', 'g'
  )), 16)
$$;

CREATE FUNCTION released_schema.error_start(error text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  select split_part(left(error, 400), '","module":', 1)
$$;

CREATE FUNCTION released_schema.exchange(done_ids bigint[], run_ends integer[], done_tokens integer[], done_ttls double precision[], results text, decisions jsonb, errors text, released jsonb, outputs text, sequels jsonb, sequel_payloads text[], workflow_ids bigint[], step_ids bigint[], keyed_ids bigint[], worker integer, worker_epoch integer, lanes jsonb, limited text[]) RETURNS SETOF text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET jit TO 'off'
    AS $_$
declare
  woken text[] := '{}';
  completed integer;
  sequel jsonb;
  lane jsonb;
  paused text[];
begin
  if keyed_ids is not null or limited is not null then
    perform "released_schema".lock_limits(keyed_ids, limited);
  end if;
  if workflow_ids is not null then
    -- All at once and in order, so that two workers cannot deadlock.
    perform from "released_schema".workflows where job_id = any (workflow_ids) order by job_id for no key update;
  end if;
  if outputs is not null then
    perform "released_schema".store_outputs(outputs);
  end if;
  for i in 1 .. coalesce(jsonb_array_length(sequels), 0) loop
    sequel := sequels -> (i - 1);
    if sequel ? 'calls' then
      woken := woken || "released_schema".suspend_workflow(sequel, sequel_payloads[i]);
    elsif not sequel @? '$.envelopes[*].unique' then
      woken := woken || "released_schema".chain_jobs(sequel, sequel_payloads[i], true);
    else
      begin
        woken := woken || "released_schema".chain_jobs(sequel, sequel_payloads[i], true);
      exception when lock_not_available then
        -- An open transaction has one of the keys. The job stays running, and its worker tries again.
        done_tokens[array_position(done_ids, (sequel ->> 'id')::bigint)] := null;
        woken := woken || jsonb_build_object('deferred', sequel -> 'id')::text;
      end;
    end if;
  end loop;
  if done_ids is not null then
    -- An assignment needs no plan of its own, as `perform` would.
    completed := "released_schema".complete_jobs(done_ids, run_ends, done_tokens, done_ttls, results);
  end if;
  if decisions is not null then
    woken := woken || "released_schema".fail_jobs(decisions, errors);
  end if;
  if released is not null then
    woken := woken || "released_schema".release_jobs(released);
  end if;
  if coalesce(decisions, released, sequels) is not null then
    if exists (select from "released_schema".cancellations) then
      perform "released_schema".close_cancelled(array(
        select job_id
        from jsonb_to_recordset(coalesce(decisions, '[]') || coalesce(released, '[]') || coalesce(sequels, '[]'))
          as settled (id bigint, token integer)
        join "released_schema".cancellations as asked on asked.job_id = settled.id and asked.token = settled.token
      ));
    end if;
  end if;
  if keyed_ids is not null then
    woken := woken || "released_schema".free_keys(keyed_ids);
  end if;
  if step_ids is not null then
    woken := woken || "released_schema".finish_steps(step_ids);
  end if;
  return next '[' || array_to_string(woken, ',') || ']';
  if lanes is null then
    return;
  end if;

  -- The lock holds off a change of epoch until this commits. So once a worker has moved to a new epoch, or its lease
  -- has been revoked, no claim that was still on its way can land.
  select array(select name from "released_schema".paused_queues) into paused
  from "released_schema".workers where id = worker and epoch = worker_epoch and expires_at > now() for key share;
  if not found then
    return;
  end if;

  for i in 0 .. jsonb_array_length(lanes) - 1 loop
    lane := lanes -> i;
    if lane ->> 1 = any (paused) then
      return next '[false,null]';
    elsif lane ->> 8 is null then
      return next "released_schema".claim_jobs(
        worker, lane ->> 0, lane ->> 1, (lane -> 2)::smallint, "released_schema".from_micros((lane -> 3)::bigint),
        (lane -> 4)::bigint, (lane -> 5)::integer, (lane -> 6)::integer, (lane -> 7)::integer
      );
    else
      return next "released_schema".claim_limited(
        worker, lane ->> 0, lane ->> 1, (lane -> 2)::smallint, "released_schema".from_micros((lane -> 3)::bigint),
        (lane -> 4)::bigint, (lane -> 5)::integer, lane -> 8, (lane -> 7)::integer
      );
    end if;
  end loop;
end
$_$;

CREATE FUNCTION released_schema.expiry(ttl double precision) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
  select now() + "released_schema".ms(nullif(ttl, 'Infinity'))
$$;

CREATE FUNCTION released_schema.fail_jobs(decisions jsonb, errors text) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  lines constant text[] := string_to_array(errors, E'\n');
  accepted integer;
  heads text[];
begin
  with failed as (
    update "released_schema".jobs as job
    set status = given.status,
      run_at = case
        when given.status = 'retrying' then now() + "released_schema".retry_delay(given.delay, job.attempt) else job.run_at
      end,
      finished_at = case when given.status <> 'retrying' then now() end,
      expires_at = case when given.status <> 'retrying' then "released_schema".expiry(
        coalesce(given.ttl, job.error_ttl, (select coalesce(d.error_ttl, d.ttl) from "released_schema".defaults d))
      ) end
    from rows from (
      jsonb_to_recordset(decisions)
        as (
          id bigint, token integer, cause text, status "released_schema".status, delay jsonb, ttl double precision,
          duration double precision, "peakMemory" bigint
        ),
      unnest(lines)
    ) as given (id, token, cause, status, delay, ttl, duration, peak_memory, error)
    where job.id between given.id and given.id and "released_schema".live_token(job.status, job.token) = given.token
    returning job.id, job.token, job.round, job.attempt, job.status, job.task, job.queue, job.priority, job.run_at,
      given.cause, given.error, given.duration, given.peak_memory
  ), recorded as (
    insert into "released_schema".failures (job_id, token, round, attempt, at, cause, error, duration, peak_memory)
    select id, token, round, attempt, now(), cause, error, duration, peak_memory from failed
  )
  select array_agg(head), (select count(*) from failed) into heads, accepted from (
    select "released_schema".wake_lane(task, queue, priority, run_at, id)
    from (
      select task, queue, priority, min(run_at) as run_at, min(id) as id
      from failed where status = 'retrying' group by task, queue, priority
    ) as lane
    -- Workers that will wake for an earlier job in the lane, well after this commits, find these then.
    where (
      select true from "released_schema".jobs
      where "released_schema".is_in_lane(jobs, lane.task, lane.queue, lane.priority)
        and run_at between now() + interval '100 ms' and lane.run_at
      limit 1
    ) is null
  ) as woken (head);

  if accepted < cardinality(lines) then
    update "released_schema".failures as lost
    set late_at = now(), late_error = given.error
    from rows from (jsonb_to_recordset(decisions) as (id bigint, token integer, cause text), unnest(lines))
      as given (id, token, cause, error)
    where lost.job_id between given.id and given.id and lost.token = given.token
      and lost.cause = 'lost' and given.cause <> 'lost' and lost.late_at is null;
  end if;
  return heads;
end
$$;

CREATE FUNCTION released_schema.fenced(claim jsonb) RETURNS released_schema.jobs
    LANGUAGE sql
    AS $$
  select * from "released_schema".jobs
  where id = (claim ->> 'id')::bigint and "released_schema".live_token(status, token) = (claim -> 'token')::integer
  for no key update
$$;

CREATE FUNCTION released_schema.finish_steps(ids bigint[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  batch record;
  heads text[] := '{}';
begin
  for batch in
    select call.workflow_id, array_agg(call.ctid order by step.rank) as calls
    from unnest(ids) with ordinality as step (id, rank)
    -- Subqueries, so that a plan cached while the tables were empty is still one lookup for each step.
    cross join lateral (select ctid, workflow_id, place from "released_schema".calls where job_id = step.id limit 1) as call
    where call.place is null and (select finished_at from "released_schema".jobs where id = step.id) is not null
    group by call.workflow_id
  loop
    -- A sleep that is over came first, even if no worker has been there to see it.
    perform "released_schema".end_sleeps(batch.workflow_id);
    perform "released_schema".place_calls(batch.workflow_id, batch.calls);
    update "released_schema".workflows set outstanding = greatest(outstanding - cardinality(batch.calls), 0)
    where job_id = batch.workflow_id;
    heads := heads || "released_schema".schedule_workflow(batch.workflow_id);
  end loop;
  return heads;
end
$$;

CREATE FUNCTION released_schema.free_keys(ids bigint[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  notices text[];
begin
  with recursive freed as (
    select distinct job.task, job.key
    from unnest(ids) as given
    cross join lateral (select task, "released_schema".key_of(options) as key from "released_schema".jobs where id = given limit 1) as job
    where job.key is not null
  ), lane as (
    -- It hops through the lanes in which each key has jobs.
    select task, key, '' collate "C" as queue, 0::smallint as priority from freed
    union all
    select lane.task, lane.key, following.queue, following.priority from lane cross join lateral (
      select queue, priority from "released_schema".jobs
      where options ? 'key' and finished_at is null and task = lane.task and "released_schema".slots_held(status) = 0
        and "released_schema".key_of(options) = lane.key collate "C" and (queue, priority) > (lane.queue, lane.priority)
      order by queue, priority limit 1
    ) as following
  ), unstalled as (
    update "released_schema".limit_locks set stalled = false where stalled and task = any (array(select task from freed)) returning task
  )
  select array_agg(notice) into notices from (
    select "released_schema".wake_lane(task, queue, priority, min(place), min(job_id))
    from lane, "released_schema".advance_key(task, queue, priority, key, null)
    where queue <> '' and place is not null group by task, queue, priority
    union all
    select "released_schema".announce(json_build_object('freed', task)::text) from unstalled
  ) as sent (notice);
  return coalesce(notices, '{}');
end
$$;

CREATE FUNCTION released_schema.from_micros(micros bigint) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
  select timestamptz 'epoch' + micros * interval '1 microsecond'
$$;

CREATE FUNCTION released_schema.head_from(lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamp with time zone, from_id bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
  head text;
begin
  select "released_schema".lane_head(task, queue, priority, run_at, id) into head
  from "released_schema".jobs
  where "released_schema".is_in_lane(jobs, lane_task, lane_queue, lane_priority) and (run_at, id) >= (from_run_at, from_id)
  order by run_at, id
  limit 1;
  return coalesce(head, 'null');
end
$$;

CREATE FUNCTION released_schema.is_in_lane(job released_schema.jobs, task text, queue text, priority smallint) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  select "released_schema".is_queued(job) and "released_schema".lane_of(job.task, job.queue, job.priority) = "released_schema".lane_of(task, queue, priority)
    and job.task = task and job.queue = queue and job.priority = priority
$$;

CREATE FUNCTION released_schema.is_queued(job released_schema.jobs) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  select job.status in ('pending', 'retrying', 'waiting') and job.run_at is not null
$$;

CREATE FUNCTION released_schema.key_of(options jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  select options ->> 'key'
$$;

CREATE FUNCTION released_schema.lane_head(task text, queue text, priority smallint, run_at timestamp with time zone, id bigint) RETURNS text
    LANGUAGE sql
    AS $$
  select json_build_array(
    task, queue, priority, "released_schema".to_micros(run_at), id, extract(epoch from run_at - clock_timestamp()) * 1000
  )::text
$$;

CREATE FUNCTION released_schema.lane_of(task text, queue text, priority smallint) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
  select hashtextextended(task collate "C", hashtextextended(queue collate "C", priority))
$$;

CREATE FUNCTION released_schema.limits_in(policy jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
  select jsonb_build_array(policy -> 'concurrency', policy -> 'rateLimit')
$$;

CREATE FUNCTION released_schema.live_token(status released_schema.status, token integer) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  select case when status = 'running' then token end
$$;

CREATE FUNCTION released_schema.lock_limits(ids bigint[], tasks text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  insert into "released_schema".limit_locks as held (task)
  select * from (
    select unnest(tasks) collate "C"
    union select (select task from "released_schema".jobs where id = given and options ? 'key') from unnest(ids) as given
  ) as wanted (task)
  where task is not null order by task
  on conflict (task) do update set stalled = held.stalled;
end
$$;

CREATE FUNCTION released_schema.ms(milliseconds double precision) RETURNS interval
    LANGUAGE sql IMMUTABLE
    AS $$
  select milliseconds * interval '1 millisecond'
$$;

CREATE FUNCTION released_schema.next_wake(workflow bigint) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
  select wake_at from "released_schema".calls
  where workflow_id = workflow and place is null and wake_at is not null order by wake_at limit 1
$$;

CREATE FUNCTION released_schema.outcomes(ids bigint[]) RETURNS TABLE(job_id bigint, small_result text)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
begin
  return query
  select id, case when status = 'completed' then result end from "released_schema".jobs
  where id = any (ids) and (finished_at is null or status = 'completed' and octet_length(result) <= 16384);
end
$$;

CREATE FUNCTION released_schema.place_calls(workflow bigint, finished_calls tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  last integer;
begin
  update "released_schema".workflows set finished = finished + cardinality(finished_calls) where job_id = workflow
  returning finished - cardinality(finished_calls) into last;

  update "released_schema".calls as call
  set place = last + done.rank, (status, outcome) = (
    select coalesce(call.status, job.status, 'completed'), coalesce(call.outcome, job.result, (
      select error from "released_schema".failures where job_id = job.id order by token desc limit 1
    ), 'null')
    from (select) as one left join (select * from "released_schema".jobs where id = call.job_id limit 1) as job on true
  )
  from unnest(finished_calls) with ordinality as done (ctid_of, rank)
  where call.ctid = done.ctid_of;
end
$$;

CREATE FUNCTION released_schema.prune_jobs(most integer) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  expired tid[];
  needed tid[];
begin
  select array_agg(ctid) filter (where not in_use), array_agg(ctid) filter (where in_use) into expired, needed
  from (
    select ctid, coalesce(options ? 'workflow' and (
      select workflow.finished_at is null from "released_schema".jobs as workflow where workflow.id = job.parent_id
    ), false) as in_use
    from "released_schema".jobs as job
    where expires_at <= now() order by expires_at limit most for update skip locked
  ) as due;

  delete from "released_schema".starts where ctid = any (array(
    select ctid from "released_schema".starts where expires_at <= now() - interval '1 minute' limit most * 10 for update skip locked
  ));

  delete from "released_schema".activity where ctid = any (array(
    select ctid from "released_schema".activity where at < now() - interval '62 minutes' limit most for update skip locked
  ));

  -- A step outlives its ttl while its workflow is unfinished. It is looked at again, less often as it ages.
  update "released_schema".jobs set expires_at = now() + least(greatest((now() - finished_at) / 2, '1s'), '1h') where ctid = any (needed);
  return "released_schema".delete_jobs(expired) + coalesce(cardinality(needed), 0);
end
$$;

CREATE FUNCTION released_schema.refuse(name text, expected text, given text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
  raise invalid_parameter_value using message = format('%s must be %s, but got %s', name, expected, quote_nullable(left(given, 80)));
end
$$;

CREATE FUNCTION released_schema.release_jobs(claims jsonb) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  heads text[];
begin
  with released as (
    update "released_schema".jobs as job
    set status = case when job.attempt > 1 and claim.delay is null then 'retrying' else 'pending' end::"released_schema".status,
      run_at = coalesce(now() + "released_schema".ms(claim.delay), job.run_at),
      attempt = job.attempt - 1,
      started_at = case when job.attempt > 1 then job.started_at end
    from jsonb_to_recordset(claims) as claim (id bigint, token integer, delay double precision)
    where job.id between claim.id and claim.id and "released_schema".live_token(job.status, job.token) = claim.token
    returning job.id, job.task, job.queue, job.priority, job.run_at
  )
  select array_agg(head) into heads from (
    select "released_schema".wake_lane(task, queue, priority, min(run_at), min(id)) from released group by task, queue, priority
  ) as woken (head);
  return heads;
end
$$;

CREATE FUNCTION released_schema.retry_delay(policy jsonb, attempt integer) RETURNS interval
    LANGUAGE plpgsql
    AS $$
declare
  century constant double precision := 100 * 365.25 * 24 * 3600 * 1000;
  factor double precision;
  low double precision;
  high double precision;
  delay double precision;
begin
  if jsonb_typeof(policy) = 'array' then
    return "released_schema".ms((policy ->> (least(attempt, jsonb_array_length(policy)) - 1))::double precision);
  end if;
  factor := policy ->> 'factor';
  low := policy -> 'jitter' ->> 0;
  high := policy -> 'jitter' ->> 1;
  -- e^200 is past any cap, and far from overflowing.
  delay := (policy ->> 'base')::double precision
    * case when (attempt - 1) * ln(factor) > 200 then exp(200) else power(factor, attempt - 1) end;
  delay := least(delay, (policy ->> 'cap')::double precision, century) * (low + random() * (high - low));
  return "released_schema".ms(greatest(delay, (policy ->> 'min')::double precision));
end
$$;

CREATE FUNCTION released_schema.retry_jobs(ids bigint[], statuses released_schema.status[], due timestamp with time zone) RETURNS TABLE(retried bigint, head text)
    LANGUAGE plpgsql
    AS $$
begin
  if 'retrying' = any (statuses) then
    perform "released_schema".lock_limits(ids, null);
  end if;

  return query with candidate as (
    select id, status as was, unique_key from "released_schema".jobs where id = any (ids) and status = any (statuses) order by id for update
  ), chosen as (
    select id, was
    from (select *, row_number() over (partition by unique_key order by id desc) as rank from candidate) as job
    where unique_key is null or was = 'retrying' or rank = 1 and (
      select true from "released_schema".jobs where unique_key = job.unique_key and finished_at is null
    ) is null
  ), forced as (
    select array_agg(id) as ids from chosen where was = 'completed'
  ), steps as (
    delete from "released_schema".steps where job_id = any ((select forced.ids from forced)::bigint[])
  ), calls as (
    delete from "released_schema".calls where workflow_id = any ((select forced.ids from forced)::bigint[])
  ), reopened as (
    update "released_schema".jobs as job
    set run_at = due, parked_at = null,
      status = case when was = 'retrying' then was else 'pending' end,
      attempt = case when was = 'retrying' then attempt else 0 end,
      round = case when was = 'retrying' then round else round + 1 end,
      max_attempts = case when was = 'retrying' then max_attempts end,
      started_at = case when was = 'retrying' then started_at end,
      finished_at = null, expires_at = null, result = null, progress = null
    from chosen where job.id between chosen.id and chosen.id
    returning job.id, task, queue, priority
  )
  select count(*), "released_schema".wake_lane(task, queue, priority, due, min(id)) from reopened group by task, queue, priority;

  if 'retrying' = any (statuses) then
    perform "released_schema".free_keys(ids);
  end if;
end
$$;

CREATE FUNCTION released_schema.save_step(sequel jsonb, payloads text, step_name text, step_result text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
declare
  job constant "released_schema".jobs := "released_schema".fenced(sequel);
begin
  if job.id is null then
    return false;
  end if;
  insert into "released_schema".steps (job_id, name, result) values (job.id, step_name, step_result) on conflict do nothing;
  if found then
    perform "released_schema".chain_jobs(sequel, payloads, false);
  end if;
  return true;
end
$$;

CREATE FUNCTION released_schema.schedule_workflow(workflow bigint) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  due timestamptz;
  heads text[];
begin
  -- A wide fan-out is resumed for many steps at a time: 0.2 ms for each that is still to come, and at most a second.
  select least("released_schema".next_wake(workflow), case when finished > seen then now() + "released_schema".ms(least(outstanding * 0.2, 1000)) end)
  into due from "released_schema".workflows where job_id = workflow;

  update "released_schema".jobs set run_at = due
  where id = workflow and status = 'waiting' and due < coalesce(run_at, 'infinity')
  returning array["released_schema".wake_lane(task, queue, priority, run_at, id)] into heads;
  return coalesce(heads, '{}');
end
$$;

CREATE FUNCTION released_schema.slots_held(status released_schema.status) RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
  select case when status = 'running' then 1 else 0 end
$$;

CREATE FUNCTION released_schema.start_jobs(worker integer, locked tid[], task_max_attempts integer) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
  lines text;
begin
  with running as (
    update "released_schema".jobs
    set status = 'running', worker_id = worker, token = token + 1,
      -- A workflow that resumes is still in the same attempt.
      attempt = case when status = 'waiting' then attempt else attempt + 1 end,
      started_at = case when status = 'waiting' then started_at else now() end,
      max_attempts = coalesce((options -> 'maxAttempts')::integer, task_max_attempts)
    where ctid = any (locked)
    returning id, token, attempt, options, payload, run_at, created_at
  )
  select string_agg(
    concat(
      E'\n', id, E'\t', token, E'\t', attempt, E'\t', (date_part('epoch', now() - greatest(run_at, created_at)) * 1000)::bigint,
      E'\t', options, E'\t', replace(payload, E'\n', ' ')
    ),
    '' order by run_at, id
  )
  into lines from running;
  return coalesce(lines, '');
end
$$;

CREATE FUNCTION released_schema.start_limited(worker integer, ids bigint[], task_max_attempts integer) RETURNS text
    LANGUAGE plpgsql
    AS $$
declare
  locked tid[];
  changing tid[];
begin
  select array_agg(job.ctid) filter (where ready), array_agg(job.ctid) filter (where not ready) into locked, changing
  from unnest(ids) as given cross join lateral (
    select ctid, options is not null and options ? 'key' and parked_at is null as ready from "released_schema".jobs
    where id = given and finished_at is null and "released_schema".slots_held(status) = 0 for update skip locked
  ) as job;
  if changing is not null then
    with changed as (
      update "released_schema".jobs
      set run_at = coalesce(parked_at, run_at), parked_at = null, options = '{"key": ""}' || coalesce(options, '{}')
      where ctid = any (changing) returning ctid
    )
    select locked || array_agg(ctid) into locked from changed;
  end if;
  return "released_schema".start_jobs(worker, locked, task_max_attempts);
end
$$;

CREATE FUNCTION released_schema.starts_so_far(of_task text, of_key text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
begin
  return coalesce((
    select before + count from "released_schema".starts
    where task = of_task and key = of_key order by at desc, before desc limit 1
  ), 0);
end
$$;

CREATE FUNCTION released_schema.store_outputs(lines text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  perform "released_schema".store_progress(field[1]::bigint, field[2]::integer, field[4])
  from unnest(string_to_array(lines, E'\n')) as line, string_to_array(line, E'\t') as field
  where right(line, 1) <> E'\t';

  insert into "released_schema".outputs (job_id, token, round, attempt, output)
  select job.id, job.token, job.round, job.attempt, given.output
  from (
    select split_part(line, E'\t', 1)::bigint, split_part(line, E'\t', 2)::integer, split_part(line, E'\t', 3)
    from unnest(string_to_array(lines, E'\n')) as line
  ) as given (id, token, output)
  join "released_schema".jobs as job on job.id between given.id and given.id and "released_schema".live_token(job.status, job.token) = given.token
  where given.output <> ''
  on conflict do nothing;
end
$$;

CREATE FUNCTION released_schema.store_progress(job_id bigint, claim_token integer, value text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
begin
  update "released_schema".jobs set progress = value where id = job_id and "released_schema".live_token(status, token) = claim_token;
end
$$;

CREATE FUNCTION released_schema.survey() RETURNS SETOF text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  head record;
  last_lane bigint := -9223372036854775808;
  paused constant text[] := array(select name from "released_schema".paused_queues);
begin
  loop
    select "released_schema".lane_of(task, queue, priority) as lane, task, queue, priority, run_at, id into head
    from "released_schema".jobs
    where "released_schema".is_queued(jobs) and "released_schema".lane_of(task, queue, priority) > last_lane
    order by lane, run_at, id
    limit 1;
    exit when not found;
    last_lane := head.lane;
    continue when head.queue = any (paused);
    return next "released_schema".lane_head(head.task, head.queue, head.priority, head.run_at, head.id);
  end loop;
end
$$;

CREATE FUNCTION released_schema.suspend_workflow(sequel jsonb, payloads text) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  workflow constant "released_schema".jobs := "released_schema".fenced(sequel);
  heads text[] := '{}';
  steps record;
  added record;
begin
  if workflow.id is null then
    return heads;
  end if;
  -- Its steps have been cancelled already, and new ones would escape that.
  if exists (select from "released_schema".cancellations where job_id = workflow.id and token = workflow.token) then
    update "released_schema".jobs set status = 'waiting' where id = workflow.id;
    return heads;
  end if;
  insert into "released_schema".workflows (job_id, seen, outstanding)
  values (workflow.id, (sequel -> 'seen')::integer, (sequel -> 'outstanding')::integer)
  on conflict (job_id) do update set seen = excluded.seen, outstanding = excluded.outstanding;
  if workflow.round > 1 then
    heads := "released_schema".adopt_calls(workflow.id, workflow.round, sequel);
  end if;

  with asked as (
    select * from rows from (
      jsonb_to_recordset(sequel -> 'calls') as (index integer, signature text, pick integer, sleep double precision),
      unnest(string_to_array(payloads, E'\n'))
    ) as asked (index, signature, pick, sleep, payload)
    where (
      select true from "released_schema".calls as call
      where (call.workflow_id, call.round, call.index) = (workflow.id, workflow.round, asked.index)
    ) is null
  ), sleeps as (
    insert into "released_schema".calls (workflow_id, round, index, signature, wake_at)
    select workflow.id, workflow.round, index, signature, now() + "released_schema".ms(sleep) from asked where pick is null
  )
  select array_agg(index) as indexes, array_agg(signature) as signatures, array_agg(pick) as picks,
    string_agg(payload, E'\n') as payloads
  into steps from asked where pick is not null;

  if steps.indexes is not null then
    select * into added from "released_schema".add_children(workflow, sequel, steps.picks, steps.payloads);
    heads := heads || added.heads;
    insert into "released_schema".calls (workflow_id, round, index, signature, job_id)
    select workflow.id, workflow.round, step.*
    from unnest(steps.indexes, steps.signatures, string_to_array(added.new_ids, ',')::bigint[]) as step;
  end if;

  update "released_schema".jobs set status = 'waiting', run_at = null where id = workflow.id;
  return heads || "released_schema".schedule_workflow(workflow.id);
end
$$;

CREATE FUNCTION released_schema.to_micros(moment timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
  select (extract(epoch from moment) * 1000000)::bigint
$$;

CREATE FUNCTION released_schema.unfinished_tree(ids bigint[]) RETURNS bigint[]
    LANGUAGE sql
    AS $$
  with recursive tree (id) as (
    select unnest(ids)
    union
    select step.job_id from tree cross join lateral (
      select job_id from "released_schema".calls where workflow_id = tree.id and status is distinct from 'completed' offset 0
    ) as step
  )
  select array(select id from tree where (select finished_at is null from "released_schema".jobs where id = tree.id) order by id)
$$;

CREATE FUNCTION released_schema.unique_key(task text, given jsonb, payload text) RETURNS uuid
    LANGUAGE sql STABLE STRICT
    AS $$
  select left(encode(sha256(convert_to(jsonb_build_array(
    task, given, case when given = 'true' then "released_schema".comparable(payload) end
  )::text, 'UTF8')), 'hex'), 32)::uuid
$$;

CREATE FUNCTION released_schema.unpark_task(of_task text) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
declare
  heads text[];
begin
  perform "released_schema".lock_limits(null, array[of_task]);
  with unparked as (
    update "released_schema".jobs set run_at = parked_at, parked_at = null
    where options ? 'key' and finished_at is null and task = of_task and parked_at is not null
    returning queue, priority, run_at, id
  )
  select array_agg(head) into heads from (
    select "released_schema".wake_lane(of_task, queue, priority, min(run_at), min(id)) from unparked group by queue, priority
  ) as woken (head);
  return heads;
end
$$;

CREATE FUNCTION released_schema.wake_lane(task text, queue text, priority smallint, run_at timestamp with time zone, id bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
  return "released_schema".announce("released_schema".lane_head(task, queue, priority, run_at, id));
end
$$;

CREATE FUNCTION released_schema.workflow_history(workflow bigint, known_round integer, from_index integer, after_place integer) RETURNS text
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  this_round constant integer := round from "released_schema".jobs where id = workflow;
  last_place integer;
  last_seen integer;
  up_to integer;
  replayed integer;
  lines text;
begin
  if this_round is distinct from known_round then
    from_index := 0;
    after_place := 0;
  end if;
  perform "released_schema".end_sleeps(workflow);
  select finished, seen into last_place, last_seen from "released_schema".workflows where job_id = workflow;
  last_place := coalesce(last_place, 0);

  select coalesce(max(place), last_place), count(*) filter (where round = this_round and place <= last_seen),
    string_agg(concat(E'\n', index, E'\t', status, E'\t', job_id, E'\t', outcome), '' order by place) filter (where round = this_round)
  into up_to, replayed, lines
  from (
    select *, sum(octet_length(outcome)) over (order by place) - octet_length(outcome) as bytes_before
    from "released_schema".calls where workflow_id = workflow and place > after_place and place <= last_place
    order by place limit 10000
  ) as page
  where bytes_before < 4 * 1024 * 1024;

  return json_build_object(
    'round', this_round, 'upTo', up_to, 'more', up_to < last_place, 'replayed', replayed,
    'signatures', array(
      select signature from "released_schema".calls
      where workflow_id = workflow and round = this_round and index >= from_index order by index
    )
  )::text || coalesce(lines, '');
end
$$;

CREATE TABLE released_schema.activity (
    at timestamp with time zone NOT NULL,
    completed integer NOT NULL,
    failed integer NOT NULL,
    waited double precision NOT NULL
);

CREATE TABLE released_schema.calls (
    workflow_id bigint NOT NULL,
    round integer NOT NULL,
    index integer NOT NULL,
    signature text NOT NULL COLLATE pg_catalog."C",
    job_id bigint,
    wake_at timestamp with time zone,
    place integer,
    status released_schema.status,
    outcome text
);

CREATE TABLE released_schema.cancellations (
    job_id bigint NOT NULL,
    token integer NOT NULL
);

CREATE TABLE released_schema.defaults (
    only_row boolean DEFAULT true NOT NULL,
    ttl double precision NOT NULL,
    error_ttl double precision,
    CONSTRAINT defaults_only_row_check CHECK (only_row)
);

CREATE TABLE released_schema.failures (
    job_id bigint NOT NULL,
    token integer NOT NULL,
    round integer NOT NULL,
    attempt integer NOT NULL,
    at timestamp with time zone NOT NULL,
    cause text NOT NULL,
    error text NOT NULL,
    duration double precision,
    peak_memory bigint,
    late_at timestamp with time zone,
    late_result text,
    late_error text
);

ALTER TABLE released_schema.jobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_schema.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE released_schema.limit_locks (
    task text NOT NULL COLLATE pg_catalog."C",
    stalled boolean DEFAULT false NOT NULL
);

CREATE TABLE released_schema.outputs (
    job_id bigint NOT NULL,
    token integer NOT NULL,
    round integer NOT NULL,
    attempt integer NOT NULL,
    output text NOT NULL
);

CREATE TABLE released_schema.paused_queues (
    name text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE released_schema.runner_migrations (
    file text NOT NULL,
    applied_at timestamp with time zone NOT NULL
);

CREATE TABLE released_schema.schedules (
    task text NOT NULL COLLATE pg_catalog."C",
    signature text NOT NULL,
    ticked_at timestamp with time zone NOT NULL
);

CREATE TABLE released_schema.starts (
    task text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    before bigint NOT NULL,
    count integer NOT NULL
);

CREATE TABLE released_schema.steps (
    job_id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    result text NOT NULL
);

CREATE TABLE released_schema.tasks (
    name text NOT NULL COLLATE pg_catalog."C",
    file text NOT NULL,
    policy jsonb,
    problem text,
    seen_at timestamp with time zone NOT NULL
);

CREATE TABLE released_schema.workers (
    id integer NOT NULL,
    epoch integer DEFAULT 0,
    host text NOT NULL,
    pid integer NOT NULL,
    lease interval NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    policies jsonb DEFAULT '{}'::jsonb NOT NULL,
    children jsonb DEFAULT '[]'::jsonb NOT NULL
);

ALTER TABLE released_schema.workers ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_schema.workers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
    CYCLE
);

CREATE TABLE released_schema.workflows (
    job_id bigint NOT NULL,
    finished integer DEFAULT 0 NOT NULL,
    seen integer DEFAULT 0 NOT NULL,
    outstanding integer DEFAULT 0 NOT NULL
);

INSERT INTO released_schema.calls VALUES (11, 1, 0, 'echo izA8FIDqMXxVspnu', 12, NULL, 1, 'completed', '"step"');
INSERT INTO released_schema.calls VALUES (11, 1, 1, 'serial G2RTiSRzpGfQc3LU', 13, NULL, NULL, NULL, NULL);

INSERT INTO released_schema.defaults VALUES (true, 'Infinity', 'Infinity');

INSERT INTO released_schema.failures VALUES (2, 1, 1, 1, '2019-01-04 10:26:03.803342+00', 'error', '{"type":"RangeError","message":"not yet","module":"/app/runners/fragile.js","args":{},"stack":"RangeError: not yet\n    at Object.default [as run] (file:///app/runners/fragile.js:6:36)","causedBy":[]}', 4.89, 44920832, NULL, NULL, NULL);
INSERT INTO released_schema.failures VALUES (3, 1, 1, 1, '2019-01-04 10:26:03.814606+00', 'error', '{"type":"RangeError","message":"not yet","module":"/app/runners/fragile.js","args":{},"stack":"RangeError: not yet\n    at Object.default [as run] (file:///app/runners/fragile.js:6:36)","causedBy":[]}', 2.42, 45113344, NULL, NULL, NULL);
INSERT INTO released_schema.failures VALUES (4, 1, 1, 1, '2019-01-04 10:26:03.833295+00', 'crash', '{"type":"WorkerCrashedError","message":"The task''s process exited with code 3 (its child ran job 3 before)","module":null,"args":{"exitCode":3,"stderr":"","previousJobId":"3"},"stack":null,"causedBy":[]}', 5.85, 45113344, NULL, NULL, NULL);

INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (1, '2019-01-04 10:26:03.752907+00', '2019-01-04 10:26:03.752907+00', 'Infinity', 'Infinity', 'completed', 1, 1, 1, 0, 'echo', 'default', 1, 20, '2019-01-04 10:26:03.757084+00', '2019-01-04 10:26:03.781466+00', NULL, NULL, NULL, '{"text":"Größe \u0000 😀","z":1,"a":2}', '{"text":"Größe \u0000 😀","z":1,"a":2}', '1', NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (2, '2019-01-04 10:26:03.792968+00', '2019-01-04 10:26:03.792968+00', 'Infinity', 'Infinity', 'failed', 1, 1, 1, 0, 'fragile', 'default', 1, 1, '2019-01-04 10:26:03.794096+00', '2019-01-04 10:26:03.803342+00', NULL, NULL, '{"maxAttempts": 1}', '"dead"', NULL, NULL, NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (3, '2019-01-04 10:26:03.808985+00', '2117-01-04 22:26:03.814606+00', 'Infinity', 'Infinity', 'retrying', 1, 1, 1, 0, 'fragile', 'default', 1, 20, '2019-01-04 10:26:03.810126+00', NULL, NULL, NULL, '{"retryDelay": [2840184000000]}', '"retrying"', NULL, NULL, NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (4, '2019-01-04 10:26:03.822189+00', '2019-01-04 10:26:03.822189+00', 'Infinity', 'Infinity', 'crashed', 1, 1, 1, 0, 'crash', 'default', 1, 20, '2019-01-04 10:26:03.823393+00', '2019-01-04 10:26:03.833295+00', NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (5, '2019-01-04 10:26:03.836112+00', '2019-01-04 11:26:03.836112+00', 'Infinity', 'Infinity', 'cancelled', 0, 0, 1, 0, 'echo', 'default', NULL, NULL, NULL, '2019-01-04 10:26:03.838314+00', NULL, NULL, NULL, '"cancelled"', NULL, NULL, NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (6, '2019-01-04 10:26:03.84648+00', '2117-01-04 22:26:03.84648+00', 'Infinity', 'Infinity', 'pending', 0, 0, 1, 3, 'echo', 'default', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '"unique"', NULL, NULL, NULL, '8cd8dd87-e01c-3aee-a31e-dd6c0392da70');
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (7, '2019-01-04 10:26:03.850825+00', '2019-01-04 10:26:03.850825+00', 'Infinity', 'Infinity', 'pending', 0, 0, 1, 0, 'echo', 'mail', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '"paused"', NULL, NULL, NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (8, '2019-01-04 10:26:03.853061+00', '2019-01-04 10:26:03.853061+00', 'Infinity', 'Infinity', 'running', 1, 1, 1, 0, 'serial', 'default', 1, 20, '2019-01-04 10:26:03.855878+00', NULL, NULL, NULL, '{"key": "k"}', '1', NULL, NULL, NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (9, '2019-01-04 10:26:03.867648+00', NULL, 'Infinity', 'Infinity', 'pending', 0, 0, 1, 0, 'serial', 'default', NULL, NULL, NULL, NULL, NULL, NULL, '{"key": "k"}', '2', NULL, NULL, '2019-01-04 10:26:03.867648+00', NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (10, '2019-01-04 10:26:03.86878+00', NULL, 'Infinity', 'Infinity', 'pending', 0, 0, 1, 0, 'serial', 'default', NULL, NULL, NULL, NULL, NULL, NULL, '{"key": "k"}', '3', NULL, NULL, '2019-01-04 10:26:03.86878+00', NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (12, '2019-01-04 10:26:03.921436+00', '2019-01-04 10:26:03.921436+00', 'Infinity', 'Infinity', 'completed', 1, 1, 1, 0, 'echo', 'default', 1, 20, '2019-01-04 10:26:03.92416+00', '2019-01-04 10:26:03.94296+00', NULL, 11, '{"workflow": "11"}', '"step"', '"step"', '1', NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (11, '2019-01-04 10:26:03.872605+00', NULL, 'Infinity', 'Infinity', 'waiting', 1, 2, 1, 0, 'flow', 'default', 1, 20, '2019-01-04 10:26:03.887343+00', NULL, NULL, NULL, NULL, '{}', NULL, NULL, NULL, NULL);
INSERT INTO released_schema.jobs OVERRIDING SYSTEM VALUE VALUES (13, '2019-01-04 10:26:03.955669+00', NULL, 'Infinity', 'Infinity', 'pending', 0, 0, 1, 0, 'serial', 'default', NULL, NULL, NULL, NULL, NULL, 11, '{"key": "k", "workflow": "11"}', '4', NULL, NULL, '2019-01-04 10:26:03.955669+00', NULL);

INSERT INTO released_schema.limit_locks VALUES ('serial', false);

INSERT INTO released_schema.outputs VALUES (1, 1, 1, 1, '"echoing\n"');
INSERT INTO released_schema.outputs VALUES (12, 1, 1, 1, '"echoing\n"');

INSERT INTO released_schema.paused_queues VALUES ('mail');

INSERT INTO released_schema.runner_migrations VALUES ('001_tables.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('002_time.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('003_add_jobs.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('004_settle.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('005_claim.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('006_survey.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('007_chain.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('008_retry_and_delete.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('009_resume_workflows.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('010_suspend_workflows.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('011_exchange.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('012_limits.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('013_claim_limited.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('014_cancel.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('015_enqueue.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('016_error_groups.sql', '2019-01-04 10:26:02.921718+00');
INSERT INTO released_schema.runner_migrations VALUES ('017_outcomes.sql', '2019-01-04 10:26:02.921718+00');

INSERT INTO released_schema.schedules VALUES ('yearly', '@yearly UTC', '2019-01-04 10:26:03.72+00');

INSERT INTO released_schema.starts VALUES ('serial', '', '2019-01-04 10:26:03.859546+00', '2019-01-04 10:26:04.859546+00', 0, 1);

INSERT INTO released_schema.steps VALUES (2, 'first', '"before"');
INSERT INTO released_schema.steps VALUES (3, 'first', '"before"');

INSERT INTO released_schema.tasks VALUES ('crash', '/app/runners/crash.js', '{"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}', NULL, '2019-01-04 10:26:03.641484+00');
INSERT INTO released_schema.tasks VALUES ('fragile', '/app/runners/fragile.js', '{"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}', NULL, '2019-01-04 10:26:03.664209+00');
INSERT INTO released_schema.tasks VALUES ('echo', '/app/runners/echo.js', '{"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}', NULL, '2019-01-04 10:26:03.677157+00');
INSERT INTO released_schema.tasks VALUES ('serial', '/app/runners/serial.js', '{"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "rateLimit": {"per": 1000, "limit": 100, "perKey": false}, "retryBase": 1000, "isWorkflow": false, "retryDelay": [0], "concurrency": {"limit": 1, "perKey": true}, "maxAttempts": 20, "retryOnCrash": true}', NULL, '2019-01-04 10:26:03.692343+00');
INSERT INTO released_schema.tasks VALUES ('flow', '/app/runners/flow.js', '{"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": true, "maxAttempts": 20, "retryOnCrash": true}', NULL, '2019-01-04 10:26:03.697005+00');
INSERT INTO released_schema.tasks VALUES ('yearly', '/app/runners/yearly.js', '{"cron": {"payload": "{}", "schedule": "@yearly", "timeZone": "UTC"}, "matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}', NULL, '2019-01-04 10:26:03.71734+00');

INSERT INTO released_schema.workers OVERRIDING SYSTEM VALUE VALUES (1, 0, 'vm', 12392, '00:00:02', '2019-01-04 10:26:05.803586+00', '{"echo": {"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}, "flow": {"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": true, "maxAttempts": 20, "retryOnCrash": true}, "crash": {"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}, "serial": {"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "rateLimit": {"per": 1000, "limit": 100, "perKey": false}, "retryBase": 1000, "isWorkflow": false, "retryDelay": [0], "concurrency": {"limit": 1, "perKey": true}, "maxAttempts": 20, "retryOnCrash": true}, "yearly": {"cron": {"payload": "{}", "schedule": "@yearly", "timeZone": "UTC"}, "matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}, "fragile": {"matches": {"crash": "retry", "memory": "retry", "timeout": "retry", "shutdown": "retry"}, "timeout": 300000, "retryCap": 3600000, "maxMemory": null, "retryBase": 1000, "isWorkflow": false, "maxAttempts": 20, "retryOnCrash": false}}', '[{}, {}, {}]');

INSERT INTO released_schema.workflows VALUES (11, 1, 1, 1);

SELECT pg_catalog.setval('released_schema.jobs_id_seq', 13, true);

SELECT pg_catalog.setval('released_schema.workers_id_seq', 1, true);

ALTER TABLE ONLY released_schema.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (workflow_id, round, index);

ALTER TABLE ONLY released_schema.cancellations
    ADD CONSTRAINT cancellations_pkey PRIMARY KEY (job_id);

ALTER TABLE ONLY released_schema.defaults
    ADD CONSTRAINT defaults_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY released_schema.failures
    ADD CONSTRAINT failures_pkey PRIMARY KEY (job_id, token);

ALTER TABLE ONLY released_schema.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id) WITH (fillfactor='30', deduplicate_items=off);

ALTER TABLE ONLY released_schema.limit_locks
    ADD CONSTRAINT limit_locks_pkey PRIMARY KEY (task);

ALTER TABLE ONLY released_schema.outputs
    ADD CONSTRAINT outputs_pkey PRIMARY KEY (job_id, token);

ALTER TABLE ONLY released_schema.paused_queues
    ADD CONSTRAINT paused_queues_pkey PRIMARY KEY (name);

ALTER TABLE ONLY released_schema.runner_migrations
    ADD CONSTRAINT runner_migrations_pkey PRIMARY KEY (file);

ALTER TABLE ONLY released_schema.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (task);

ALTER TABLE ONLY released_schema.starts
    ADD CONSTRAINT starts_pkey PRIMARY KEY (task, key, at, before);

ALTER TABLE ONLY released_schema.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (job_id, name);

ALTER TABLE ONLY released_schema.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (name);

ALTER TABLE ONLY released_schema.workers
    ADD CONSTRAINT workers_id_epoch_key UNIQUE (id, epoch);

ALTER TABLE ONLY released_schema.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);

ALTER TABLE ONLY released_schema.workflows
    ADD CONSTRAINT workflows_pkey PRIMARY KEY (job_id);

CREATE INDEX activity_by_time ON released_schema.activity USING btree (at);

CREATE INDEX calls_by_job ON released_schema.calls USING btree (job_id) WHERE (job_id IS NOT NULL);

CREATE INDEX calls_finished ON released_schema.calls USING btree (workflow_id, place) WHERE (place IS NOT NULL);

CREATE INDEX calls_sleeping ON released_schema.calls USING btree (workflow_id, wake_at) WHERE ((place IS NULL) AND (wake_at IS NOT NULL));

CREATE INDEX jobs_expiring ON released_schema.jobs USING btree (expires_at) WHERE (expires_at IS NOT NULL);

CREATE INDEX jobs_keys ON released_schema.jobs USING btree (task, released_schema.slots_held(status), released_schema.key_of(options) COLLATE "C", queue, priority, COALESCE(parked_at, run_at), id) WHERE ((options ? 'key'::text) AND (finished_at IS NULL));

CREATE INDEX jobs_lanes ON released_schema.jobs USING btree (released_schema.lane_of(task, queue, priority), run_at, id) WITH (fillfactor='100', deduplicate_items=off) WHERE ((status = ANY (ARRAY['pending'::released_schema.status, 'retrying'::released_schema.status, 'waiting'::released_schema.status])) AND (run_at IS NOT NULL));

CREATE INDEX jobs_running ON released_schema.jobs USING btree (worker_id) WHERE (status = 'running'::released_schema.status);

CREATE UNIQUE INDEX jobs_unique ON released_schema.jobs USING btree (unique_key) WHERE ((unique_key IS NOT NULL) AND (finished_at IS NULL));

CREATE INDEX jobs_unsuccessful ON released_schema.jobs USING btree (id) WHERE (status = ANY (ARRAY['failed'::released_schema.status, 'crashed'::released_schema.status, 'cancelled'::released_schema.status]));

CREATE INDEX starts_expiring ON released_schema.starts USING btree (expires_at);

