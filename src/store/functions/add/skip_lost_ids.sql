-- A standby that is promoted may lack the last ids that were issued, and callers and workers still hold those. So on a
-- new timeline, the ids of jobs and of workers jump past any that can have been lost. Call it before issuing either.
create or replace function runner.skip_lost_ids() returns boolean
language plpgsql volatile as $$
begin
  return pg_sequence_last_value('runner.id_timeline') is distinct from runner.current_timeline() and runner.jump_ids();
end
$$;
