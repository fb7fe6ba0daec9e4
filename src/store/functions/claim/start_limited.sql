-- Starts these jobs, unless someone else has them locked. One with no key gets the key '', since running jobs are
-- counted through the index of keys.
create or replace function runner.start_limited(worker integer, ids bigint[], task_max_attempts integer) returns text
language plpgsql volatile as $$
declare
  locked tid[];
  changing tid[];
begin
  select array_agg(job.ctid) filter (where ready), array_agg(job.ctid) filter (where not ready) into locked, changing
  from unnest(ids) as given cross join lateral (
    select ctid, options is not null and options ? 'key' and parked_at is null as ready from runner.jobs
    where id = given and finished_at is null and runner.slots_held(status) = 0 for update skip locked
  ) as job;
  if changing is not null then
    with changed as (
      update runner.jobs
      set run_at = coalesce(parked_at, run_at), parked_at = null, options = '{"key": ""}' || coalesce(options, '{}')
      where ctid = any (changing) returning ctid
    )
    select locked || array_agg(ctid) into locked from changed;
  end if;
  return runner.start_jobs(worker, locked, task_max_attempts);
end
$$;
