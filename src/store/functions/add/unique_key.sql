-- The hash that duplicates share. `given` is a job's `unique` option: true to compare payloads, or a key.
create or replace function runner.unique_key(task text, given jsonb, payload text) returns uuid
language sql stable as $$
  select case when given is not null then runner.hash_of(
    jsonb_build_array(task, given, case when given = 'true' then runner.comparable(payload) end)::text
  ) end
$$;
