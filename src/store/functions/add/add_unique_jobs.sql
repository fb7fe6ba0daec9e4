-- Stores those of `jobs` whose unique keys are free. Returns, for each, its own id or that of the job which holds its
-- key.
create or replace function runner.add_unique_jobs(jobs runner.jobs[]) returns bigint[]
language plpgsql volatile
set enable_seqscan = off
as $$
declare
  callers_timeout constant text := current_setting('lock_timeout');
  ids bigint[];
begin
  -- A key may be held by a transaction that stays open, and a worker must not wait for that.
  if (jobs[1]).parent_id is not null then
    perform set_config('lock_timeout', '10ms', true);
  end if;
  -- Repeats if a key's holder finished between the two statements, which leaves that job with no id.
  loop
    -- In the order of their keys, so that two batches cannot deadlock. The columns are named, so that one which a
    -- later migration adds gets its default.
    insert into runner.jobs (
      id, created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, payload, unique_key
    ) overriding system value
    select (job).id, (job).created_at, (job).ttl, (job).error_ttl, (job).parent_id, (job).task, (job).queue,
      (job).priority, (job).run_at, (job).options, (job).payload, (job).unique_key
    from (select unnest(jobs) as job, unnest(ids) as id) as given
    where given.id is null order by (job).unique_key, (job).id
    on conflict (unique_key) where unique_key is not null and finished_at is null do nothing;

    ids := array(
      select coalesce(
        given.id, (select id from runner.jobs where id = (job).id),
        (select id from runner.jobs where unique_key = (job).unique_key and finished_at is null)
      )
      from (select unnest(jobs) as job, unnest(ids) as id) as given
    );
    exit when array_position(ids, null) is null;
  end loop;
  perform set_config('lock_timeout', callers_timeout, true);
  return ids;
end
$$;
