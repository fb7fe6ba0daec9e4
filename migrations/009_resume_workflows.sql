-- A workflow's calls get their places in the order in which they finish, under the lock on its row in `workflows`.
-- So what a replay has read of that order never changes, and never has a gap that is filled later.

create function runner.next_wake(workflow bigint) returns timestamptz
language sql stable as $$
  select wake_at from runner.calls
  where workflow_id = workflow and place is null and wake_at is not null order by wake_at limit 1
$$;

-- Gives the next places to the calls listed, which have finished.
create function runner.place_calls(workflow bigint, finished_calls tid[]) returns void
language plpgsql volatile as $$
declare
  last integer;
begin
  update runner.workflows set finished = finished + cardinality(finished_calls) where job_id = workflow
  returning finished - cardinality(finished_calls) into last;

  update runner.calls as call
  set place = last + done.rank, (status, outcome) = (
    select coalesce(call.status, job.status, 'completed'), coalesce(call.outcome, job.result, (
      select error from runner.failures where job_id = job.id order by token desc limit 1
    ), 'null')
    from (select) as one left join (select * from runner.jobs where id = call.job_id limit 1) as job on true
  )
  from unnest(finished_calls) with ordinality as done (ctid_of, rank)
  where call.ctid = done.ctid_of;
end
$$;

create function runner.end_sleeps(workflow bigint) returns void
language plpgsql volatile as $$
begin
  if runner.next_wake(workflow) <= now() then
    perform from runner.workflows where job_id = workflow for no key update;
    perform runner.place_calls(workflow, array(
      select ctid from runner.calls
      where workflow_id = workflow and place is null and wake_at <= now() order by wake_at, index
    ));
  end if;
end
$$;

-- Makes a waiting workflow due when it next has something to see. Returns the lanes that it has woken.
create function runner.schedule_workflow(workflow bigint) returns text[]
language plpgsql volatile as $$
declare
  due timestamptz;
  heads text[];
begin
  -- A wide fan-out is resumed for many steps at a time: 0.2 ms for each that is still to come, and at most a second.
  select least(runner.next_wake(workflow), case when finished > seen then now() + runner.ms(least(outstanding * 0.2, 1000)) end)
  into due from runner.workflows where job_id = workflow;

  update runner.jobs set run_at = due
  where id = workflow and status = 'waiting' and due < coalesce(run_at, 'infinity')
  returning array[runner.wake_lane(task, queue, priority, run_at, id)] into heads;
  return coalesce(heads, '{}');
end
$$;

-- Tells their workflows of those of these jobs that have finished. Returns the lanes that it has woken.
create function runner.finish_steps(ids bigint[]) returns text[]
language plpgsql volatile as $$
declare
  batch record;
  heads text[] := '{}';
begin
  for batch in
    select call.workflow_id, array_agg(call.ctid order by step.rank) as calls
    from unnest(ids) with ordinality as step (id, rank)
    -- Subqueries, so that a plan cached while the tables were empty is still one lookup for each step.
    cross join lateral (select ctid, workflow_id, place from runner.calls where job_id = step.id limit 1) as call
    where call.place is null and (select finished_at from runner.jobs where id = step.id) is not null
    group by call.workflow_id
  loop
    -- A sleep that is over came first, even if no worker has been there to see it.
    perform runner.end_sleeps(batch.workflow_id);
    perform runner.place_calls(batch.workflow_id, batch.calls);
    update runner.workflows set outstanding = greatest(outstanding - cardinality(batch.calls), 0)
    where job_id = batch.workflow_id;
    heads := heads || runner.schedule_workflow(batch.workflow_id);
  end loop;
  return heads;
end
$$;

-- What a replay needs, beyond what it has from `known_round`: the signatures of the calls from `from_index` on, and a
-- page of the calls that finished after `after_place`. The first line is {round, upTo, more, replayed, signatures}.
-- Each further line is a finished call: index, status, job id and outcome, split by tabs.
create function runner.workflow_history(workflow bigint, known_round integer, from_index integer, after_place integer)
returns text
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set jit = off
as $$
declare
  this_round constant integer := round from runner.jobs where id = workflow;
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
  perform runner.end_sleeps(workflow);
  select finished, seen into last_place, last_seen from runner.workflows where job_id = workflow;
  last_place := coalesce(last_place, 0);

  select coalesce(max(place), last_place), count(*) filter (where round = this_round and place <= last_seen),
    string_agg(concat(E'\n', index, E'\t', status, E'\t', job_id, E'\t', outcome), '' order by place) filter (where round = this_round)
  into up_to, replayed, lines
  from (
    select *, sum(octet_length(outcome)) over (order by place) - octet_length(outcome) as bytes_before
    from runner.calls where workflow_id = workflow and place > after_place and place <= last_place
    order by place limit 10000
  ) as page
  where bytes_before < 4 * 1024 * 1024;

  return json_build_object(
    'round', this_round, 'upTo', up_to, 'more', up_to < last_place, 'replayed', replayed,
    'signatures', array(
      select signature from runner.calls
      where workflow_id = workflow and round = this_round and index >= from_index order by index
    )
  )::text || coalesce(lines, '');
end
$$;
