-- A debounced job's unique_key. It changes when the job is first claimed, so the index of unique keys allows each
-- identity one job that has started and one that has not.
create or replace function runner.debounce_key(task text, options jsonb, started boolean) returns uuid
language sql stable as $$
  select runner.hash_of(concat(task, E'\n', runner.key_of(options), E'\n', options #>> '{debounce, key}', E'\n', started))
$$;
