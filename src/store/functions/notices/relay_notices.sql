-- Sends the notices that producers have left, merged into one for each lane, and counts the crowded ones.
-- `since` is the `snapshot` of the caller's last call. Only the transactions that it did not see are looked up, so the
-- rows deleted before cost nothing, even while an old snapshot keeps them.
-- With `extend`, producers go on leaving notices for that many milliseconds, unless another worker is relaying.
-- `until` is null then. Otherwise the caller passes it back as `own_until`.
create or replace function runner.relay_notices(
  since pg_snapshot, extend double precision, own_until bigint,
  out snapshot pg_snapshot, out crowded integer, out until bigint
)
language plpgsql volatile
set plan_cache_mode = force_generic_plan
set enable_seqscan = off
set jit = off
as $$
declare
  moment constant timestamptz := runner.clock_timestamp();
  stored constant bigint := pg_sequence_last_value('runner.relayed_until');
begin
  -- Losing this commit would lose only notices, which the workers' polls make up for.
  perform set_config('synchronous_commit', 'off', true);
  if extend is not null and (stored = own_until or (stored > runner.to_micros(moment)) is not true) then
    until := setval('runner.relayed_until', runner.to_micros(moment + runner.ms(extend)));
  end if;

  with taken as (
    delete from runner.left_notices as given
    where xid >= coalesce(pg_snapshot_xmax(since), '0') or xid = any (array(select pg_snapshot_xip(since)))
    returning given.crowded, notice::jsonb as head
  ), sent as (
    -- The fields are in the order that lane_head gives them.
    select count(*) filter (where taken.crowded) as count, runner.wake_lane(
      head ->> 0, head ->> 1, (head -> 2)::smallint, runner.from_micros(min((head -> 3)::bigint)), min((head -> 4)::bigint)
    )
    from taken group by head ->> 0, head ->> 1, head -> 2
  )
  select pg_current_snapshot(), coalesce(sum(count), 0) into snapshot, crowded from sent;
end
$$;
