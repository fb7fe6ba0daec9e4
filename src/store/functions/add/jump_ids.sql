-- Does the jump for skip_lost_ids, and says whether it was still to be done. It has its owner's rights, since a role
-- that adds jobs need not be allowed to set sequences.
create or replace function runner.jump_ids() returns boolean
language plpgsql volatile security definer
set search_path = pg_catalog, pg_temp
as $$
declare
  timeline constant bigint := runner.current_timeline();
  last_timeline bigint;
  jumps bigint;
begin
  perform pg_advisory_xact_lock(hashtext('pg-runner ids'), 'runner.id_timeline'::regclass::oid::integer);
  last_timeline := pg_sequence_last_value('runner.id_timeline');
  if last_timeline is distinct from timeline then
    -- One for each timeline, since a second failover may have lost the jump of the first.
    jumps := greatest(timeline - last_timeline, 1);
    perform setval('runner.jobs_id_seq', last_value + jumps * 10000000000) from runner.jobs_id_seq;
    perform setval('runner.workers_id_seq', (last_value + jumps * 1000000) % 2147483647 + 1) from runner.workers_id_seq;
    perform setval('runner.id_timeline', timeline);
  end if;
  -- Rolling back frees the lock, which the caller's transaction might keep for long. Sequences are not rolled back.
  raise sqlstate 'RN001';
exception when sqlstate 'RN001' then
  return jumps is not null;
end
$$;

-- Those rights are the table's owner's, even when a superuser installs the functions.
do $$ begin
  execute format(
    'alter function runner.jump_ids owner to %s',
    (select relowner::regrole from pg_class where oid = 'runner.unfinished_jobs'::regclass)
  );
end $$;
