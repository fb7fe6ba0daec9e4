-- The part of a task's policy that holds its limits, for telling whether they have changed.
create or replace function runner.limits_in(policy jsonb) returns jsonb
language sql immutable as $$
  select jsonb_build_array(policy -> 'concurrency', policy -> 'rateLimit')
$$;
