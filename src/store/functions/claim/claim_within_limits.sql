-- Claims for a task with limits, whose lock the caller holds. Nothing is prefetched. `limits` is {concurrency: {limit,
-- perKey}, rateLimit: {limit, per, perKey}}, as the worker has them.
-- `stall` is set if the task can start nothing more for now: the milliseconds after which to ask again.
create or replace function runner.claim_within_limits(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  slots integer, limits jsonb, task_max_attempts integer,
  out lines text, out taken integer, out stall double precision, out next_run_at timestamptz, out next_id bigint
)
language plpgsql volatile as $$
declare
  allowed record;
  room integer;
  claimed record;
  started record;
  held bigint[];
begin
  if limits -> 'concurrency' -> 'perKey' = 'false' then
    held := runner.slot_holders(lane_task);
  end if;
  -- Tells allowance whether it has to look for holds.
  if (select true from runner.holds where task = lane_task and until > runner.now() limit 1) then
    limits := limits || '{"hasHolds": true}';
  end if;
  allowed := runner.allowance(lane_task, null, limits, runner.now(), held);
  room := least(slots, allowed.slots, allowed.starts);
  if limits -> 'concurrency' -> 'perKey' = 'true' or limits -> 'rateLimit' -> 'perKey' = 'true' then
    claimed := runner.claim_per_key(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, room, limits, task_max_attempts
    );
    started := claimed;
  else
    claimed := runner.choose_oldest(lane_task, lane_queue, lane_priority, from_run_at, from_id, room);
    started := runner.start_jobs(worker, claimed.locked, task_max_attempts, limited => true);
  end if;
  taken := cardinality(started.ids);
  if allowed.starts is not null then
    perform runner.count_starts(lane_task, null, limits, runner.clock_timestamp(), taken);
  end if;

  if taken = allowed.starts then
    stall := runner.ms_until(allowed.next_start_at);
  elsif taken = allowed.slots then
    -- Until free_keys announces a free slot.
    stall := 'Infinity';
  end if;
  -- A claim under other limits does not keep the list of holders, so it leaves them unknown.
  update runner.limit_states
  set holders = case when held is not null then held || started.ids end,
    stalled = stalled or (stall = 'Infinity') is true
  where ctid = (select runner.limit_state(lane_task));
  lines := started.lines;
  next_run_at := claimed.next_run_at;
  next_id := claimed.next_id;
end
$$;
