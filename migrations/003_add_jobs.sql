-- Where a lane's waiting jobs begin: [task, queue, priority, run_at, id, milliseconds until it is due].
create function runner.lane_head(task text, queue text, priority smallint, run_at timestamptz, id bigint) returns text
language sql volatile as $$
  select json_build_array(
    task, queue, priority, runner.to_micros(run_at), id, extract(epoch from run_at - clock_timestamp()) * 1000
  )::text
$$;

-- Whatever makes a job wait in a lane calls this, once for each lane, with a place at or before that job's.
-- Returns what it announces.
create function runner.wake_lane(task text, queue text, priority smallint, run_at timestamptz, id bigint) returns text
language plpgsql volatile as $$
declare
  head constant text := runner.lane_head(task, queue, priority, run_at, id);
begin
  perform pg_notify('runner', head);
  return head;
end
$$;

-- `payloads` has one line for each job, and `picks` says which of `envelopes` (from 1) holds the rest of it.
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
  envelope jsonb;
  ids bigint[];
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
  end loop;

  with added as (
    insert into runner.jobs (created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, payload)
    select created, coalesce(parent_ttl, (select ttl from runner.defaults)),
      coalesce(parent_error_ttl, (select coalesce(error_ttl, ttl) from runner.defaults)), parent,
      tasks[pick], queues[pick], priorities[pick], run_ats[pick], option_sets[pick], payload
    from (select unnest(picks) as pick, unnest(string_to_array(payloads, E'\n')) as payload) as given
    returning id
  )
  select array_agg(id) into ids from added;

  if cardinality(tasks) = 1 then
    -- An assignment needs no plan, which a lone job's latency shows.
    heads := array[runner.wake_lane(tasks[1], queues[1], priorities[1], run_ats[1], ids[1])];
  else
    heads := array(
      select runner.wake_lane(task, queue, priority, min(run_at), ids[1])
      from unnest(tasks, queues, priorities, run_ats) as lane (task, queue, priority, run_at)
      group by task, queue, priority
    );
  end if;

  new_ids := array_to_string(ids, ',');
end
$$;
