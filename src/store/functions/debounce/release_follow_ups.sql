-- Puts back the follow-ups that were held for those of these jobs that have finished. Returns the notices sent.
create or replace function runner.release_follow_ups(ids bigint[]) returns text[]
language plpgsql volatile
set enable_seqscan = off
as $$
declare
  notices text[];
begin
  with released as (
    update runner.unfinished_jobs set run_at = runner.now(), parked_at = null
    where ctid = any (array(
      select follow_up.ctid from unnest(ids) as given
      cross join lateral (select task, options from runner.finished_jobs where id = given limit 1) as done
      cross join lateral (
        select ctid from runner.unfinished_jobs
        where unique_key = runner.debounce_key(done.task, done.options, started => false) and not completing
          and options ? 'heldSince'
        for update skip locked
      ) as follow_up
      where done.options ? 'debounce'
    ))
    returning id, task, queue, priority
  )
  select array_agg(notice) into notices from (
    select runner.wake_lane(task, queue, priority, runner.now(), min(id)) from released group by task, queue, priority
  ) as sent (notice);
  return coalesce(notices, '{}');
end
$$;
