-- Claims for a task with limits, whose lock the caller holds. Nothing is prefetched. `limits` is {concurrency: {limit,
-- perKey}, rateLimit: {limit, per, perKey}}, as the worker has them.
-- `stall` is set if the task can start nothing more for now: the milliseconds after which to ask again.
create or replace function runner.claim_within_limits(
  worker integer, lane_task text, lane_queue text, lane_priority smallint, from_run_at timestamptz, from_id bigint,
  slots integer, limits jsonb, task_max_attempts integer,
  out lines text, out stall double precision, out next_run_at timestamptz, out next_id bigint
)
language plpgsql volatile as $$
declare
  allowed record;
  room integer;
  claimed record;
  taken integer;
  held bigint[];
begin
  if limits -> 'concurrency' -> 'perKey' = 'false' then
    held := runner.slot_holders(lane_task);
  end if;
  allowed := runner.allowance(lane_task, null, limits, runner.now(), held);
  room := least(slots, allowed.slots, allowed.starts);
  if limits -> 'concurrency' -> 'perKey' = 'true' or limits -> 'rateLimit' -> 'perKey' = 'true' then
    claimed := runner.claim_per_key(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, room, limits, task_max_attempts
    );
  else
    claimed := runner.claim_oldest(
      worker, lane_task, lane_queue, lane_priority, from_run_at, from_id, room, task_max_attempts
    );
  end if;
  taken := cardinality(claimed.chosen);
  if allowed.starts is not null then
    perform runner.count_starts(lane_task, null, limits, runner.clock_timestamp(), taken);
  end if;

  if taken = allowed.starts then
    stall := runner.ms_until(allowed.next_start_at);
  elsif taken = allowed.slots then
    -- Until free_keys announces a free slot.
    stall := 'Infinity';
  elsif taken > 0 and claimed.lines = '' then
    -- Someone else has those jobs locked.
    stall := 10;
  end if;
  -- A claim under other limits does not keep the list of holders, so it leaves them unknown.
  update runner.limit_states
  set holders = case when held is not null then held || claimed.chosen end,
    stalled = stalled or (stall = 'Infinity') is true
  where ctid = (select runner.limit_state(lane_task));
  lines := claimed.lines;
  next_run_at := claimed.next_run_at;
  next_id := claimed.next_id;
end
$$;
