-- Stores jobs and wakes their lanes.
-- An envelope is all of a job but its payload: {task, queue, priority, runAt, delay, unique, options}. Jobs often share
-- one, so `envelopes` has each once, and `picks` has the index (from 1) of each job's. A null `picks` means the first
-- for all. `payloads` has a line for each job.
-- `new_ids` is the ids in order, joined by commas, and `heads` the notices sent.
create or replace function runner.add_jobs(
  envelopes jsonb, picks integer[], payloads text,
  parent bigint = null, parent_ttl double precision = null, parent_error_ttl double precision = null,
  out new_ids text, out heads text[]
)
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set jit = off
as $$
declare
  -- Not the transaction's time: the caller's transaction may have begun long ago.
  created constant timestamptz := runner.clock_timestamp();
  lines constant text[] := string_to_array(payloads, E'\n');
  -- An assignment skips the executor, which `perform` would start.
  jumped constant boolean := runner.skip_lost_ids();
  tasks text[];
  queues text[];
  priorities smallint[];
  run_ats timestamptz[];
  option_sets jsonb[];
  uniques jsonb[];
  debounce_keys uuid[];
  envelope jsonb;
  ids bigint[];
  has_large boolean;
  first_id bigint;
  chosen integer;
  job runner.jobs;
  jobs runner.jobs[];
  callers_timeout text;
  debounced record;
  first_run_at timestamptz;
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
    elsif option_sets[i] ? 'debounce' then
      debounce_keys[i] := runner.debounce_key(tasks[i], option_sets[i], started => false);
    end if;
  end loop;

  if uniques is null and debounce_keys is null then
    with added as (
      insert into runner.unfinished_jobs (
        created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, tiny_payload, payload_size
      )
      select created, coalesce(parent_ttl, (select ttl from runner.defaults)),
        coalesce(parent_error_ttl, (select coalesce(error_ttl, ttl) from runner.defaults)), parent,
        tasks[pick], queues[pick], priorities[pick], run_ats[pick], option_sets[pick],
        case when runner.is_tiny(payload) then payload end,
        case when not runner.is_tiny(payload) then octet_length(payload) end
      from (
        select coalesce(pick, 1) as pick, payload from (select unnest(picks) as pick, unnest(lines) as payload) as line
      ) as given
      returning id, payload_size
    )
    select array_agg(id), count(payload_size) > 0 into ids, has_large from added;
    if has_large then
      insert into runner.payloads (job_id, payload)
      select * from (select unnest(ids), unnest(lines) as payload) as line where not runner.is_tiny(payload);
    end if;
    first_id := ids[1];
  else
    select created, coalesce(parent_ttl, ttl), coalesce(parent_error_ttl, error_ttl, ttl), parent
    into job.created_at, job.ttl, job.error_ttl, job.parent_id
    from runner.defaults;
    -- Subscripts in the loop's query would each walk their array from its start.
    for chosen, job.payload in select unnest(picks), unnest(lines) loop
      chosen := coalesce(chosen, 1);
      job.id := nextval('runner.jobs_id_seq');
      job.task := tasks[chosen];
      job.queue := queues[chosen];
      job.priority := priorities[chosen];
      job.run_at := run_ats[chosen];
      job.options := option_sets[chosen];
      job.unique_key := coalesce(debounce_keys[chosen], runner.unique_key(job.task, uniques[chosen], job.payload));
      jobs := jobs || job;
    end loop;

    -- A key may be held by a transaction that stays open, and a worker must not wait for that.
    callers_timeout := current_setting('lock_timeout');
    if parent is not null then
      perform set_config('lock_timeout', '10ms', true);
    end if;
    if debounce_keys is not null then
      debounced := runner.add_debounced_jobs(jobs);
      ids := debounced.ids;
      first_run_at := debounced.first_run_at;
      first_id := debounced.first_id;
    end if;
    if ids is null or array_position(ids, null) is not null then
      ids := runner.add_unique_jobs(jobs, ids);
    end if;
    callers_timeout := set_config('lock_timeout', callers_timeout, true);
    first_id := least(first_id, (jobs[1]).id);
  end if;

  if cardinality(tasks) = 1 then
    -- An assignment skips the executor, which makes adding a single job measurably quicker.
    heads := array[runner.announce_added(
      runner.lane_head(tasks[1], queues[1], priorities[1], least(run_ats[1], first_run_at), first_id)
    )];
  else
    heads := array(
      select runner.announce_added(runner.lane_head(task, queue, priority, least(min(run_at), first_run_at), first_id))
      from unnest(tasks, queues, priorities, run_ats) as lane (task, queue, priority, run_at)
      group by task, queue, priority
    );
  end if;

  new_ids := array_to_string(ids, ',');
end
$$;
