-- Stores those of `jobs` whose unique keys are free. Returns, for each, its own id or that of the job which holds its
-- key. Those that have an id in `ids` are stored already.
create or replace function runner.add_unique_jobs(jobs runner.jobs[], ids bigint[]) returns bigint[]
language plpgsql volatile
set enable_seqscan = off
as $$
begin
  -- Repeats if a key's holder finished between the two statements, which leaves that job with no id.
  loop
    -- In the order of their keys, so that two batches cannot deadlock. The columns are named, so that one which a
    -- later migration adds gets its default.
    with given as (
      select (job).* from (select unnest(jobs) as job, unnest(ids) as id) as line where line.id is null
    )
    insert into runner.unfinished_jobs (
      id, created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, unique_key, tiny_payload,
      payload_size
    ) overriding system value
    select id, created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, unique_key,
      case when runner.is_tiny(payload) then payload end,
      case when not runner.is_tiny(payload) then octet_length(payload) end
    from given order by unique_key, id
    on conflict (unique_key) where unique_key is not null and not completing do nothing;

    ids := array(
      select coalesce(
        given.id, (select id from runner.unfinished_jobs where id = (job).id),
        (select id from runner.unfinished_jobs where unique_key = (job).unique_key and not completing)
      )
      from (select unnest(jobs) as job, unnest(ids) as id) as given
    );
    exit when array_position(ids, null) is null;
  end loop;

  insert into runner.payloads (job_id, payload)
  select id, (job).payload from (select unnest(jobs) as job, unnest(ids) as id) as given
  where id = (job).id and not runner.is_tiny((job).payload) and ((job).options ? 'debounce') is not true;
  return ids;
end
$$;
