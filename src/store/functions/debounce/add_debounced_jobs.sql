-- Stores those of `jobs` that are debounced. Each replaces the job of its identity that has never been claimed, if there
-- is one. `ids` has the id that each ended up under, and null for the other jobs. (first_run_at, first_id) is at or before
-- the position of every job that was replaced.
create or replace function runner.add_debounced_jobs(
  jobs runner.jobs[], out ids bigint[], out first_run_at timestamptz, out first_id bigint
)
language plpgsql volatile
set enable_seqscan = off
as $$
declare
  keyed bigint[];
begin
  with given as (
    select rank, (job).* from (select unnest(jobs) as job, generate_subscripts(jobs, 1) as rank) as line
  ), last as (
    -- In the order of their keys, so that two batches cannot deadlock.
    select distinct on (unique_key) * from given where options ? 'debounce' order by unique_key, rank desc
  ), stored as (
    insert into runner.unfinished_jobs as old (
      id, created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, unique_key, tiny_payload,
      payload_size
    ) overriding system value
    select id, created_at, ttl, error_ttl, parent_id, task, queue, priority, run_at, options, unique_key,
      case when runner.is_tiny(payload) then payload end,
      case when not runner.is_tiny(payload) then octet_length(payload) end
    from last
    on conflict (unique_key) where unique_key is not null and not completing do update
    set (ttl, error_ttl, parent_id, queue, priority, options, tiny_payload, payload_size) = (
        excluded.ttl, excluded.error_ttl, excluded.parent_id, excluded.queue, excluded.priority, excluded.options,
        excluded.tiny_payload, excluded.payload_size
      ),
      run_at = least(
        excluded.run_at, old.created_at + runner.ms((excluded.options -> 'debounce' -> 'maxWait')::double precision)
      ),
      parked_at = null
    returning id, unique_key, run_at, payload_size
  ), placed as (
    -- A window in place of a join, whose cached plan could be quadratic.
    select rank, id, payload, options, first_value(id) over same as stored_id, first_value(run_at) over same as run_at,
      rank = max(rank) over (partition by unique_key) and options ? 'debounce' as is_last
    from (
      select null as rank, id, unique_key, run_at, null as payload, null as options from stored
      union all select rank, id, unique_key, null, payload, options from given
    ) as both_kinds
    window same as (partition by unique_key order by rank nulls first)
  ), large as (
    insert into runner.payloads (job_id, payload)
    select stored_id, payload from placed where is_last and not runner.is_tiny(payload)
    on conflict (job_id) do update set payload = excluded.payload
  ), shrunk as (
    delete from runner.payloads
    where job_id = any (array(select stored_id from placed where is_last and stored_id <> id and runner.is_tiny(payload)))
  )
  select array_agg(case when options ? 'debounce' then stored_id end order by rank),
    min(run_at) filter (where is_last and stored_id <> id), min(stored_id) filter (where is_last and stored_id <> id),
    array_agg(stored_id) filter (where is_last and stored_id <> id and options ? 'key')
  into ids, first_run_at, first_id, keyed
  from placed where rank is not null;

  -- The job that has moved may have been the one that kept its key's parked jobs going.
  if keyed is not null then
    perform runner.unpark_next(keyed);
  end if;
end
$$;
