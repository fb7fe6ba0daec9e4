-- A worker's whole turn in one commit: settle what has ended, then claim. Null arguments mean nothing of that kind.
-- `sequels` are the jobs that completed ones have chained, and the workflows that must wait. `step_ids` are the
-- settled jobs that are steps, and `workflow_ids` every workflow that either concerns. `keyed_ids` are those with a key.
-- `lanes` is [[task, queue, priority, run_at, id, slots, ahead, max attempts, limits]], and `limited` their tasks that
-- have limits.
--
-- The first row lists the notices that settling has sent, so that a worker which gets no notifications still finds the
-- jobs that it has added or put back. Then comes one row for each of `lanes`.
--
-- The settings keep a plan that was cached while the table was empty from scanning it once it is large.
create function runner.exchange(
  done_ids bigint[], run_ends integer[], done_tokens integer[], done_ttls double precision[], results text,
  decisions jsonb, errors text,
  released jsonb, outputs text,
  sequels jsonb, sequel_payloads text[], workflow_ids bigint[], step_ids bigint[], keyed_ids bigint[],
  worker integer, worker_epoch integer, lanes jsonb, limited text[]
) returns setof text
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set enable_bitmapscan = off
set enable_hashjoin = off
set enable_mergejoin = off
set jit = off
as $$
declare
  woken text[] := '{}';
  completed integer;
  sequel jsonb;
  lane jsonb;
  paused text[];
begin
  if keyed_ids is not null or limited is not null then
    perform runner.lock_limits(keyed_ids, limited);
  end if;
  if workflow_ids is not null then
    -- All at once and in order, so that two workers cannot deadlock.
    perform from runner.workflows where job_id = any (workflow_ids) order by job_id for no key update;
  end if;
  if outputs is not null then
    perform runner.store_outputs(outputs);
  end if;
  for i in 1 .. coalesce(jsonb_array_length(sequels), 0) loop
    sequel := sequels -> (i - 1);
    if sequel ? 'calls' then
      woken := woken || runner.suspend_workflow(sequel, sequel_payloads[i]);
    elsif not sequel @? '$.envelopes[*].unique' then
      woken := woken || runner.chain_jobs(sequel, sequel_payloads[i], true);
    else
      begin
        woken := woken || runner.chain_jobs(sequel, sequel_payloads[i], true);
      exception when lock_not_available then
        -- An open transaction has one of the keys. The job stays running, and its worker tries again.
        done_tokens[array_position(done_ids, (sequel ->> 'id')::bigint)] := null;
        woken := woken || jsonb_build_object('deferred', sequel -> 'id')::text;
      end;
    end if;
  end loop;
  if done_ids is not null then
    -- An assignment needs no plan of its own, as `perform` would.
    completed := runner.complete_jobs(done_ids, run_ends, done_tokens, done_ttls, results);
  end if;
  if decisions is not null then
    woken := woken || runner.fail_jobs(decisions, errors);
  end if;
  if released is not null then
    woken := woken || runner.release_jobs(released);
  end if;
  if coalesce(decisions, released, sequels) is not null then
    if exists (select from runner.cancellations) then
      perform runner.close_cancelled(array(
        select job_id
        from jsonb_to_recordset(coalesce(decisions, '[]') || coalesce(released, '[]') || coalesce(sequels, '[]'))
          as settled (id bigint, token integer)
        join runner.cancellations as asked on asked.job_id = settled.id and asked.token = settled.token
      ));
    end if;
  end if;
  if keyed_ids is not null then
    woken := woken || runner.free_keys(keyed_ids);
  end if;
  if step_ids is not null then
    woken := woken || runner.finish_steps(step_ids);
  end if;
  return next '[' || array_to_string(woken, ',') || ']';
  if lanes is null then
    return;
  end if;

  -- The lock holds off a change of epoch until this commits. So once a worker has moved to a new epoch, or its lease
  -- has been revoked, no claim that was still on its way can land.
  select array(select name from runner.paused_queues) into paused
  from runner.workers where id = worker and epoch = worker_epoch and expires_at > now() for key share;
  if not found then
    return;
  end if;

  for i in 0 .. jsonb_array_length(lanes) - 1 loop
    lane := lanes -> i;
    if lane ->> 1 = any (paused) then
      return next '[false,null]';
    elsif lane ->> 8 is null then
      return next runner.claim_jobs(
        worker, lane ->> 0, lane ->> 1, (lane -> 2)::smallint, runner.from_micros((lane -> 3)::bigint),
        (lane -> 4)::bigint, (lane -> 5)::integer, (lane -> 6)::integer, (lane -> 7)::integer
      );
    else
      return next runner.claim_limited(
        worker, lane ->> 0, lane ->> 1, (lane -> 2)::smallint, runner.from_micros((lane -> 3)::bigint),
        (lane -> 4)::bigint, (lane -> 5)::integer, lane -> 8, (lane -> 7)::integer
      );
    end if;
  end loop;
end
$$;
