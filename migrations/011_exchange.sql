-- A worker's whole turn in one commit: settle what has ended, then claim. Null arguments mean nothing of that kind.
-- `sequels` are the jobs that completed ones have chained, and the workflows that must wait. `step_ids` are the
-- settled jobs that are steps, and `workflow_ids` every workflow that either concerns.
-- `lanes` is [[task, queue, priority, run_at, id, slots, ahead, max attempts]].
--
-- The first row lists the lanes that settling has woken, so that a worker which gets no notifications still finds the
-- jobs that it has added or put back. Then comes one row for each of `lanes`.
--
-- The settings keep a plan that was cached while the table was empty from scanning it once it is large.
create function runner.exchange(
  done_ids bigint[], done_tokens integer[], done_ttls double precision[], results text,
  decisions jsonb, errors text,
  released jsonb, outputs text,
  sequels jsonb, sequel_payloads text[], workflow_ids bigint[], step_ids bigint[],
  worker integer, worker_epoch integer, lanes jsonb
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
  lane jsonb;
begin
  if workflow_ids is not null then
    -- All at once and in order, so that two workers cannot deadlock.
    perform from runner.workflows where job_id = any (workflow_ids) order by job_id for no key update;
  end if;
  if outputs is not null then
    perform runner.store_outputs(outputs);
  end if;
  for i in 1 .. coalesce(jsonb_array_length(sequels), 0) loop
    woken := woken || case
      when sequels -> (i - 1) ? 'calls' then runner.suspend_workflow(sequels -> (i - 1), sequel_payloads[i])
      else runner.chain_jobs(sequels -> (i - 1), sequel_payloads[i])
    end;
  end loop;
  if done_ids is not null then
    perform runner.complete_jobs(done_ids, done_tokens, done_ttls, results);
  end if;
  if decisions is not null then
    woken := woken || runner.fail_jobs(decisions, errors);
  end if;
  if released is not null then
    woken := woken || runner.release_jobs(released);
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
  perform from runner.workers where id = worker and epoch = worker_epoch and expires_at > now() for key share;
  if not found then
    return;
  end if;

  for i in 0 .. jsonb_array_length(lanes) - 1 loop
    lane := lanes -> i;
    return next runner.claim_jobs(
      worker, lane ->> 0, lane ->> 1, (lane -> 2)::smallint, runner.from_micros((lane -> 3)::bigint),
      (lane -> 4)::bigint, (lane -> 5)::integer, (lane -> 6)::integer, (lane -> 7)::integer
    );
  end loop;
end
$$;
